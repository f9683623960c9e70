"""Results in the data's own terms: amounts, distinctive labels, scales and names."""

import numpy as np
import pandas as pd
import pytest
import xarray as xr

import ntdlab


@pytest.fixture
def cube(rng):
    coords = {"site": list("abcdef"), "nm": [400, 410, 420, 430, 440], "day": range(4)}
    return xr.DataArray(rng.random((6, 5, 4)), coords, list(coords))


def quick(x, model, rank, **options):
    return ntdlab.decompose(x, model, rank, max_iter=3, tol=0, **options)


@pytest.mark.parametrize(
    ("model", "rank"),
    [("ntf", 3), ("nsntf", 3), ("ntd", (2, 3, 2)), ("nsntd", (None, 2, None)), ("tt", 2)],
)
@pytest.mark.parametrize("mode", range(3))
def test_amounts_add_up_to_each_slice_in_any_scale(cube, model, rank, mode):
    fit = quick(cube, model, rank)
    amounts = fit.amounts(cube.dims[mode])
    totals = np.moveaxis(fit.reconstruct(), mode, 0).sum((1, 2))
    np.testing.assert_allclose(amounts.sum(axis=1), totals)
    assert list(amounts.index) == list(cube.indexes[cube.dims[mode]])
    if model == "ntf":
        pd.testing.assert_frame_equal(fit.normalized("l1", "nm").amounts(mode), amounts)


def test_an_amount_is_the_sum_of_one_rank_one_term(cube, rng):
    fit = quick(cube, "ntf", 2, structure={"nm": ntdlab.Dictionary(rng.random((5, 3)))})
    normal = fit.normalized()
    terms = np.einsum("r,ir,jr,kr->jr", normal.core, *normal.factors)
    np.testing.assert_allclose(fit.amounts("nm"), terms)


def test_distinctive_labels_are_the_markers_and_not_the_largest(rng):
    genes = [f"ribo{n}" for n in range(20)] + [f"marker{n // 4}.{n}" for n in range(12)]
    programmes = np.hstack([rng.uniform(30, 50, (3, 20)), np.kron(np.eye(3), np.full(4, 8)) + 0.1])
    cells = rng.poisson(np.eye(3)[rng.integers(3, size=150)] @ programmes)
    fit = ntdlab.decompose(pd.DataFrame(cells, columns=genes), "nmf", 3, loss="kl")
    assert fit.factor_table(1).idxmax().str.startswith("ribo").all()
    families = fit.distinctive(1, 4).map(lambda gene: gene.partition(".")[0])
    assert (families.nunique() == 1).all()
    assert sorted(families.iloc[0]) == ["marker0", "marker1", "marker2"]


def test_tables_keep_the_scale_asked_for(cube, tmp_path):
    fit = quick(cube, "ntf", 2)
    np.testing.assert_allclose(np.linalg.norm(fit.factor_table(1), axis=0), 1)
    asked = quick(cube, "ntf", 2, scaling=ntdlab.Scaling("l1", "site"))
    asked.save(tmp_path / "fit.npz")
    for own in (fit.normalized("l1", 0), asked, ntdlab.load(tmp_path / "fit.npz")):
        np.testing.assert_allclose(own.factor_table(1).sum(), 1)
        np.testing.assert_allclose(own.factor_table(0), own.amounts(0))


def test_labelled_new_samples_give_labelled_coefficients(cube):
    fit = quick(cube, "ntf", 2)
    table = fit.transform(cube.sel(site=["e", "b"]).T, "site")
    assert (table.index.name, list(table.index)) == ("site", ["e", "b"])
    np.testing.assert_allclose(table, fit.transform(cube.values[[4, 1]]))


def test_a_mode_has_its_name_wherever_it_has_its_number(cube, rng):
    def fitted(site, nm, day):
        return quick(
            cube,
            "ntf",
            2,
            constraints={site: ntdlab.Simplex(axis=1)},
            l1={nm: 0.1},
            init={day: np.eye(4, 2) + 1},
            frozen=day,
        )

    by_name, by_number = fitted("site", "nm", "day"), fitted(0, 1, 2)
    assert by_name.terms == by_number.terms
    np.testing.assert_array_equal(by_name.reconstruct(), by_number.reconstruct())
    with pytest.raises(ValueError, match="both its name and its number"):
        quick(cube, "ntf", 2, l2={"nm": 1, 1: 2})
