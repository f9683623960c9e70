"""Random starts."""

import numpy as np

from ..algebra.arrays import Blocks
from ..problem import Problem


def uniform(problem: Problem, rng: np.random.Generator) -> Blocks:
    """Return blocks drawn uniformly from (0, 1], which is Kim & Choi's ``rand``."""
    return {
        key: (1 - rng.random(shape[::-1])).astype(problem.model.dtype, copy=False).T
        for key, shape in problem.shapes.items()
    }


def skewed(problem: Problem, rng: np.random.Generator) -> Blocks:
    """Return uniform numbers to the fourth power.

    Uniform columns are nearly parallel, which is a saddle point; these are well apart. They are
    only squared for missing cells, where the start's peaks would last, and for the other losses,
    which its troughs would dominate.
    """
    power = 4 if problem.is_frobenius else 2
    return {key: block**power + 1e-6 for key, block in uniform(problem, rng).items()}
