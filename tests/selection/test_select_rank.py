import numpy as np
import pandas as pd
import pytest
import sparse
import xarray as xr

import ntdlab
from ntdlab.selection import stability_by_rank
from ntdlab.selection.rank.curvature import curvature

METHODS = ["auto", "curvature", "holdout"]


def planted(rng, core, shape=(16, 14, 12), noise=0.05):
    factors = [rng.random((size, r)) ** 4 for size, r in zip(shape, core.shape, strict=True)]
    x = np.einsum("abc,ia,jb,kc->ijk", core, *factors)
    return x + noise * x.std() * rng.random(shape)


@pytest.fixture
def cp3(rng):
    return planted(rng, np.einsum("ab,bc->abc", np.eye(3), np.eye(3)))


@pytest.mark.parametrize("ranks", [range(1, 6), range(1, 13)])
def test_sundell_has_three_sources_however_many_ranks_are_tried(shared, ranks):
    x = ntdlab.datasets.sundell(shared / "sediment").densities
    simplex = {0: ntdlab.Simplex(axis=1), "core": ntdlab.Simplex(axis=2)}
    ranks = [(r, None, None) for r in ranks]
    choice = ntdlab.select_rank(
        x, "ntd", ranks, "curvature", constraints=simplex, max_iter=200, restarts=1
    )
    assert choice.rank == (3, None, None)
    assert choice.clear
    errors = choice.table.relative_error[:3] * np.linalg.norm(x)
    np.testing.assert_allclose(errors, [0.7839, 0.5127, 0.3255], rtol=2e-3)


def test_curvature_is_the_slides_formula_integrated_along_the_curve():
    ranks = np.linspace(1, 10, 901)
    errors = np.exp(-(ranks - 1) / 3)  # exp(-3 t) for t from 0 to 1
    slope, bend = -3 * errors, 9 * errors
    expected = bend / (1 + slope**2) ** 1.5 * np.hypot(1, slope) / 900
    np.testing.assert_allclose(curvature(ranks, errors)[1:-1], expected[1:-1], rtol=1e-4)


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("kind", ["plain", "kl", "nan", "mask", "sparse", "labelled", "float32"])
def test_a_planted_cp_rank_is_found(rng, method, kind):
    factors = [
        np.kron(np.eye(3), np.ones((n, 1))) * (1 + rng.random((3 * n, 1))) for n in (6, 5, 4)
    ]
    x = rng.poisson(np.einsum("ir,jr,kr->ijk", *factors) * 5).astype(float)
    seen = rng.random(x.shape) > 0.2
    x, options = {
        "plain": (x, {}),
        "kl": (x, {"loss": "kl"}),
        "nan": (np.where(seen, x, np.nan), {}),
        "mask": (np.where(seen, x, 1e6), {"mask": seen}),
        "sparse": (sparse.COO(x), {}),
        "labelled": (xr.DataArray(x, dims=["a", "b", "c"]), {}),
        "float32": (x.astype("f4"), {}),
    }[kind]
    choice = ntdlab.select_rank(x, "ntf", range(1, 7), method, **options)
    assert choice.rank == 3
    assert choice.clear or method == "holdout"
    assert choice.fit.model.rank == (3, 3, 3)
    assert choice.fit.n_missing == (~seen).sum() * (kind in ("nan", "mask"))
    assert list(choice.table["rank"]) == [1, 2, 3, 4, 5, 6]


@pytest.mark.parametrize("loss", ["ls", "kl"])
def test_holdout_finds_the_rank_of_a_tensor_too_large_to_be_dense(rng, loss):
    cells = np.hstack([rng.integers(0, 25, (3, 3000)) + 40 * block for block in range(3)])
    x = sparse.COO(cells, np.ones(cells.shape[1]), (5000, 5000, 5000))
    assert ntdlab.select_rank(x, "ntf", range(2, 6), "holdout", loss=loss, max_iter=40).rank == 3


def test_holdout_finds_a_rank_per_mode_without_trying_every_tuple(rng):
    core = np.zeros((2, 4, 3))
    core[[0, 1, 0, 1], [0, 1, 2, 3], [0, 1, 2, 2]] = 1
    choice = ntdlab.select_rank(
        planted(rng, core, noise=0) + 0.003 * rng.normal(size=(16, 14, 12)),
        "ntd",
        method="holdout",
        max_iter=150,
    )
    assert choice.rank == (2, 4, 3)
    assert len(choice.table) < 40


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("model", ["nmf", "nsnmf", "nsntf", "ntd", "nsntd", "tt", "triple"])
def test_every_model_returns_the_fit_at_its_rank(cp3, model, method):
    x = pd.DataFrame(cp3.reshape(16, -1)) if "nmf" in model else cp3[:, :, :3]
    choice = ntdlab.select_rank(x, model, range(1, 5), method, max_iter=15)
    assert choice.fit.model.rank == ntdlab.decompose(x, model, choice.rank, max_iter=1).model.rank
    assert choice.rank in list(choice.table["rank"])


@pytest.mark.parametrize("method", METHODS)
@pytest.mark.parametrize("rank", [1, 2, 13])
def test_the_default_range_finds_the_rank_of_exact_data(rng, rank, method):
    x = np.kron(np.eye(rank), np.outer(1 + rng.random(15), 1 + rng.random(15)))
    assert ntdlab.select_rank(x, "nmf", method=method).rank == rank


def test_ranks_past_an_exact_fit_are_cut_short_but_the_choice_is_finished(rng):
    x = np.einsum("ir,jr,kr->ijk", *rng.random((3, 12, 3)) ** 4)
    errors = []
    choice = ntdlab.select_rank(x, "ntf", method="curvature", callback=errors.append)
    assert (choice.rank, choice.fit.status) == (3, "converged")
    assert choice.fit.relative_error < 1e-9 < choice.table.relative_error.min()
    assert 0 < len(errors) < 2000


def test_doubt_is_stated(rng, cp3):
    smooth = ntdlab.select_rank(rng.random((30, 30)), "nmf", range(1, 8), "curvature")
    assert not smooth.clear
    assert "no clear knee" in repr(smooth)
    short = ntdlab.select_rank(cp3, "ntf", [1, 2], "holdout")
    assert (short.rank, short.clear) == (2, False)


def test_later_ranks_start_warm_and_the_error_never_rises(cp3):
    choice = ntdlab.select_rank(cp3, "ntf", range(1, 7), "curvature", restarts=1)
    assert choice.fit.settings["init"] == "given"
    assert choice.table.relative_error.is_monotonic_decreasing


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ranks": 5}, "must list"),
        ({"ranks": []}, "empty"),
        ({"ranks": [0, 1, 2]}, "at least 1"),
        ({"ranks": [1, 2], "method": "curvature"}, "three ranks"),
        ({"ranks": [1, (2, None, None)]}, "all integers"),
        ({"ranks": [(1, 2, 2), (2, 1, 2), (3, 3, 3)], "method": "curvature"}, "one line"),
        ({"ranks": [(r, None, None) for r in (1, 2, 99)]}, "exceeds"),
        ({"method": "elbow"}, "unknown method"),
        ({"method": "holdout", "share": 1}, "between 0 and 1"),
        ({"init": (None, [None] * 3)}, "name an initialiser"),
    ],
)
def test_bad_arguments_name_the_cause(cp3, options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        ntdlab.select_rank(cp3, "ntd", **options)


@pytest.mark.parametrize("method", METHODS)
def test_the_plot_shows_the_table_and_the_verdict(cp3, method):
    choice = ntdlab.select_rank(cp3, "ntf", range(1, 5), method)
    page = choice.plot()
    np.testing.assert_array_equal(page.axes[0].lines[0].get_ydata(), choice.table.relative_error)
    assert page.get_suptitle().replace("\n", " ") == choice.summary


def test_under_kl_the_plots_show_the_loss(rng, cp3):
    x = rng.poisson(50 * cp3)
    scan = stability_by_rank(x, "ntf", [1, 2], restarts=2, loss="kl", max_iter=10)
    for result in (ntdlab.select_rank(x, "ntf", [1, 2], loss="kl", max_iter=10), scan):
        np.testing.assert_array_equal(
            result.plot().axes[0].lines[-1 if result is scan else 0].get_ydata(), result.table.loss
        )
