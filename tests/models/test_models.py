"""Each model against its formula, and on a tensor that it can hold exactly."""

import tracemalloc

import numpy as np
import pytest
import reference as ref
from scipy.optimize import nnls

from ntdlab import Dictionary, Templates, congruence, decompose

FORMS = [
    *((model, *form) for model, form in ref.EIGHT.items()),
    ("nsntf", (3, 1, 4, 2, 3), 2),
    ("nsntd", (3, 4, 4, 2, 3), (2, None, 3, 1, 2)),
    ("ntd", (6, 5), (2, 3)),
    ("ntd", (6, 5, 4), (3, None, None)),
    ("ntd", (6, 5, 4), (None, 2, None)),
    ("ntd", (6, 5, 4), (2, None, 3)),
    ("tt", (6, 5), (2,)),
    ("tt", (3, 4, 1, 3, 2), (2, 3, 2, 2)),
    ("triple", (6, 5, 4), (3, None, 2)),
]


@pytest.mark.parametrize(("model", "shape", "rank"), FORMS, ids=str)
def test_blocks_updates_and_predictions_follow_the_formula(rng, model, shape, rank):
    x, start = rng.random(shape), ref.draw(model, rng, shape, rank)
    fit = decompose(x, model, rank, init=start, solver="mu", max_iter=2)
    ref.assert_blocks(fit, blocks := ref.multiplicative(model, start, x, 2))
    expected = ref.tensor(model, blocks)
    np.testing.assert_allclose(fit.reconstruct(), expected)
    np.testing.assert_allclose(fit.to_tensorly().to_tensor(), expected)
    np.testing.assert_allclose(fit.predict(np.indices(shape).reshape(x.ndim, -1)), expected.ravel())
    assert [a is None for a in fit.factors] == [n not in start for n in range(x.ndim)]
    assert (fit.core is None) == (model == "tt")
    assert fit.model.n_parameters == sum(block.size for block in start.values())


def hidden(rng, x, share):
    return np.where(rng.random(x.shape) < share, np.nan, x)


@pytest.mark.parametrize("missing", [0, 0.2])
@pytest.mark.parametrize("loss", ["ls", "kl"])
@pytest.mark.parametrize("model", ref.EIGHT)
def test_a_planted_tensor_is_recovered_with_its_hidden_cells(rng, model, loss, missing):
    shape, rank = (24, 20) if "nmf" in model else (12, 10, 8), ref.EIGHT[model][1]
    x = ref.tensor(model, ref.draw(model, rng, shape, rank, power=2))
    fit = decompose(hidden(rng, x, missing), model, rank, loss=loss, max_iter=200, restarts=2)
    assert ref.relative_error(x, fit.reconstruct()) < 0.01


def test_cp_recovers_the_planted_factors(rng):
    truth = ref.draw("ntf", rng, (12, 10, 8, 6), 4, power=2)
    fit = decompose(ref.tensor("ntf", truth), "ntf", 4)
    assert min(congruence(fit.factors[n], truth[n]) for n in truth) > 0.9999


def structured(kind, rng):
    """A structure for a 10 x 3 factor, and the map from its block to that factor."""
    if kind is Dictionary:
        atoms = rng.random((10, 5)) ** 3
        return Dictionary(atoms), (5, 3), lambda c: atoms @ c
    templates = rng.random((10, 3, 4)) ** 3
    return Templates(templates), (4,), lambda b: np.einsum("jrk,k->jr", templates, b)


@pytest.mark.parametrize("kind", [Dictionary, Templates])
class TestStructuredFactor:
    @pytest.mark.parametrize("missing", [0, 0.2])
    @pytest.mark.parametrize("loss", ["ls", "kl"])
    def test_a_planted_tensor_is_recovered(self, rng, kind, loss, missing):
        structure, shape, factor = structured(kind, rng)
        truth = ref.draw("ntf", rng, (12, 10, 8), 3, power=2)
        x = ref.tensor("ntf", {**truth, 1: factor(rng.random(shape) ** 2)})
        settings = {"structure": {1: structure}, "loss": loss, "max_iter": 200, "restarts": 3}
        fit = decompose(hidden(rng, x, missing), "ntf", 3, **settings)
        np.testing.assert_allclose(fit.factors[1], factor(fit.blocks()[1]))
        np.testing.assert_allclose(fit.normalized().reconstruct(), fit.reconstruct())
        assert ref.relative_error(x, fit.reconstruct()) < 0.01

    @pytest.mark.parametrize("model", ["ntf", "nsntf", "nsntd"])
    def test_its_block_reaches_scipys_nnls(self, rng, kind, model):
        structure, shape, factor = structured(kind, rng)
        x, rank = rng.random((4, 5, 10)), (2, 2, 3) if model == "nsntd" else 3
        rest = ref.draw(model, rng, x.shape, rank)
        units = np.eye(np.prod(shape)).reshape(-1, *shape)
        matrix = np.array([ref.tensor(model, {**rest, 2: factor(u)}).ravel() for u in units]).T
        del rest[2]
        settings = {"init": rest, "frozen": list(rest), "stop": "nash", "tol": 1e-9}
        fit = decompose(x, model, rank, structure={2: structure}, **settings)
        assert fit.loss == pytest.approx(nnls(matrix, x.ravel())[1] ** 2 / 2)


@pytest.mark.parametrize(
    ("model", "shape", "rank"), [("ntd", (4, 5000, 2), (2, None, None)), ("nsntf", (4,) * 6, 20)]
)
def test_no_identity_matrix_or_full_cp_core_is_ever_stored(rng, model, shape, rank):
    """Either would take at least 200 MB here."""
    x = rng.random(shape)
    decompose(x, model, rank, max_iter=1)
    tracemalloc.start()
    decompose(x, model, rank, max_iter=2).normalized().reconstruct()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10e6
