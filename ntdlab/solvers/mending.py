"""Repairs between iterations that leave the model as it is: dead components and drifting scales."""

from collections.abc import Callable, Iterator
from itertools import count

import numpy as np

from ..algebra.arrays import Blocks, along, other_axes
from ..models.network import Bond
from ..problem import Problem
from ..regularizers.constraints import is_cone
from .sweeps import Iterate

PERIOD = 16
"""Blocks are looked over after iterations 1, 2, 4, ... and then this often."""
LAST_REVIVAL = 64
"""A component that is still dead after this many iterations is one that the data does not need."""
DEAD = 1e-9
"""A component is dead below this share of the largest one."""
DRIFT = 2.0**12
"""A component is rebalanced once one block's slice of it is this far from that block's others."""


def mended(
    problem: Problem, blocks: Blocks, iterates: Callable[[Blocks], Iterator[Iterate]]
) -> Iterator[Iterate]:
    """Yield ``iterates(blocks)``, starting them afresh after each repair.

    Exact block updates can zero a component in two blocks, and then neither has a gradient that
    would bring it back.
    """
    bonds = [] if problem.model.theta else _movable_bonds(problem, blocks)
    rng, steps = np.random.default_rng(0), iterates(blocks)
    for done in count(1):
        yield (step := next(steps))
        if done % PERIOD == 0 or done & (done - 1) == 0:
            blocks = step.blocks
            for bond in bonds:
                blocks = _mend(blocks, bond, rng if done <= LAST_REVIVAL else None)
            steps = steps if blocks is step.blocks else iterates(blocks)


def _movable_bonds(problem: Problem, blocks: Blocks) -> list[Bond]:
    """Return the bonds whose scale is arbitrary, less CP's weights if those are fixed."""
    free = {k for k, t in problem.free.items() if is_cone(t.constraint) and not (t.l1 or t.l2)}
    fixed = "core" if problem.model.has_weights and "core" not in problem.free else None
    bonds = [tuple(end for end in bond if end[0] != fixed) for bond in problem.model.bonds(blocks)]
    return [bond for bond in bonds if all(key in free for key, _ in bond)]


def _mend(blocks: Blocks, bond: Bond, rng: np.random.Generator | None) -> Blocks:
    """Return ``blocks`` itself if the components along ``bond`` are healthy."""
    sums = [blocks[key].sum(other_axes(blocks[key].ndim, axis)) for key, axis in bond]
    typical = [float(own.sum()) / len(own) or 1.0 for own in sums]
    shares = np.array(sums, float) / np.array(typical)[:, None]
    if shares.min() * DRIFT > 1:
        return blocks
    sizes = shares.prod(axis=0)
    dead = sizes <= DEAD * sizes.max()
    evened = np.where(dead, 1, sizes) ** (1 / len(bond)) / np.where(dead, 1, shares)
    revived = np.flatnonzero(dead) if rng else ()
    if not len(revived) and evened.max() ** 2 < DRIFT > evened.min() ** -2:
        return blocks
    blocks = dict(blocks)
    for (key, axis), factors, total in zip(bond, evened, typical, strict=True):
        shape = [-1 if n == axis else 1 for n in range(blocks[key].ndim)]
        blocks[key] = block = blocks[key] * factors.astype(blocks[key].dtype).reshape(shape)
        if rng and len(revived):
            # The last block's slice stays zero, and its next update decides whether to use them.
            level = total * block.shape[axis] / block.size * (key != bond[-1][0])
            where = along(axis, revived)
            block[where] = level * rng.exponential(size=block[where].shape)
    return blocks
