import numpy as np
import pytest
import scipy.sparse
import sparse
import xarray as xr
from scipy.optimize import nnls
from scipy.special import kl_div

import ntdlab
from ntdlab.selection import holdout
from ntdlab.selection.holdouts import split


@pytest.fixture
def counts(rng):
    return rng.poisson(0.4, (30, 20, 10)).astype(float)


def dense(array):
    return array.todense() if isinstance(array, sparse.COO) else array


@pytest.mark.parametrize("form", [np.asarray, sparse.COO])
@pytest.mark.parametrize("loss", ["ls", "kl"])
def test_scores_are_those_of_the_hidden_cells(rng, counts, form, loss):
    weights = rng.choice([0, 2, 5.0], counts.shape)
    held = holdout(form(counts), 0.2, 1, weights)
    training = dense(held.mask)
    w = weights - training
    assert ((training == weights) | (training == 0)).all()
    fit = ntdlab.decompose(form(counts), "ntf", 1, loss=loss, mask=held.mask)
    model = fit.reconstruct()
    squares = np.sum(w * (counts - model) ** 2)
    assert held.error(fit) == pytest.approx(np.sqrt(squares / np.sum(w * counts**2)))
    expected = squares / 2 if loss == "ls" else np.sum(w * kl_div(counts, model))
    assert held.loss(fit) == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("form", [np.asarray, sparse.COO, scipy.sparse.csr_array])
def test_zeros_and_nonzeros_are_hidden_alike(counts, form):
    x = counts.reshape(60, -1)
    held = holdout(form(x), 0.3)
    hid = ~dense(held.mask)
    assert hid[x == 0].mean() == pytest.approx(0.3, abs=0.04)
    assert hid[x > 0].mean() == pytest.approx(0.3, abs=0.04)
    assert np.array_equal(held.cells, holdout(form(x), 0.3).cells)
    assert not np.array_equal(held.cells, holdout(form(x), 0.3, seed=1).cells)


@pytest.mark.parametrize(("model", "rank"), [("ntf", 2), ("ntd", (None, 2, 2)), ("tt", 2)])
@pytest.mark.parametrize("loss", ["ls", "kl"])
def test_zeros_too_many_to_list_are_split_by_weight(rng, monkeypatch, model, rank, loss):
    monkeypatch.setattr(split, "LISTED_ZEROS", 0)
    x = rng.poisson(0.05, (30, 20, 10)).astype(float)
    held = holdout(sparse.COO(x), 0.25)
    w = 1 - held.mask.todense()
    assert (w[x == 0] == 0.25).all()
    fit = ntdlab.decompose(sparse.COO(x), model, rank, loss=loss, max_iter=3)
    m = fit.reconstruct()
    cells = (x - m) ** 2 / 2 if loss == "ls" else kl_div(x, m)
    assert held.loss(fit) == pytest.approx(np.sum(w * cells), rel=0.02 if loss == "kl" else 1e-9)


def test_missing_cells_are_never_scored(rng, counts):
    counts[rng.random(counts.shape) < 0.5] = np.nan
    assert not np.isnan(counts[tuple(holdout(counts).cells)]).any()
    listed = sparse.COO(np.nan_to_num(counts))
    assert holdout(listed, absent="missing").values.all()


@pytest.mark.parametrize("form", [np.asarray, sparse.COO])
def test_no_slice_loses_its_last_nonzero(rng, form):
    x = (rng.random((200, 40)) < 0.04) * 1.0
    left = x * dense(holdout(form(x), 0.5).mask)
    for axis in (0, 1):
        np.testing.assert_array_equal(left.any(axis), x.any(axis))
    with pytest.raises(ValueError, match="too few"):
        holdout(form(np.eye(5)))


@pytest.mark.parametrize("listed", [0, 100_000])
@pytest.mark.parametrize("form", [np.asarray, sparse.COO])
def test_the_baseline_is_the_best_of_the_training_means(rng, monkeypatch, form, listed):
    monkeypatch.setattr(split, "LISTED_ZEROS", listed)
    x = rng.poisson(0.2 * rng.random((1, 20, 1)) ** 4, (60, 20, 30)).astype(float)
    held = holdout(form(x), 0.2)
    w = dense(held.mask) * 1.0
    means = (w * x).sum((0, 2), keepdims=True) / w.sum((0, 2), keepdims=True)
    expected = np.sum((1 - w) * (x - means) ** 2) / np.sum((1 - w) * x**2)
    assert held.baseline_error == pytest.approx(np.sqrt(expected))
    assert held.baseline.name == "the means by mode 1"


@pytest.fixture
def cube(rng):
    x = np.einsum("ir,jr,kr->ijk", *(rng.random((size, 2)) for size in (40, 30, 8)))
    return x + 0.01 * rng.random(x.shape)


def hidden_in(x, **options):
    return ~dense(holdout(x, **options).mask) & ~np.isnan(dense(x))


@pytest.mark.parametrize("seed", range(3))
def test_a_hole_is_copied_as_holes(cube, seed):
    cube[5:11, 7:13] = np.nan
    cube[39] = np.nan
    hid = hidden_in(cube, share=0.03, seed=seed)
    assert (hid.all(2) == hid.any(2)).all()
    assert hid[:, :, 0].sum() == 36
    assert hid.any((1, 2)).sum() == hid.any((0, 2)).sum() == 6


def test_scattered_gaps_and_fibres_keep_their_shapes(cube, rng):
    scattered = np.where(rng.random(cube.shape) < rng.random((40, 1, 1)) * 0.8, np.nan, cube)
    assert holdout(scattered).pattern == "cells"
    fibres = np.where(rng.random((40, 1, 8)) < 0.5, np.nan, cube)
    hid = hidden_in(fibres)
    assert (hid.all(1) == hid.any(1)).all()
    assert hid.sum() / np.isfinite(fibres).sum() == pytest.approx(0.1, abs=0.05)


def test_runs_of_missing_cells_are_copied_as_runs(rng):
    x = 1 + rng.random((30, 200))
    for row, start in enumerate(rng.integers(180, size=30)):
        x[row, start : start + 20] = np.nan
    hid = hidden_in(x)
    assert (hid[:, 1:] & hid[:, :-1]).sum() > 0.9 * hid.sum()
    assert (hid[1:] & hid[:-1]).sum() < 0.4 * hid.sum()


@pytest.mark.parametrize("form", [np.asarray, sparse.COO])
def test_blocks_and_fibres_on_request(cube, form):
    cube[cube < np.quantile(cube, 0.1)] = 0
    box = hidden_in(form(cube), pattern="block", mode=2)
    assert box.sum() == np.prod([np.ptp(index) + 1 for index in np.nonzero(box)])
    assert box.any((0, 1)).all()
    fibres = hidden_in(form(cube), pattern="fibre", mode=0)
    assert (fibres.all(0) == fibres.any(0)).all()
    assert [box.mean(), fibres.mean()] == pytest.approx([0.1, 0.1], abs=0.01)


def test_hidden_slices_are_scored_as_new_samples(cube):
    x = xr.DataArray(cube, dims=["a", "sample", "c"])
    held = holdout(x, pattern="slice", mode="sample")
    (gone,) = np.nonzero(~held.mask.any((0, 2)))
    assert len(gone) == 3
    with pytest.warns(UserWarning, match="no observed cell"):
        fit = ntdlab.decompose(x, "ntf", 2, mask=held.mask)
    given = np.ones(cube.shape, bool)
    given[tuple(held.cells)] = False
    design = np.einsum("ir,kr,r->ikr", fit.factors[0], fit.factors[2], fit.core)
    model = np.zeros(cube.shape)
    for j in gone:
        model[:, j] = design @ nnls(design[given[:, j]], cube[:, j][given[:, j]])[0]
    expected = np.linalg.norm((cube - model)[~given]) / np.linalg.norm(cube[~given])
    assert held.error(fit) == pytest.approx(expected, rel=0.02)
    assert "no better" not in held.report(fit)
    np.testing.assert_array_equal(held.plot(fit).axes[0].lines[0].get_xdata(), held.values)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"pattern": "gaps"}, "needs data with missing cells"),
        ({"pattern": "fibre"}, "pattern='slice'"),
        ({"pattern": "ring"}, "unknown pattern"),
        ({"mode": 0}, "mode belongs"),
        ({"pattern": "slice", "mode": "day"}, "no mode is named"),
    ],
)
def test_bad_patterns_name_the_cause(cube, options, message):
    with pytest.raises(ValueError, match=message):
        holdout(cube[0], **options)
