from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import sparse
import xarray as xr

import ntdlab
from ntdlab.selection import Stability, stability_by_rank


@pytest.fixture
def x(rng):
    factors = [rng.random((size, 3)) ** 3 for size in (14, 12, 10)]
    return np.einsum("ir,jr,kr->ijk", *factors) + 0.01 * rng.random((14, 12, 10))


@pytest.fixture(params=["dense", "masked", "sparse", "sparse masked", "listed", "on disk"])
def case(request, x, rng, tmp_path):
    """The data as given, its options, and its values and weights as arrays."""
    x = x * (x > np.quantile(x, 0.2))
    seen, ones = rng.random(x.shape) > 0.2, np.ones(x.shape)
    np.save(tmp_path / "x.npy", x)
    return x, *{
        "dense": (x, None, "zero", ones),
        "masked": (np.where(seen, x, 99), seen, "zero", seen),
        "sparse": (sparse.COO(x), None, "zero", ones),
        "sparse masked": (sparse.COO(x), sparse.COO(seen, fill_value=True), "zero", seen),
        "listed": (sparse.COO(x), None, "missing", x > 0),
        "on disk": (np.load(tmp_path / "x.npy", mmap_mode="r"), None, "zero", ones),
    }[request.param]


def test_core_consistency_is_the_naive_formula(case):
    x, given, mask, absent, weights = case
    fit = ntdlab.decompose(given, "ntf", 4, mask=mask, absent=absent, max_iter=20)
    normal = fit.normalized()
    a, b, c = (factor * normal.core ** (1 / 3) for factor in normal.factors)
    filled = np.where(weights, x, fit.reconstruct())
    core = np.linalg.lstsq(np.kron(np.kron(a, b), c), filled.ravel())[0]
    core[:: 16 + 4 + 1] -= 1
    assert ntdlab.core_consistency(fit, given, mask) == pytest.approx(100 * (1 - core @ core / 4))


def test_core_consistency_falls_past_the_amino_acids_rank(shared):
    x = ntdlab.read(shared / "fluorescence" / "claus.mat", variable="X")
    right, over = (ntdlab.core_consistency(ntdlab.decompose(x, "ntf", r), x) for r in (3, 5))
    assert right > 99
    assert over < 80
    with pytest.raises(ValueError, match="unsmoothed CP"):
        ntdlab.core_consistency(ntdlab.decompose(x, "ntd", 2, max_iter=1), x)


@pytest.mark.parametrize(("model", "rank"), [("nsntf", 2), ("ntd", (2, None, 3)), ("tt", 2)])
def test_slice_residuals_are_the_naive_formula(case, model, rank):
    x, given, mask, absent, weights = case
    fit = ntdlab.decompose(given, model, rank, mask=mask, absent=absent, max_iter=5)
    squares = weights * (x - fit.reconstruct()) ** 2
    for mode, axes in enumerate([(1, 2), (0, 2), (0, 1)]):
        table = ntdlab.slice_residuals(fit, given, mode, mask).table
        np.testing.assert_allclose(table.rmse**2, squares.sum(axes) / weights.sum(axes))
        signal = (weights * x**2).sum(axes)
        expected = squares.sum(axes) / np.where(signal, signal, np.nan)
        np.testing.assert_allclose(table.relative_error**2, expected)


def test_an_outlier_is_named_and_an_empty_slice_is_not(x, rng):
    x[4] += 0.1 * rng.random(x.shape[1:])
    x[7] = np.nan
    x = xr.DataArray(x, {"sample": [f"${n}_$" for n in range(14)]}, ["sample", "b", "c"])
    with pytest.warns(UserWarning, match="no observed cell"):
        fit = ntdlab.decompose(x, "ntf", 3)
    residuals = ntdlab.slice_residuals(fit, x[::-1].transpose(), "sample")
    assert residuals.outliers[0] == "$4_$"
    assert "$7_$" not in residuals.outliers
    assert pd.isna(residuals.table.rmse["$7_$"])
    assert r"\$4_\$" in [text.get_text() for text in residuals.plot().axes[0].texts]
    with pytest.raises(ValueError, match="shape"):
        ntdlab.slice_residuals(fit, x.values[:5])


def test_the_match_is_the_product_of_cosines_whatever_the_order(x, rng):
    fit = ntdlab.decompose(x, "ntf", 3).normalized()
    moved = [factor + 0.2 * rng.random(factor.shape) for factor in fit.factors]
    learned = {n: factor[:, ::-1] for n, factor in enumerate(moved)} | {"core": fit.core}
    found = Stability([fit, replace(fit, learned=learned)])
    units = [factor / np.linalg.norm(factor, axis=0) for factor in moved]
    cosines = np.prod([(a * b).sum(0) for a, b in zip(fit.factors, units, strict=True)], axis=0)
    assert found.score == pytest.approx(cosines.mean())
    np.testing.assert_allclose(found.components.match, cosines)
    np.testing.assert_allclose(found.aligned(1)[1], units[1])


@pytest.mark.parametrize(("model", "rank"), [("ntd", (3, None, 2)), ("nsntf", 2), ("tt", 2)])
def test_stability_aligns_every_kind_of_model(x, model, rank):
    found = ntdlab.stability(x, model, rank, restarts=3, max_iter=30)
    assert found.best.loss == found.table.loss.min()
    assert found.table.match.max() == pytest.approx(1)
    assert found.aligned(2).shape == (3, 10, 2)
    assert len(found.plot().axes[0].lines) == 4


def test_stability_falls_past_the_true_rank(x):
    scan = stability_by_rank(x, "ntf", [3, 7], restarts=4)
    assert scan.table.stability[0] > 0.99
    assert scan.table.stability[1] < 0.9
    np.testing.assert_array_equal(scan.plot().axes[1].lines[-1].get_ydata(), scan.table.stability)
