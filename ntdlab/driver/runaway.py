"""Fits that are absurd in their missing cells, and the ridge that prevents it.

A slice with few observed cells, or a surplus component, can match the data with values of any size
where nothing is observed. The loss cannot see that, so it is checked for afterwards.
"""

from dataclasses import replace
from math import prod

import numpy as np

from ..algebra.arrays import Blocks, Key, inner
from ..initializers import settle, skewed
from ..problem import Problem, Terms
from ..regularizers.constraints import is_cone

ABSURD = 1.5
"""How many times the data's root mean square the model's may be, or its peak a slice's."""
STRENGTHS = (1, 10, 100)
"""The multiples of the ridge to try in turn."""


def has_run_away(problem: Problem, blocks: Blocks) -> bool:
    """Whether the model is far larger than the data, overall or in one slice. It makes no pass."""
    model, summary = problem.model, problem.summary
    parts = problem.parts(blocks)
    for mode in filter(model.has_rows, problem.free):
        by_slice = model.network.squares_by_slice(parts, int(mode))
        by_slice *= len(by_slice) / prod(model.shape) / ABSURD**2
        if by_slice.max() > summary.peak**2 or by_slice.mean() > summary.squares / summary.weight:
            return True
    return False


def with_ridge(problem: Problem, loss: float) -> dict[Key, Terms]:
    """Return the free blocks' terms with the l2 penalty of a Gaussian prior on their entries.

    That is the noise's variance, estimated from ``loss``, over the entries' mean square in a random
    model of the data's size. Slices with many observed cells hardly feel it.
    """
    count = problem.summary.count
    variance = 2 * loss / max(count - problem.model.n_parameters, count / 10)
    typical, free = settle(problem, skewed(problem, np.random.default_rng(0))), dict(problem.free)
    for key, terms in free.items():
        if is_cone(terms.constraint):
            ridge = variance * typical[key].size / inner(typical[key], typical[key])
            free[key] = replace(terms, l2=ridge)
    return free
