"""``solver="mu"`` against Kim & Choi's equations as printed, and against peers."""

from functools import reduce

import numpy as np
import pytest
import reference as ref
from sklearn.decomposition import non_negative_factorization
from tensorly import decomposition
from tensorly.cp_tensor import CPTensor

from ntdlab import decompose

SWEEPS = 4


def mu(x, model, rank, start, **settings):
    return decompose(x, model, rank, solver="mu", init=start, max_iter=SWEEPS, tol=0, **settings)


def unfold(x, n):
    """The paper's cyclic unfolding, in which index n + 1 changes fastest."""
    return x.transpose(np.roll(range(x.ndim), -n)).reshape(x.shape[n], -1, order="F")


def others(factors, n):
    """Eq. 17."""
    return reduce(np.kron, [factors[n - k] for k in range(1, len(factors))])


def update(a, s, x, loss):
    """Eqs. 19 and 20, for A in X = A S."""
    if loss == "ls":
        return a * (x @ s.T) / (a @ s @ s.T)
    return a * (x / (a @ s) @ s.T) / s.sum(1)


def paper(x, core, factors, loss, theta=0.0, learn_core=True):
    """Eqs. 18 to 27, with the substitutions that follow eq. 29."""
    factors = list(factors)
    smoothers = [ref.smoothing(a.shape[1], theta) for a in factors]
    for _ in range(SWEEPS):
        for n in range(x.ndim):
            encoding = unfold(ref.mode_products(core, smoothers), n) @ others(factors, n).T
            factors[n] = update(factors[n], encoding, unfold(x, n), loss)
        if learn_core:
            smoothed = [a @ m for a, m in zip(factors, smoothers, strict=True)]
            kronecker = np.kron(others(smoothed, 0), smoothed[0])
            flat = update(core.ravel("F")[None], kronecker.T, x.ravel("F")[None], loss)
            core = flat.reshape(core.shape, order="F")
    return core, factors


@pytest.mark.parametrize("loss", ["ls", "kl"])
@pytest.mark.parametrize("shape", [(6, 5), (6, 5, 4), (3, 5, 4, 3), (3, 2, 4, 2, 3)])
@pytest.mark.parametrize("theta", [0.0, 0.6])
class TestEquations:
    def test_tucker(self, rng, shape, theta, loss):
        rank, x = (3, 2, 2, 1, 2)[: len(shape)], rng.random(shape)
        *factors, core = (start := ref.draw("ntd", rng, shape, rank)).values()
        core, factors = paper(x, core, factors, loss, theta)
        fit = mu(x, "nsntd" if theta else "ntd", rank, start, theta=theta, loss=loss)
        ref.assert_blocks(fit, {**dict(enumerate(factors)), "core": core})

    def test_cp_is_tucker_with_the_fixed_core_of_eq_30(self, rng, shape, theta, loss):
        x, start = rng.random(shape), ref.draw("ntf", rng, shape, 3)
        core = ref.smoothing_core(np.ones(3), theta, len(shape))
        _, factors = paper(x, core, start.values(), loss, learn_core=False)
        fit = mu(x, "nsntf" if theta else "ntf", 3, start, theta=theta, loss=loss)
        ref.assert_blocks(fit, {**dict(enumerate(factors)), "core": np.ones(3)})
        np.testing.assert_allclose(fit.reconstruct(), ref.mode_products(core, factors))


@pytest.mark.parametrize(
    ("model", "theta"), [("nmf", 0), ("nsnmf", 0), ("nsnmf", 0.4), ("nsnmf", 1)]
)
def test_the_matrix_rules_of_table_3(rng, model, theta):
    x, start, m = rng.random((9, 8)), ref.draw("nmf", rng), ref.smoothing(3, theta)
    a, s = start[0], start[1].T
    for _ in range(SWEEPS):
        a = a * (x @ (m @ s).T) / (a @ (m @ s) @ (m @ s).T)
        s = s * ((a @ m).T @ x) / ((a @ m).T @ (a @ m) @ s)
    fit = mu(x, model, 3, start, theta=theta)
    ref.assert_blocks(fit, {0: a, 1: s.T})
    np.testing.assert_allclose(fit.reconstruct(), a @ m @ s)


@pytest.mark.parametrize("loss", ["ls", "kl"])
@pytest.mark.parametrize("model", ["nmf", "nsnmf", "ntf", "nsntf"])
def test_table_2_each_model_is_ntd_with_a_frozen_core(rng, model, loss):
    (x, rank), start = ref.noisy(model, rng), ref.draw(model, rng)
    core = ref.smoothing_core(np.ones(rank), ref.theta_of(model), x.ndim)
    general = mu(x, "ntd", rank, {**start, "core": core}, frozen="core", loss=loss)
    special = mu(x, model, rank, start, loss=loss)
    ref.assert_blocks(special, dict(enumerate(general.factors)))


def test_ntd_iterates_equal_tensorlys(rng):
    x, rank = ref.noisy("ntd", rng)
    *factors, core = ref.draw("ntd", rng).values()
    fit = mu(x, "ntd", rank, (core, factors))
    peer = decomposition.non_negative_tucker(x, rank, SWEEPS, init=(core, factors), tol=0)
    ref.assert_blocks(fit, {**dict(enumerate(peer.factors)), "core": peer.core})


def test_ntf_iterates_equal_tensorlys(rng):
    x, rank = ref.noisy("ntf", rng)
    start = CPTensor((np.ones(rank), list(ref.draw("ntf", rng).values())))
    fit = mu(x, "ntf", rank, start)
    peer = decomposition.non_negative_parafac(x, rank, SWEEPS, init=start, tol=0)
    ref.assert_blocks(fit, dict(enumerate(peer.factors)))


@pytest.mark.parametrize("beta", [0, 0.5, 1, 1.5, 2, 3])
def test_nmf_iterates_equal_scikit_learns(rng, beta):
    (x, rank), start = ref.noisy("nmf", rng), ref.draw("nmf", rng)
    fit = mu(x, "nmf", rank, start, loss=beta)
    settings = {"init": "custom", "solver": "mu", "beta_loss": beta, "max_iter": SWEEPS, "tol": 0}
    w, h, _ = non_negative_factorization(x, start[0], start[1].T.copy(), rank, **settings)
    ref.assert_blocks(fit, {0: w, 1: h.T})


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("loss", ["ls", "kl", "is", -1, 1.5, 3])
@pytest.mark.parametrize("model", ref.EIGHT)
def test_every_model_loss_and_weighting_equals_the_naive_update(rng, model, loss, weighted):
    (x, rank), start = ref.noisy(model, rng), ref.draw(model, rng)
    weights = rng.uniform(0.5, 3, x.shape) * (rng.random(x.shape) < 0.8) if weighted else 1.0
    fit = mu(x, model, rank, start, loss=loss, mask=weights if weighted else None)
    expected = ref.multiplicative(model, start, x, SWEEPS, loss, weights)
    ref.assert_blocks(fit, expected)
    assert fit.loss == pytest.approx(ref.divergence(x, ref.tensor(model, expected), loss, weights))


@pytest.mark.parametrize(
    ("loss", "shift"), [("ls", 0), ("ls", 0.3), ("kl", 0), ("is", 0), (0.5, 0), (4, 0)]
)
@pytest.mark.parametrize("model", ref.SIX)
def test_every_sweep_lowers_the_loss(rng, model, loss, shift):
    """The history keeps the best point so far, so a step uphill would show as a tie."""
    x, rank = ref.noisy(model, rng)
    fit = decompose(x - shift, model, rank, solver="mu", loss=loss, max_iter=25, tol=0)
    assert (np.diff(fit.history.loss) < 0).all()


def test_zeros_stay_zero(rng):
    (x, rank), start = ref.noisy("ntd", rng), ref.draw("ntd", rng)
    start[0][2, 1] = start["core"][0, 1, 1] = 0
    fit = mu(x, "ntd", rank, start)
    assert fit.factors[0][2, 1] == fit.core[0, 1, 1] == 0
