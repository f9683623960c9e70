"""Coordinate descent on the rows of a factor, for listed cells under least squares or KL.

Each slice of the data has its own small problem, with its own curvature. Multiplicative updates
stall on sparse counts because an entry near zero grows back only slowly; these steps do not. For KL
they are Hsieh & Dhillon's (2011) one-dimensional Newton steps, shortened so that they descend.
"""

from typing import Any

import numpy as np

from ...algebra.arrays import Array, Blocks, Key
from ...problem import Problem
from ...storage.entries import SliceGroup

SWEEPS = 3
"""Gathering a row's design costs about as much as this many sweeps over it."""
_NO_WEIGHTS = np.empty(0)


def suits_listed_rows(problem: Problem, key: Key) -> bool:
    """Whether `listed_rows` can update this block."""
    loss = problem.loss
    loss_suits = loss.is_poisson or (loss.is_squared_error and not problem.storage.background)
    bounded = problem.free[key].bounds is not None
    return problem.is_sparse and loss_suits and bounded and problem.model.has_rows(key)


def listed_rows(problem: Problem, blocks: Blocks, key: Key) -> Array:
    """Return the factor after a few sweeps of one-dimensional steps on each of its rows."""
    from ...kernels.listed_rows import descend_listed_rows

    model, terms, background = problem.model, problem.free[key], problem.storage.background
    assert isinstance(key, int) and terms.bounds
    rows = np.array(model.network.rows(blocks[key]))
    slope = np.full(rows.shape[1], terms.l1)
    if background:
        totals = model.totals(blocks, problem.parts(blocks), key)
        slope += background * np.take(totals, 0, model.network.mode_axis).ravel()
    settings = slope, terms.l2, *terms.bounds, problem.loss.is_poisson, problem.floor, SWEEPS

    def solve(group: SliceGroup, design: Any) -> None:
        weights = _NO_WEIGHTS if group.weights is None else group.weights
        cells = group.starts, design, group.values, weights, background
        descend_listed_rows(rows[group.rows], *cells, *settings)

    problem.each_group(blocks, key, solve)
    return model.network.from_rows(rows, blocks[key])
