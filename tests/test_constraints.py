"""The contract of a constraint. Add a new one to CASES, with a test of membership."""

import numpy as np
import pytest
import reference as ref
import sparse

from ntdlab import Box, Constraint, Nonnegative, Simplex, UnitNorm, decompose

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


class Increasing(Constraint):
    """A user's own constraint: no column ever falls."""

    def project(self, block):
        from scipy.optimize import isotonic_regression

        return np.apply_along_axis(lambda v: isotonic_regression(v).x, 0, block).clip(0)


def ones(values):
    return np.allclose(values, 1, rtol=0, atol=8 * np.finfo(values.dtype).eps)


CASES = {
    "nonnegative": (Nonnegative(), lambda b: True),
    "box": (Box(0.125, 0.75), lambda b: 0.125 <= b.min() <= b.max() <= 0.75),
    "columns sum to 1": (Simplex(axis=0), lambda b: ones(b.sum(0))),
    "rows sum to 1": (Simplex(axis=-1), lambda b: ones(b.sum(-1))),
    "all sums to 1": (Simplex(axis=None), lambda b: ones(b.sum())),
    "unit columns": (UnitNorm(axis=0), lambda b: ones((b * b).sum(0))),
    "unit slices": (UnitNorm(axis=(0, 1)), lambda b: ones((b * b).sum((0, 1)))),
    "increasing": (Increasing(), lambda b: (np.diff(b, axis=0) >= 0).all()),
}


@pytest.mark.parametrize(("constraint", "test"), CASES.values(), ids=CASES)
class TestContract:
    @pytest.mark.parametrize("shape", [(5, 3), (1, 1), (3, 2, 4)])
    def test_the_projection_is_the_nearest_point_of_the_set(self, rng, constraint, test, shape):
        members = [constraint.project(rng.normal(size=shape)) for _ in range(30)]
        normal = rng.normal(size=shape)
        for block in (normal, 1e6 * normal, 1e-9 * normal, -abs(normal), 0 * normal):
            copy, point = block.copy(), constraint.project(block)
            np.testing.assert_array_equal(block, copy)
            np.testing.assert_allclose(constraint.project(point), point, atol=1e-12)
            for feasible in (point, constraint.enter(abs(block))):
                assert test(feasible) and feasible.min() >= 0
            nearby = [constraint.project(point + 0.01 * (m - point)) for m in members]
            distances = [np.linalg.norm(block - other) for other in members + nearby]
            assert np.linalg.norm(block - point) <= min(distances) * (1 + 1e-12) + 1e-12

    def test_a_weighted_projection_is_nearest_in_its_own_norm(self, rng, constraint, test):
        block, weights = rng.normal(0.3, size=(5, 3)), rng.lognormal(size=(5, 3))
        if (point := constraint.project_weighted(block, weights)) is None:
            point, weights = constraint.project(block), 1
        rivals = [constraint.project(point + rng.normal(0, 0.01, (5, 3))) for _ in range(100)]
        assert test(point)
        distances = [np.sum(weights * (block - other) ** 2) for other in (point, *rivals)]
        assert distances[0] <= min(distances) + 1e-9

    @pytest.mark.parametrize(
        ("solver", "loss"), [*((s, "ls") for s in ref.SOLVERS), ("auto", "kl"), ("mu", "kl")]
    )
    def test_every_solver_honours_it_and_descends(self, rng, constraint, test, solver, loss):
        for model, key in (("nsntf", 0), ("ntd", "core")):
            x, rank = ref.noisy(model, rng)
            settings = {"solver": solver, "loss": loss, "constraints": {key: constraint}}
            start, fit = (decompose(x, model, rank, max_iter=n, **settings) for n in (0, 4))
            for block in (start.blocks()[key], fit.blocks()[key]):
                assert test(block) and block.min() >= 0
            assert ref.divergence(x, fit.reconstruct(), loss) == pytest.approx(fit.loss)
            assert fit.loss < start.loss

    @pytest.mark.parametrize("loss", ["ls", "kl"])
    def test_it_holds_for_any_storage_units_and_start(self, rng, constraint, test, loss):
        x, rank = ref.noisy("ntf", rng)
        gaps = np.where(rng.random(x.shape) < 0.2, np.nan, x)
        datasets = (1e30 * x).astype(np.float32), 1e-30 * x, sparse.COO(x), gaps
        for data, init in zip(datasets, ref.INITS, strict=True):
            settings = {"loss": loss, "init": init, "constraints": {1: constraint}}
            fit = decompose(data, "ntf", rank, max_iter=5, **settings)
            assert test(fit.factors[1])
            assert fit.factors[1].dtype == data.dtype
            assert fit.relative_error < 0.7

    @pytest.mark.parametrize("loss", ["ls", "kl"])
    def test_a_planted_block_in_the_set_is_found(self, rng, constraint, test, loss):
        blocks = ref.draw("ntf", rng, power=3)
        blocks[0] = constraint.enter(blocks[0]) if loss == "kl" else constraint.project(blocks[0])
        settings = {"init": {**blocks, 0: None}, "frozen": (1, 2), "constraints": {0: constraint}}
        fit = decompose(ref.tensor("ntf", blocks), "ntf", 3, loss=loss, max_iter=300, **settings)
        assert fit.relative_error < 0.01


@pytest.mark.parametrize("bounds", [(-1, 1), (1, 1), (2, 1), (0, np.nan), ("0", 1)])
def test_an_impossible_box_is_refused(bounds):
    with pytest.raises((ValueError, TypeError), match="Box"):
        Box(*bounds)


def test_a_projection_that_leaves_the_orthant_is_refused():
    class Anything(Constraint):
        def project(self, block):
            return block

    with pytest.raises(ValueError, match="nonnegative"):
        decompose(np.eye(3), "nmf", 2, constraints={0: Anything()})


@pytest.mark.parametrize(("rank", "authors"), [(1, 0.7839), (2, 0.5127), (3, 0.3255)])
@pytest.mark.parametrize("solver", ["auto", "bcd"])
def test_the_sediment_sources_of_sundell(shared, solver, rank, authors):
    expected = np.load(shared / "sediment" / "expected.npz")
    x, constraints = expected["densities"], {0: Simplex(axis=1), "core": Simplex(axis=2)}
    fit = decompose(x, "ntd", (rank, None, None), solver=solver, constraints=constraints)
    assert np.linalg.norm(x - fit.reconstruct()) <= 1.001 * authors
    assert ones(fit.factors[0].sum(1)) and ones(fit.core.sum(2))
    if rank == 3:
        truth = expected["true_proportions"]
        matched = fit.factors[0][:, np.corrcoef(truth.T, fit.factors[0].T)[:3, 3:].argmax(1)]
        assert np.abs(matched - truth).mean() <= 0.055
