"""Sparse data gives the dense result, in memory that follows its nonzeros."""

import tracemalloc

import numpy as np
import pytest
import reference as ref
import scipy.sparse
import sparse

from ntdlab import decompose

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def counts(model, rng):
    x, rank = ref.noisy(model, rng)
    return (1.0 + rng.poisson(3 * x)) * (rng.random(x.shape) < 0.7), rank


def assert_same(fit, dense):
    ref.assert_blocks(fit, dense.blocks(), rtol=1e-7)
    assert fit.loss == pytest.approx(dense.loss)
    assert fit.relative_error == pytest.approx(dense.relative_error)
    assert fit.n_missing == dense.n_missing


@pytest.mark.parametrize("loss", ["ls", "kl"])
@pytest.mark.parametrize("model", ref.EIGHT)
def test_multiplicative_iterates_equal_the_dense_ones(rng, model, loss):
    x, rank = counts(model, rng)
    coo, seen = sparse.COO(x), rng.random(x.shape) < 0.85
    weights, gaps = seen * rng.uniform(1, 3, x.shape), np.where(seen, x, np.nan)
    settings = {"loss": loss, "solver": "mu", "init": ref.draw(model, rng), "max_iter": 3}
    for data, how, mask in [
        (coo, {}, None),
        (coo, {"absent": "missing"}, x > 0),
        (coo, {"mask": seen}, seen),
        (coo, {"mask": sparse.COO(weights)}, weights),
        (coo, {"mask": weights, "absent": "missing"}, weights * (x > 0)),
        (sparse.COO(gaps), {}, seen),
        (sparse.COO(gaps, fill_value=np.nan), {}, seen),
    ]:
        fit = decompose(data, model, rank, **how, **settings)
        assert_same(fit, decompose(x, model, rank, mask=mask, **settings))


@pytest.mark.parametrize("solver", ["bcd", "als", "pgd"])
@pytest.mark.parametrize("rank", [(3, 2, 2), (None, 2, None)])
def test_other_solvers_equal_the_dense_ones(rng, solver, rank):
    x, _ = counts("ntd", rng)
    settings = {"solver": solver, "init": ref.draw("ntd", rng, rank=rank), "max_iter": 3}
    assert_same(*(decompose(data, "ntd", rank, **settings) for data in (sparse.COO(x), x)))


@pytest.mark.parametrize("absent", ["zero", "missing"])
@pytest.mark.parametrize("loss", ["ls", "kl"])
@pytest.mark.parametrize("model", ["nmf", "nsntf", "ntd", "tt"])
def test_the_default_solver_ends_where_dense_steps_gain_little(rng, model, loss, absent):
    x, rank = counts(model, rng)
    fit = decompose(sparse.COO(x), model, rank, loss=loss, absent=absent, max_iter=200, prior=None)
    mask = x > 0 if absent == "missing" else np.ones(x.shape)
    assert fit.loss == pytest.approx(ref.divergence(x, fit.reconstruct(), loss, mask))
    polished = decompose(x, model, rank, loss=loss, mask=mask, init=fit, solver="mu", max_iter=30)
    assert fit.loss <= 1.01 * polished.loss


@pytest.mark.parametrize("form", ["csr_array", "csc_matrix", "coo_array", "lil_array", "dok_array"])
def test_scipy_formats(rng, form):
    x, rank = counts("nmf", rng)
    data = getattr(scipy.sparse, form)(x.astype(np.float32))
    fit, dense = (decompose(d, "nmf", rank, solver="mu", max_iter=3) for d in (data, x))
    ref.assert_blocks(fit, dense.blocks(), rtol=1e-5)
    assert fit.factors[0].dtype == np.float32


def test_repeated_cells_add_up_and_a_stored_zero_is_observed():
    data = scipy.sparse.coo_array(([1.0, 2, 0, 5], ([0, 0, 1, 1], [0, 0, 0, 1])))
    settings = {"solver": "mu", "init": {0: np.ones((2, 1)), 1: np.ones((2, 1))}, "max_iter": 3}
    fit = decompose(data, "nmf", 1, absent="missing", **settings)
    assert_same(fit, decompose([[3, np.nan], [0, 5]], "nmf", 1, **settings))
    assert data.nnz == 4


def test_what_sparse_data_cannot_do_is_refused():
    with pytest.raises(ValueError, match="absent cell"):
        decompose(sparse.eye(3), "nmf", 2, loss=1.5)
    with pytest.raises(ValueError, match="fill value"):
        decompose(sparse.eye(3) + 1, "nmf", 2)


def peak_bytes(rng, shape, nonzeros, model, **settings):
    coords = np.array([rng.integers(0, size, nonzeros) for size in shape])
    x = sparse.COO(coords, 1.0 + rng.poisson(1, nonzeros), shape)
    decompose(sparse.COO(np.ones((3, 3, 3))), model, 2, **settings)
    tracemalloc.start()
    try:
        assert np.isfinite(decompose(x, model, 10, **settings).loss)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize(
    ("model", "loss", "init"),
    [
        ("ntf", "ls", "nndsvd"),
        ("ntf", "kl", "auto"),
        ("ntd", "ls", "auto"),
        ("ntd", "kl", "random"),
    ],
)
def test_memory_follows_the_nonzeros(rng, model, loss, init):
    """The dense tensor would take 80 GB, and its product with one factor 8 GB."""
    peak = peak_bytes(rng, (10_000, 10_000, 100), 20_000, model, loss=loss, init=init, max_iter=1)
    assert peak < 60e6


@pytest.mark.slow
@pytest.mark.parametrize(("model", "loss"), [("ntf", "kl"), ("ntd", "ls")])
def test_ten_million_nonzeros_fit_in_two_gigabytes(rng, model, loss):
    held = 32 * 10**7
    assert held + peak_bytes(rng, (10**5, 10**5, 1000), 10**7, model, loss=loss, max_iter=1) < 2e9
