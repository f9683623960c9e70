"""When to stop: when the loss has levelled off, or near a Nash point."""

from collections.abc import Callable
from math import sqrt

import numpy as np

from ..algebra.arrays import Blocks, inner
from ..problem import Problem
from .sweeps import Iterate

Converged = Callable[[Iterate], bool]
MATURE = 100


class Levelled:
    """True once the last third of the run has lowered the loss by less than ``tol`` of it.

    A window that grows with the run sees slow progress that no single iteration shows. A plateau
    differs from the end in that progress on it speeds up, so the gain must be slowing as well.
    The window of a short run says little, so there the bar is lower by ``(iterations / 100)^2``,
    unless the start has already ``settled`` on compressed data.
    """

    def __init__(self, problem: Problem, tol: float, slow: bool, settled: bool = False) -> None:
        self.tol, self.settled = tol, settled
        self.shortest = 100 if slow else 6 if settled else 10
        self.losses: list[float] = []
        self.eps = float(np.finfo(problem.storage.dtype.name).eps)
        # Sparse data has no direct residual, and its error is known only to the root of that.
        self.exact = 4 * sqrt(self.eps) if problem.storage.background else self.eps**0.75

    def __call__(self, best: Iterate) -> bool:
        losses, (loss, error) = self.losses, best.score
        losses.append(loss)
        half = max(self.shortest, len(losses) // 3) // 2
        if error <= self.exact:
            return True
        if len(losses) <= 2 * half:
            return False
        earlier, later = losses[-1 - 2 * half] - losses[-1 - half], losses[-1 - half] - loss
        slowing = later <= earlier + 1e-3 * self.tol * loss
        tol = self.tol * (1 if self.settled else min(1.0, len(losses) / MATURE) ** 2)
        return slowing and earlier + later <= tol * loss


def nash_distance(problem: Problem, blocks: Blocks) -> float:
    """Return how far a projected gradient step would move a block, relative to it, at most.

    That is ``||B - project(B - t gradient)|| / ||B||``, which is zero for every block exactly when
    ``-gradient`` lies in the normal cone: the slides' Nash point. The step ``t`` is one over the
    curvature along B, which is about ``1 / L`` and frees the result from the data's units.
    """
    distance = 0.0
    for key, terms in problem.free.items():
        block, (numerator, denominator) = blocks[key], problem.gradient(blocks, key)
        size, curvature = inner(block, block), inner(block, denominator)
        if curvature > 0 and size > 0:
            move = block - terms.constraint.project(
                block - size / curvature * (denominator - numerator)
            )
            distance = max(distance, sqrt(inner(move, move) / size))
        elif (numerator > denominator).any():
            distance = max(distance, 1.0)
    return distance
