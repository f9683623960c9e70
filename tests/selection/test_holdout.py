import numpy as np
import pytest
import scipy.sparse
import sparse
from scipy.special import kl_div

import ntdlab
from ntdlab.selection import hidden, holdout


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
    monkeypatch.setattr(hidden, "LISTED_ZEROS", 0)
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
