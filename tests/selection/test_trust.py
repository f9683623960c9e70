from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import sparse
import xarray as xr
from scipy.optimize import nnls
from scipy.special import kl_div
from sklearn.metrics import silhouette_samples

import ntdlab
from ntdlab.metrics import match_components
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
    seen = weights.ravel() > 0
    core = np.linalg.lstsq(np.kron(np.kron(a, b), c)[seen], x.ravel()[seen])[0]
    core[:: 16 + 4 + 1] -= 1
    expected = 100 * (1 - core @ core / 4)
    assert ntdlab.core_consistency(fit, given, mask) == pytest.approx(expected, rel=1e-4)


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
    assert len(found.plot().axes[0].lines) == 3


def test_stability_falls_past_the_true_rank(x):
    scan = stability_by_rank(x, "ntf", [3, 7], restarts=4)
    assert scan.table.stability[0] > 0.99
    assert scan.table.stability[1] < 0.9
    np.testing.assert_array_equal(scan.plot().axes[1].lines[-1].get_ydata(), scan.table.stability)


@pytest.mark.parametrize("form", [np.asarray, sparse.COO])
def test_under_kl_the_outliers_are_the_junk_and_not_the_deep_samples(rng, form):
    topics = rng.dirichlet(np.full(150, 0.3), 3)
    rates = rng.dirichlet(np.ones(3), 80) @ topics * 500
    rates[:5] *= 100
    rates[5:10] = 100 / 150
    x = rng.poisson(rates).astype(float)
    fit = ntdlab.decompose(form(x), "nmf", 3, loss="kl")
    residuals, model = ntdlab.slice_residuals(fit, form(x)), fit.reconstruct()
    assert sorted(residuals.outliers) == [5, 6, 7, 8, 9]
    np.testing.assert_allclose(residuals.table.loss, kl_div(x, model).sum(1), rtol=0.05)
    assert residuals.table.misfit[10:].median() == pytest.approx(1, abs=0.15)


def test_a_long_list_of_outliers_says_how_many_more_there_are(rng):
    x = 5 + rng.normal(size=(300, 30)) * np.where(np.arange(300) < 37, 1, 0.1)[:, None]
    residuals = ntdlab.slice_residuals(ntdlab.decompose(x, "nmf", 1), x)
    assert residuals.name_outliers().endswith(" and 27 more")


@pytest.mark.parametrize("scale", [1e-9, 1, 1e9])
def test_new_samples_are_scored_against_the_fitted_ones(rng, scale):
    x = rng.random((60, 3)) ** 3 @ rng.random((3, 200)) ** 3 + rng.normal(0, 0.01, (60, 200))
    x[58, :8] += 0.2
    x[57] *= 20
    frame = pd.DataFrame(x * scale, [f"s{n}" for n in range(60)])
    fit = ntdlab.decompose(frame[:30], "nmf", 3)
    new = ntdlab.slice_residuals(fit, frame[:30]).score(frame[30:].iloc[:, ::-1])
    assert sorted(new.outliers) == ["s57", "s58"]
    assert new.table.leverage.idxmax() == "s57"
    assert abs(new.table.z.median()) < 1
    left = scale * nnls(fit.factors[1] / fit.factors[1].max(), x[58])[1] / 200**0.5
    assert new.table.rmse["s58"] == pytest.approx(left, rel=1e-3)


def test_leverage_is_the_diagonal_of_the_hat_matrix(rng):
    x = rng.random((40, 2)) @ rng.random((2, 20))
    x[7, :3] += 5
    fit = ntdlab.decompose(x, "nmf", 3)
    found, a = ntdlab.leverage(fit), fit.factors[0]
    np.testing.assert_allclose(found.table.leverage, np.diag(a @ np.linalg.inv(a.T @ a) @ a.T))
    assert found.high[0] == 7
    assert found.plot().axes[0].texts[0].get_text() == "7"


@pytest.mark.parametrize(  # indexing a sparse tensor compiles for several seconds
    "case",
    [
        "masked",
        "on disk",
        *(pytest.param(c, marks=pytest.mark.slow) for c in ("sparse masked", "listed")),
    ],
    indirect=True,
)
def test_split_half_fits_the_halves_apart(case):
    x, given, mask, absent, weights = case
    found = ntdlab.split_half(given, "ntf", 3, mode=1, mask=mask, absent=absent, max_iter=10, tol=0)
    columns = [n for n in range(12) if n % 4 in (0, 2)]
    first, second = found.halves["AC/BD"]
    squares = weights[:, columns] * (x[:, columns] - first.reconstruct()) ** 2
    assert first.relative_error**2 == pytest.approx(
        squares.sum() / (weights * x**2)[:, columns].sum()
    )
    table = found.table.query("split == 'AC/BD'").pivot(index="component", columns="mode")
    expected = ntdlab.congruence(first.factors[::2], second.factors[::2])
    assert table.congruence.prod(axis=1).mean() == pytest.approx(expected)


def test_split_half_validates_the_true_rank_only(x):
    right, over = (ntdlab.split_half(x, "ntf", rank, max_iter=60) for rank in (3, 6))
    assert (right.validated, over.validated) == (True, False)
    assert len(right.plot().axes[0].lines) == 7
    assert set(ntdlab.split_half(x, "ntd", (2, None, None)).table["mode"]) == {"core"}
    with pytest.raises(ValueError, match="at least 4 samples"):
        ntdlab.split_half(x[:3], "ntf", 2)


@pytest.mark.parametrize("form", [np.asarray, sparse.COO])
def test_bootstrap_intervals_cover_the_true_factors(rng, form):
    truth = [0.1 + rng.random((size, 2)) ** 2 for size in (30, 25, 20)]
    x = np.einsum("ir,jr,kr->ijk", *truth)
    x *= 1 + 0.1 * rng.normal(size=x.shape)
    found = ntdlab.bootstrap(form(x), "ntf", 2, resamples=19, level=0.8)
    order = match_components(found.fit.normalized().factors, truth)[1]
    inside = []
    for mode, factor in enumerate(truth):
        lower, upper = found.interval(mode)
        unit = (factor / np.linalg.norm(factor, axis=0))[:, order]
        inside.append((lower <= unit) & (unit <= upper))
    assert 0.68 < np.vstack(inside).mean() < 0.92
    assert len(found.table) == 150
    assert len(found.plot().axes) == 6


def test_resampled_samples_have_no_intervals_of_their_own(x):
    found = ntdlab.bootstrap(x, "ntf", 3, resamples=3, mode=0, max_iter=20)
    assert set(found.table["mode"]) == {"mode 1", "mode 2"}
    with pytest.raises(ValueError, match="itself resampled"):
        found.interval(0)


def test_the_consensus_outvotes_a_bad_start(x, rng):
    good = ntdlab.decompose(x, "ntf", 3).normalized()
    starts = []
    for spread in (3, 0.02, 0.02, 0.02, 0.02):
        order = rng.permutation(3)
        learned = {
            n: (a * rng.lognormal(0, spread, a.shape))[:, order] for n, a in enumerate(good.factors)
        }
        starts.append(replace(good, learned=learned | {"core": good.core[order]}))
    found = ntdlab.consensus(x, "ntf", 3, starts=starts)
    assert ntdlab.congruence(good.factors, found.fit.factors) > 0.999
    assert list(found.table.support) == [0.8] * 3
    distances = np.sqrt(2 * (1 - found.similarity).clip(0)) * (1 - np.eye(15))
    expected = silhouette_samples(distances, np.repeat(range(3), 5), metric="precomputed")
    np.testing.assert_allclose(found.table.silhouette, expected.reshape(3, 5).mean(1), rtol=1e-5)
    assert found.plot().axes[0].images[0].get_array().shape == (15, 15)


def test_the_consensus_keeps_the_samples_constraint(x):
    simplex = {0: ntdlab.Simplex(axis=1)}
    found = ntdlab.consensus(x, "ntf", 3, 3, constraints=simplex, l2={1: 1e-9}, max_iter=20)
    np.testing.assert_allclose(found.fit.factors[0].sum(1), 1)
    with pytest.raises(ValueError, match="stability"):
        ntdlab.consensus(x, "ntd", 2, 2, max_iter=2)
