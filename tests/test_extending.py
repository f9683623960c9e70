"""A user's own loss, penalty, constraint, solver, start and model, and the contract suites."""

from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
import pytest
import reference as ref
import sparse
from scipy.optimize import isotonic_regression, minimize

import ntdlab
from ntdlab import Box, Nonnegative, Simplex, UnitNorm, decompose, testing
from ntdlab.initializers import NAMED as STARTS
from ntdlab.models.parts import Identity, Multiplied
from ntdlab.models.presets import PRESETS, factors
from ntdlab.solvers import NAMED as SOLVERS

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


class LogCosh(ntdlab.Loss):
    def value(self, x, model):
        return np.logaddexp(model - x, x - model) - np.log(2)

    def derivative(self, x, model):
        return np.tanh(model - x)


class Poisson(ntdlab.Loss):
    """With the constant left out, as a likelihood is often written."""

    def value(self, x, model):
        return model - x * np.log(model)

    def derivative(self, x, model):
        return 1 - x / model


@dataclass(frozen=True)
class Damped(ntdlab.Solver):
    power: float = 0.5

    def update(self, problem, blocks, key):
        numerator, denominator = problem.gradient(blocks, key)
        return blocks[key] * (numerator / denominator) ** self.power


@dataclass(frozen=True)
class GroupLasso(ntdlab.Penalty):
    strength: float = 0.05

    def value(self, block):
        return self.strength * np.linalg.norm(block, axis=1).sum()

    def prox(self, block, step):
        norms = np.linalg.norm(block, axis=1, keepdims=True)
        return block * np.maximum(1 - step * self.strength / np.maximum(norms, 1e-300), 0)


class Rising(ntdlab.Constraint):
    def project(self, block):
        return np.apply_along_axis(lambda v: isotonic_regression(v).x, 0, block).clip(0)


def flat(problem, rng):
    return {key: np.ones(shape) for key, shape in problem.shapes.items()}


def blurred_parts(shape, ranks, core_rank):
    blur = np.eye(shape[0], shape[0] - 1) + np.eye(shape[0], shape[0] - 1, -1)
    inner = Identity(0, (shape[0] - 1, ranks[0]))
    return {**factors(shape, ranks), 0: Multiplied(inner, blur, axis=0)}


BLURRED = replace(PRESETS["ntf"], parts=blurred_parts, name="blurred")


@pytest.mark.parametrize("loss", [*map(ntdlab.BetaDivergence, (0, 1, 2, 3)), LogCosh(), Poisson()])
def test_losses_keep_their_contract(loss):
    testing.check_loss(loss)


@pytest.mark.parametrize(
    "regularizer",
    [Box(0.1, 2), Simplex(1), UnitNorm(), ntdlab.L1(0.01), ntdlab.L2(0.1), GroupLasso(), Rising()],
    ids=repr,
)
def test_regularizers_keep_their_contract(regularizer):
    testing.check_regularizer(regularizer)


@pytest.mark.parametrize("solver", [*SOLVERS.values(), Damped()], ids=repr)
def test_solvers_keep_their_contract(solver):
    testing.check_solver(solver)


@pytest.mark.parametrize("start", [flat, *map(STARTS.get, ("auto", "random"))])
def test_starts_keep_their_contract(start):
    testing.check_start(start)


@pytest.mark.parametrize("model", [*ref.EIGHT, BLURRED], ids=lambda m: getattr(m, "name", m))
def test_models_keep_their_contract(model):
    testing.check_model(model, 2, (7, 6) if model in ("nmf", "nsnmf") else (7, 6, 5))


def test_each_suite_catches_a_broken_object():
    class WrongSlope(LogCosh):
        def derivative(self, x, model):
            return model - x

    class NotNearest(ntdlab.Constraint):
        def project(self, block):
            return np.abs(block)

    class WrongAdjoint(Multiplied):
        def pull_back(self, blocks, key, array):
            return 2 * super().pull_back(blocks, key, array)

    def parts(shape, ranks, _):
        return {**factors(shape, ranks), 0: WrongAdjoint(Identity(0, (7, 2)), np.eye(7), 0)}

    def unseeded(problem, rng):
        return {key: np.random.default_rng().random(s) for key, s in problem.shapes.items()}

    for check, broken, cause in [
        (testing.check_loss, WrongSlope(), "slope"),
        (testing.check_regularizer, NotNearest(), "minimum"),
        (testing.check_solver, Damped(-0.1), "lower"),
        (testing.check_start, unseeded, "rng"),
        (testing.check_model, replace(PRESETS["ntf"], parts=parts), "adjoint"),
    ]:
        with pytest.raises(AssertionError, match=cause):
            check(broken)


def test_a_users_solver_runs_exactly_as_written(rng):
    x, _ = ref.noisy("ntd", rng)
    fit = decompose(x, "ntd", 3, loss=LogCosh(), solver=Damped(), init=flat, max_iter=20)
    assert fit.plan.names == ["flat", "solve"]
    assert fit.loss == pytest.approx(np.log(np.cosh(x - fit.reconstruct())).sum())
    blocks = ref.draw("ntd", rng)
    fit = decompose(x, "ntd", ref.EIGHT["ntd"][1], solver=Damped(), init=blocks, max_iter=3)
    for key in 3 * list(blocks):
        blocks[key] = blocks[key] * np.divide(*ref.gradient_terms("ntd", blocks, key, x)) ** 0.5
    ref.assert_blocks(fit, blocks)


@pytest.mark.parametrize("model", ["nmf", "ntd"])
def test_a_loss_with_a_constant_reaches_the_minimum_of_the_one_without(rng, model):
    x, rank = ref.noisy(model, rng)
    own, built_in = (decompose(100 * x, model, rank, loss=loss) for loss in (Poisson(), "kl"))
    assert own.status == "converged"
    assert ref.divergence(100 * x, own.reconstruct(), "kl") <= 1.01 * built_in.loss
    np.testing.assert_allclose(
        own.transform(100 * x), own.factors[0], atol=0.05 * own.factors[0].max()
    )


@pytest.mark.parametrize("unit", [1, 1e12])
@pytest.mark.parametrize("solver", ["auto", "bcd", "als"])
def test_a_users_penalty_reaches_the_minimum_that_scipy_finds(rng, solver, unit):
    (x, rank), start = ref.noisy("ntf", rng), ref.draw("ntf", rng, power=2)
    matrix, penalty = ref.design("ntf", start, 0), GroupLasso(0.5)

    def objective(b):
        return ref.divergence(x.ravel(), matrix @ b, "ls") + penalty.value(b.reshape(7, 3))

    best = minimize(objective, start[0].ravel(), bounds=[(0, None)] * start[0].size)
    settings = {"init": {**start, 0: None}, "frozen": (1, 2), "solver": solver, "tol": 1e-7}
    fit = decompose(unit * x, "ntf", rank, penalties={0: GroupLasso(0.5 * unit)}, **settings)
    assert fit.loss / unit**2 == pytest.approx(best.fun, rel=1e-4)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"x": sparse.COO(np.eye(3)), "loss": LogCosh()}, "absent cell"),
        ({"solver": Damped(), "constraints": {0: Simplex()}}, "outside its constraint"),
        ({"solver": Damped(), "penalties": {0: GroupLasso()}}, "would not see the penalty"),
        ({"solver": "hals", "loss": LogCosh()}, "loss='ls'"),
        ({"solver": Damped}, "instance"),
        ({"init": lambda problem, rng: {0: np.ones((3, 2))}}, r"lacks \[1\]"),
        ({"penalties": {0: Box()}}, "Penalty"),
    ],
)
def test_what_cannot_work_is_refused_with_the_reason(settings, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        decompose(**{"x": np.eye(3) + 1, "model": "nmf", "rank": 2, **settings})


def test_two_parts_cannot_share_a_block():
    def tied(shape, ranks, _):
        return {mode: Identity(0, (3, 2)) for mode in (0, 1)}

    with pytest.raises(ValueError, match="two parts"):
        decompose(np.eye(3), replace(PRESETS["nmf"], parts=tied), 2)


def test_a_model_of_ones_own_takes_sparse_counts(rng):
    x = rng.poisson(ref.noisy("ntf", rng)[0]).astype(float)
    fit = decompose(sparse.COO(x), BLURRED, 2, loss="kl", max_iter=20)
    assert fit.loss == pytest.approx(ref.divergence(x, fit.reconstruct(), "kl"))


@pytest.mark.parametrize("base", [Nonnegative, Box])
def test_a_subclass_with_its_own_projection_holds(rng, base):
    class Banded(base):
        def project(self, block):
            return np.triu(super().project(block), -3)

    x, _ = ref.noisy("ntf", rng)
    for loss in ("ls", "kl"):
        fit = decompose(x, "ntf", 4, loss=loss, constraints={0: Banded()}, max_iter=10)
        assert not np.tril(fit.factors[0], -4).any()


def test_a_fit_with_ones_own_objects_opens_without_their_code(rng, tmp_path):
    x, _ = ref.noisy("ntf", rng)
    fit = decompose(x, BLURRED, 2, loss=LogCosh(), penalties={1: GroupLasso()}, max_iter=5)
    fit.save(tmp_path / "fit.npz")
    loaded = ntdlab.load(tmp_path / "fit.npz")
    np.testing.assert_array_equal(loaded.reconstruct(), fit.reconstruct())
    pd.testing.assert_frame_equal(loaded.factor_table(2), fit.factor_table(2))
    assert "GroupLasso(strength=0.05)" in str(loaded) and "LogCosh" in str(loaded)
    with pytest.raises(ValueError, match="LogCosh"):
        loaded.transform(x, 2)
    assert ntdlab.load(tmp_path / "fit.npz", BLURRED).model.family is BLURRED
