"""Changes between sweeps that keep the model's tensor: to scales, and to dead components."""

from collections.abc import Callable, Iterator
from itertools import count

import numpy as np

from ..algebra.arrays import Blocks, along, other_axes
from ..models.network import Bond
from ..models.scaling import scaled_along
from ..problem import Problem
from .sweeps import Iterate

EARLY_LOOKS, PERIOD = (1, 2, 4, 8), 16
"""Blocks are looked over after these sweeps, when most components die, and then this often."""
LAST_REVIVAL = 64
"""A component that is still dead after this many sweeps is one that the data does not need."""
DEAD = 1e-9
"""A component may be dead below this share of the largest one; the loss has the last word."""
DRIFT = 2.0**12
"""Scales are evened once they are this far apart, well before their squares leave float32."""


def rebalanced(
    problem: Problem, blocks: Blocks, sweeps: Callable[[Blocks], Iterator[Iterate]], revive: bool
) -> Iterator[Iterate]:
    """Yield ``sweeps(blocks)``, starting them afresh after each change that keeps the loss.

    Exact updates can zero a component in two blocks, and then neither has a gradient that would
    bring it back. To ``revive`` one, it gets random entries in all its blocks but the last.
    """
    bonds, rng, steps = _movable_bonds(problem), np.random.default_rng(0), sweeps(blocks)
    for done in count(1):
        yield (step := next(steps))
        if not revive or done in EARLY_LOOKS or done % PERIOD == 0:
            blocks = step.blocks
            for bond in bonds if np.isfinite(step.score.loss) else ():
                blocks = _rebalance(blocks, bond, rng if revive and done <= LAST_REVIVAL else None)
            allowed = step.score.loss + problem.eps**0.5 * abs(step.score.loss)
            if blocks is not step.blocks and problem.score(blocks).loss <= allowed + _noise(
                problem
            ):
                steps = sweeps(blocks)


def _noise(problem: Problem) -> float:
    """Return the rounding of a least-squares score that comes from the Gram matrices."""
    return 16 * problem.eps * problem.summary.squares * problem.loss.is_squared_error


def _movable_bonds(problem: Problem) -> list[Bond]:
    """Return the ends of each bond that can trade scale at no cost, where there are several."""
    free = {key for key, terms in problem.free.items() if terms.is_default}
    bonds = [tuple(end for end in bond if end[0] in free) for bond in problem.model.scalable_bonds]
    return [bond for bond in bonds if len(bond) > 1]


def _rebalance(blocks: Blocks, bond: Bond, rng: np.random.Generator | None) -> Blocks:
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
    if not len(revived) and max(evened.max(), 1 / evened.min()) ** 2 < DRIFT:
        return blocks
    blocks = dict(blocks)
    for (key, axis), factors, total in zip(bond, evened, typical, strict=True):
        blocks[key] = block = scaled_along(blocks[key], factors, axis)
        if rng and len(revived):
            level = total * block.shape[axis] / block.size * (key != bond[-1][0])
            where = along(axis, revived)
            block[where] = level * rng.exponential(size=block[where].shape)
    return blocks
