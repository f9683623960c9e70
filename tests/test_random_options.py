"""Random combinations of options, with everything that a fit claims recomputed independently."""

import numpy as np
import pytest
import reference as ref
import sparse
from scipy.optimize import minimize

from ntdlab import Box, Simplex, UnitNorm, decompose, load

pytestmark = [
    pytest.mark.filterwarnings("error::RuntimeWarning"),
    pytest.mark.filterwarnings("ignore::ntdlab.ConvergenceWarning"),
]
SETS = {
    "box": (Box(0.05, 3), lambda b: 0.05 - 1e-6 <= b.min() <= b.max() <= 3),
    "rows": (Simplex(-1), lambda b: np.allclose(b.sum(-1), 1, atol=1e-5)),
    "whole": (UnitNorm(None), lambda b: np.isclose((b * b).sum(), 1, atol=1e-5)),
}


def draw_case(rng):
    def pick(*choices):
        return choices[rng.integers(len(choices))]

    model, loss = pick(*ref.EIGHT), pick("ls", "ls", "kl", "is", 1.5)
    x, rank = ref.noisy(model, rng)
    x *= pick(1, 1, 1e-9, 1e5)
    solvers = ref.SOLVERS if loss == "ls" else ["mu", "pgd"]
    options = {"loss": loss, "solver": pick("auto", pick(*solvers)), "max_iter": pick(3, 25)}
    options |= {"init": pick("auto", "auto", "random", "kim_choi"), "restarts": pick(1, 1, 2)}
    weights = np.ones(x.shape)
    if gaps := pick(None, "gaps", "weights"):
        weights = (
            1.0
            * (rng.random(x.shape) < 0.85)
            * (rng.uniform(1, 3, x.shape) if gaps == "weights" else 1)
        )
        options |= {"mask": weights, "prior": pick("auto", None)}
    sets = {key: SETS[pick(*SETS)] for key in (0, 1) if rng.random() < 0.3}
    options["constraints"] = {key: constraint for key, (constraint, _) in sets.items()}
    size = 0.01 * x.mean() ** ref.beta_of(loss)
    if name := pick(None, None, "l1", "l2"):
        options[name] = {1: size / x.mean() ** (1 + (name == "l2")) if 1 not in sets else size}
    store = pick(
        np.asarray, np.asfortranarray, np.float32, sparse.COO if loss in ("ls", "kl") else np.array
    )
    return model, rank, x, store, weights, sets, options


@pytest.mark.parametrize("seed", range(80))
def test_a_fit_is_what_it_says(seed, tmp_path):
    model, rank, x, store, weights, sets, options = draw_case(np.random.default_rng([11, seed]))
    fit, loss = decompose(store(x), model, rank, seed=seed, **options), options["loss"]
    blocks = {key: block.astype(float) for key, block in fit.blocks().items()}
    tensor = ref.tensor(model, blocks)
    penalty = sum(s * blocks[k].sum() for k, s in options.get("l1", {}).items())
    penalty += sum(s * (blocks[k] ** 2).sum() / 2 for k, s in options.get("l2", {}).items())
    seen = weights > 0
    total = ref.divergence(x[seen], tensor[seen] + 1e-300, loss, weights[seen]) + penalty
    assert fit.loss == pytest.approx(total, rel=1e-3, abs=0)
    assert fit.relative_error == pytest.approx(ref.relative_error(x[seen], tensor[seen]), rel=1e-3)
    assert all(block.min() >= 0 for block in blocks.values())
    assert all(holds(blocks[key]) for key, (_, holds) in sets.items())
    assert sum(stage.iterations for stage in fit.plan) == len(fit.history)

    fit.save(tmp_path / "fit.npz")
    loaded = load(tmp_path / "fit.npz")
    assert (str(loaded), loaded.plan, loaded.added) == (str(fit), fit.plan, fit.added)
    np.testing.assert_equal(loaded.blocks(), fit.blocks())
    rounding = 100 * np.finfo(fit.model.dtype).eps  # the blocks may lie otherwise in memory
    np.testing.assert_allclose(loaded.reconstruct(), fit.reconstruct(), rtol=rounding)

    mode = x.ndim - 1
    if model != "tt" and mode not in sets and not fit.prior and not (mode == 1 and penalty):
        new = x.take([0], mode)
        row = loaded.transform(new, mode).astype(float)
        design = ref.design(model, {**blocks, mode: row}, mode) * row.max()

        def objective(b):
            return ref.divergence(new.ravel() / x.mean(), design @ b / x.mean() + 1e-12, loss)

        start = row.ravel() / row.max()
        best = minimize(objective, start, bounds=[(0, None)] * row.size)
        assert objective(start) <= 1.001 * best.fun + 1e-9
