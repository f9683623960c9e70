"""Solving for one factor with all else fixed, where each row is a problem of its own."""

import numpy as np

from ..algebra.arrays import Array, Blocks, on_axis
from ..problem import Problem
from .updates.newton import Newton

MOST_STEPS = 200
"""Newton's method needs about ten; a loss whose curvature is only estimated may need a hundred."""
SETTLED = 1e-9
"""A row is left alone once a step changes its slice of the model by less than this share."""


def solve_rows(problem: Problem, blocks: Blocks, mode: int) -> Array:
    """Return this mode's block, with each row taken from ``blocks`` to its own minimum.

    Steps, line searches and stopping are all row by row, so no row depends on the others.
    """
    newton, network = Newton(problem, thorough=True), problem.model.network
    block, opening = blocks[mode], None
    moving = np.ones(problem.model.shape[mode], bool)
    for _ in range(MOST_STEPS):
        blocks = {**blocks, mode: block}
        denominator = problem.gradient(blocks, mode)[1]
        new = newton.searched(problem, blocks, mode)
        energy, change = (network.rows(a * denominator).sum(1) for a in (block, abs(new - block)))
        opening = energy if opening is None else opening
        block = np.where(on_axis(moving, network.mode_axis, block.ndim), new, block)
        moving &= (change > SETTLED * (energy + 1e-3 * opening)) | (energy == 0) & (
            network.rows(new).any(1)
        )
        if not moving.any():
            break
    return block
