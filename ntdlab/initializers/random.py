"""Random starts, and making any start feasible and as large as the data."""

from math import prod

import numpy as np

from ..algebra.arrays import Blocks
from ..problem import Problem
from ..regularizers.constraints import is_cone


def uniform(problem: Problem, rng: np.random.Generator) -> Blocks:
    """Return blocks drawn uniformly from (0, 1], the paper's ``rand``. CP's weights stay out."""
    model = problem.model
    return {
        key: (1 - rng.random(shape[::-1])).astype(model.dtype, copy=False).T
        for key, shape in model.shapes.items()
        if not (key == "core" and model.has_weights)
    }


def skewed(problem: Problem, rng: np.random.Generator) -> Blocks:
    """Return uniform numbers to the fourth power.

    Uniform columns are nearly parallel, which is a saddle point; these are well apart. They are
    only squared for missing cells, where the start's peaks would last, and for the other losses,
    which its troughs would dominate.
    """
    power = 4 if problem.plain else 2
    return {key: b**power + 1e-6 for key, b in uniform(problem, rng).items()}


def settle(problem: Problem, drawn: Blocks, given: Blocks | None = None) -> Blocks:
    """Return the given blocks and, for the rest, the drawn ones, within their constraints.

    The drawn blocks that may take any scale share the factor that matches the data's mean.
    """
    model, given = problem.model, given or {}
    blocks = {**drawn, **given}
    if model.has_weights and "core" in problem.free:
        blocks.setdefault("core", np.ones(model.shapes["core"], model.dtype))
    scalable = []
    for key, terms in problem.free.items():
        if not is_cone(terms.constraint):
            blocks[key] = terms.constraint.enter(blocks[key])
        elif key not in given:
            scalable.append(key)
    if scalable and (total := model.total(blocks)) > 0:
        mean = problem.summary.mass / problem.summary.count
        factor = (mean * prod(model.shape) / total) ** (1 / len(scalable))
        blocks.update({key: blocks[key] * factor for key in scalable})
    return {key: blocks[key] for key in model.shapes if key in blocks}
