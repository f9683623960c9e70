"""Penalties, frozen blocks and scaling conventions."""

import numpy as np
import pytest
import reference as ref
import sparse
from scipy.optimize import minimize

from ntdlab import Scaling, decompose

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.mark.parametrize(
    ("solver", "loss", "storage"),
    [
        *((solver, "ls", np.asarray) for solver in ref.SOLVERS),
        *((solver, "kl", np.asarray) for solver in ("auto", "mu")),
        *(("auto", loss, sparse.COO) for loss in ("ls", "kl")),
    ],
)
@pytest.mark.parametrize(("l1", "l2"), [(0.7, 0), (0.2, 1.5)])
def test_a_penalised_block_reaches_the_minimum_that_scipy_finds(rng, solver, loss, storage, l1, l2):
    (x, rank), start = ref.noisy("ntf", rng), ref.draw("ntf", rng, power=2)
    matrix = ref.design("ntf", start, 0)

    def objective(b):
        return ref.divergence(x.ravel(), matrix @ b, loss) + l1 * b.sum() + l2 * b @ b / 2

    best = minimize(objective, start[0].ravel(), bounds=[(1e-9, None)] * start[0].size)
    settings = {"solver": solver, "loss": loss, "l1": {0: l1}, "l2": {0: l2}, "tol": 1e-6}
    fit = decompose(storage(x), "ntf", rank, init=start, frozen=(1, 2), **settings)
    assert fit.loss == pytest.approx(objective(fit.factors[0].ravel()))
    assert fit.loss == pytest.approx(best.fun, rel=1e-4)


@pytest.mark.parametrize("penalty", ["l1", "l2"])
@pytest.mark.parametrize("loss", ["ls", "kl"])
@pytest.mark.parametrize("model", ref.EIGHT)
def test_a_penalty_cannot_be_dodged_by_rescaling(rng, model, loss, penalty):
    """If it could, a long run would shrink the block and lose the penalty."""
    x, rank = ref.noisy(model, rng)
    fit = decompose(x, model, rank, loss=loss, max_iter=25, tol=0, **{penalty: {0: 0.2}})
    blocks = fit.blocks()
    penalised = blocks.pop(0)
    charge = 0.2 * (penalised.sum() if penalty == "l1" else np.sum(penalised**2) / 2)
    assert fit.loss == pytest.approx(ref.divergence(x, fit.reconstruct(), loss) + charge)
    assert max(block.max() for block in blocks.values()) <= 1 + 1e-12
    assert charge > 0.02 * fit.loss


def test_a_larger_l1_gives_more_zeros(rng):
    x = rng.random((30, 20))
    zeros = [(decompose(x, "nmf", 5, l1={0: l1}).factors[0] == 0).sum() for l1 in (0, 0.3, 1)]
    assert zeros[0] < zeros[1] < zeros[2]


@pytest.mark.parametrize("solver", ref.SOLVERS)
def test_an_overwhelming_penalty_gives_the_zero_model(rng, solver):
    fit = decompose(rng.random((6, 5, 4)), "ntf", 2, solver=solver, l1={0: 1e3}, max_iter=110)
    assert fit.relative_error == pytest.approx(1)


@pytest.mark.parametrize("unit", [1e-20, 1e20])
def test_penalties_are_in_the_users_units(rng, unit):
    x, rank = ref.noisy("ntf", rng)
    plain, scaled = (
        decompose(u * x, "ntf", rank, l1={0: 0.3 * u}, l2={0: 0.1}, max_iter=9) for u in (1, unit)
    )
    assert scaled.loss / unit**2 == pytest.approx(plain.loss)


@pytest.mark.parametrize("loss", ["ls", "kl"])
@pytest.mark.parametrize("model", ref.EIGHT)
def test_any_block_can_be_frozen_in_any_units(rng, model, loss):
    truth = ref.draw(model, rng)
    x = 1e25 * ref.tensor(model, truth)
    for key, block in truth.items():
        settings = {"init": {key: 1e-15 * block}, "frozen": key, "max_iter": 25, "restarts": 2}
        fit = decompose(x, model, ref.EIGHT[model][1], loss=loss, **settings)
        np.testing.assert_array_equal(fit.blocks()[key], 1e-15 * block)
        assert ref.relative_error(x, fit.reconstruct()) < 0.1


@pytest.mark.parametrize("when", ["end", "sweep", "projection"])
@pytest.mark.parametrize("carrier", ["core", 1])
@pytest.mark.parametrize("norm", [1, 2])
@pytest.mark.parametrize("model", ["nmf", "ntf", "ntd"])
def test_scaling_conventions(rng, model, norm, carrier, when):
    x, rank = ref.noisy(model, rng)
    fit = decompose(x, model, rank, scaling=Scaling(f"l{norm}", carrier, when), max_iter=60)
    for mode in set(range(x.ndim)) - {carrier}:
        np.testing.assert_allclose(np.linalg.norm(fit.factors[mode], norm, axis=0), 1)
    assert ref.relative_error(x, fit.reconstruct()) == pytest.approx(fit.relative_error)
    assert fit.relative_error < 0.19  # the noise alone gives 0.17


@pytest.mark.parametrize("when", ["end", "sweep"])
@pytest.mark.parametrize("model", ref.EIGHT)
def test_rescaling_never_changes_the_reconstruction(rng, model, when):
    x, rank = ref.noisy(model, rng)
    plain, scaled = (
        decompose(x, model, rank, solver="mu", max_iter=5, scaling=scaling)
        for scaling in (None, Scaling("l1", when=when))
    )
    np.testing.assert_allclose(scaled.reconstruct(), plain.reconstruct())
    assert not np.allclose(scaled.factors[0], plain.factors[0])
