"""How far each component can turn while the loss stays equal. The estimate is our own.

Taking ``t`` times column s from column r of one block, and adding ``t`` times column r to column s
of its partner, changes nothing until entries turn negative. The greatest ``t`` for each pair is
that at which setting those to zero would cost a given budget. Other mixings may go further, so the
angles are lower bounds.
"""

import numpy as np

from ..algebra.arrays import Array, Blocks, as_rows, inner
from ..algebra.memo import Memo
from .freedom import Freedom

MOST_ROWS = 3000
"""Longer blocks are thinned evenly to this many rows, which keeps a fit's summary quick."""
NEWTON_STEPS = 15


def turning_angles(bond: Freedom, blocks: Blocks, share: float) -> tuple[Array, Array]:
    """Return each component's angle in degrees, for both blocks of the bond.

    The budget is this ``share`` of the model's sum of squares.
    """
    blocks = {key: block.astype(float) / (float(block.max()) or 1) for key, block in blocks.items()}
    sides = [_weighted_columns(bond, blocks, side) for side in (0, 1)]
    rank = sides[0][0].shape[1]
    angles = np.zeros((2, rank))
    for side in (0, 1):
        (columns, curvatures, energy), (partner, *rest) = sides[side], sides[1 - side]
        budget = share * energy / (rank - 1)
        steps = _longest_steps(columns, curvatures, budget)
        if bond.model.theta:  # the partner is unsmoothed again, and may turn negative too
            middle = bond.middle(blocks) if side == 0 else bond.middle(blocks).T
            steps = _shortened(steps, partner, rest[0], middle, budget)
            moved = (partner @ middle.T) @ (np.eye(rank) + steps) @ np.linalg.inv(middle.T)
        else:
            moved = partner + partner @ (steps * _ratios(bond, blocks))
        angles[1 - side] = np.maximum(angles[1 - side], _degrees(partner, moved))
        for r in range(rank):
            turned = np.maximum(columns[:, [r]] - columns * steps[r], 0)
            angles[side, r] = max(angles[side, r], _degrees(columns[:, [r]], turned).max())
    return angles[0], angles[1]


def _ratios(bond: Freedom, blocks: Blocks) -> Array:
    """Return what weights between the two blocks make of a step from column r to column s."""
    weights = bond.middle(blocks).diagonal()
    return weights[:, None] / weights


def _weighted_columns(bond: Freedom, blocks: Blocks, side: int) -> tuple[Array, Array, float]:
    """Return a block's columns, the squared error's curvature in each entry, and the energy."""
    model, (key, axis) = bond.model, bond.ends[side]
    name = model.owner[key]
    gram = model.parts[name].gram(
        blocks, key, model.network.gram(model.assemble(blocks), name, Memo())
    )
    columns, curvatures = bond.columns(blocks, side), as_rows(gram.diagonal(blocks[key]), axis).T
    stride = -(-len(columns) // MOST_ROWS)
    return columns[::stride], stride * curvatures[::stride], inner(blocks[key], gram(blocks[key]))


def _longest_steps(columns: Array, curvatures: Array, budget: float) -> Array:
    """Return the ``t[r, s]`` at which ``sum c (t x_s - x_r)_+^2`` reaches the budget."""
    sums = columns.sum(axis=0)
    steps = np.divide(sums[:, None], sums, out=np.zeros((len(sums),) * 2), where=sums > 0)
    for r, (own, weights) in enumerate(zip(columns.T, curvatures.T, strict=True)):
        for _ in range(NEWTON_STEPS):  # on the cost's root, which is convex, from above
            below = np.maximum(columns * steps[r] - own[:, None], 0)
            cost, slope = weights @ below**2, weights @ (below * columns)
            if not (over := (cost > 1.1 * budget) & (slope > 0)).any():
                break
            steps[r, over] -= ((cost - np.sqrt(cost * budget)) / np.where(over, slope, 1))[over]
    return steps * (1 - np.eye(len(sums)))


def _shortened(
    steps: Array, partner: Array, curvatures: Array, middle: Array, budget: float
) -> Array:
    """Halve the steps to each column of a smoothed partner until that is within the budget too."""
    smoothed, inverse, steps = partner @ middle.T, np.linalg.inv(middle.T), steps.copy()
    for s in range(len(steps)):
        for _ in range(30):
            below = np.minimum(partner + np.outer(smoothed @ steps[:, s], inverse[s]), 0)
            if np.vdot(curvatures * below, below) <= budget:
                break
            steps[:, s] /= 2
    return steps


def _degrees(old: Array, new: Array) -> Array:
    norms = np.linalg.norm(old, axis=0) * np.linalg.norm(new, axis=0)
    cosines = np.divide((old * new).sum(axis=0), norms, out=np.ones_like(norms), where=norms > 0)
    return np.degrees(np.arccos(cosines.clip(-1, 1)))
