"""The slides' solvers against naive versions, and every solver against exact block solutions."""

import numpy as np
import pytest
import reference as ref
from scipy.optimize import nnls

from ntdlab import decompose


def gradient(model, blocks, key, x, loss="ls"):
    numerator, denominator = ref.gradient_terms(model, blocks, key, x, loss)
    return denominator - numerator


def best_block(model, blocks, key, x):
    return nnls(ref.design(model, blocks, key), x.ravel())[0].reshape(blocks[key].shape)


def loss_of(model, blocks, x, loss="ls"):
    return ref.divergence(x, ref.tensor(model, blocks), loss)


@pytest.mark.parametrize("momentum", [False, True])
@pytest.mark.parametrize("model", ref.EIGHT)
def test_bcd_is_xu_and_yins_method(rng, model, momentum):
    (x, rank), blocks = ref.noisy(model, rng), ref.draw(model, rng)
    fit = decompose(x, model, rank, solver="bcd", init=blocks, momentum=momentum, max_iter=5, tol=0)
    t, previous, constants = 1.0, dict(blocks), {}
    for _ in range(5):
        t, last_t = (1 + np.sqrt(1 + 4 * t * t)) / 2, t
        for key, block in list(blocks.items()):
            lipschitz = np.linalg.norm(ref.design(model, blocks, key), 2) ** 2
            cap = 0.9999 * np.sqrt(constants.get(key, lipschitz) / lipschitz)
            before = loss_of(model, blocks, x)
            for weight in (momentum * min((last_t - 1) / t, cap), 0):
                blocks[key] = block + weight * (block - previous[key])
                blocks[key] = (blocks[key] - gradient(model, blocks, key, x) / lipschitz).clip(0)
                if loss_of(model, blocks, x) <= before:
                    break
            previous[key], constants[key] = block, lipschitz
    ref.assert_blocks(fit, blocks)


@pytest.mark.parametrize("model", ref.EIGHT)
def test_als_solves_each_block_fully(rng, model):
    blocks = ref.draw(model, rng, power=3)
    x = ref.tensor(model, blocks) * rng.uniform(0.5, 1.5, ref.EIGHT[model][0])
    fit = decompose(x, model, ref.EIGHT[model][1], solver="als", init=blocks, max_iter=1)
    for key in blocks:
        blocks[key] = best_block(model, blocks, key, x)
    assert fit.loss == pytest.approx(loss_of(model, blocks, x), rel=1e-3)


@pytest.mark.parametrize("loss", ["ls", "kl"])
@pytest.mark.parametrize("model", ref.EIGHT)
def test_pgd_moves_all_blocks_by_one_step_length(rng, model, loss):
    (x, rank), start = ref.noisy(model, rng), ref.draw(model, rng)
    fit = decompose(x, model, rank, solver="pgd", loss=loss, init=start, max_iter=1)
    gradients = {key: gradient(model, start, key, x, loss) for key in start}
    step = np.median(((start[0] - fit.blocks()[0]) / gradients[0])[fit.blocks()[0] > 0])
    ref.assert_blocks(fit, {key: (start[key] - step * gradients[key]).clip(0) for key in start})
    assert fit.loss < loss_of(model, start, x, loss)


@pytest.mark.parametrize("solver", ["auto", "hals", "bcd", "als"])
@pytest.mark.parametrize("model", ref.EIGHT)
def test_one_free_block_reaches_scipys_nnls(rng, model, solver):
    (x, rank), start = ref.noisy(model, rng), ref.draw(model, rng, power=3)
    for key in (1, list(start)[-1]):
        frozen = [other for other in start if other != key]
        settings = {"init": start, "frozen": frozen, "stop": "nash", "tol": 1e-8}
        fit = decompose(x, model, rank, solver=solver, **settings)
        best = {**start, key: best_block(model, start, key, x)}
        assert fit.loss == pytest.approx(loss_of(model, best, x), rel=1e-7)
        ref.assert_blocks(fit, {other: start[other] for other in frozen}, rtol=0)


@pytest.mark.parametrize("solver", ["hals", "bcd", "als", "pgd"])
@pytest.mark.parametrize("model", ref.SIX)
def test_without_momentum_every_sweep_lowers_the_loss(rng, model, solver):
    x, rank = ref.noisy(model, rng)
    fit = decompose(x, model, rank, solver=solver, init="random", momentum=False, max_iter=8, tol=0)
    assert (np.diff(fit.history.loss) < 0).all()


@pytest.mark.parametrize("loss", ["ls", "kl", "is", 1.5, 3])
@pytest.mark.parametrize("model", ["nmf", "nsntf", "ntd"])
def test_the_default_solver_is_as_good_as_many_multiplicative_steps(rng, model, loss):
    x, rank = ref.noisy(model, rng)
    fit = decompose(x, model, rank, loss=loss)
    polished = decompose(x, model, rank, loss=loss, solver="mu", init=fit, max_iter=200, tol=0)
    assert fit.loss == pytest.approx(ref.divergence(x, fit.reconstruct(), loss))
    assert fit.loss <= 1.01 * polished.loss


@pytest.mark.parametrize("model", ["nmf", "nsntf", "ntd"])
def test_stopping_near_a_nash_point_leaves_no_block_to_improve(rng, model):
    x, rank = ref.noisy(model, rng)
    early = decompose(x, model, rank, max_iter=2)
    fit = decompose(x, model, rank, stop="nash", tol=1e-7)
    assert fit.status == "converged"
    assert fit.nash_distance <= 1e-7 < 1e-4 < early.nash_distance
    for key in (blocks := fit.blocks()):
        best = {**blocks, key: best_block(model, blocks, key, x)}
        assert loss_of(model, best, x) == pytest.approx(fit.loss, rel=1e-8)


@pytest.mark.parametrize("loss", ["ls", "kl"])
def test_the_nash_distance_is_a_projected_gradient_step_in_any_units(rng, loss):
    (x, rank), start = ref.noisy("ntd", rng), ref.draw("ntd", rng)
    moves = []
    for key, block in start.items():
        numerator, denominator = ref.gradient_terms("ntd", start, key, x, loss)
        step = np.sum(block**2) / np.sum(block * denominator)
        moves.append(ref.relative_error(block, (block - step * (denominator - numerator)).clip(0)))
    for unit in (1, 1e20):
        scaled = {**start, "core": unit * start["core"]}
        fit = decompose(unit * x, "ntd", rank, loss=loss, init=scaled, max_iter=0)
        assert fit.nash_distance == pytest.approx(max(moves))
