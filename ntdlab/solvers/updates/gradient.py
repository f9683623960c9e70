"""Projected gradient steps on one block: the block coordinate descent of Xu & Yin (2013)."""

from math import sqrt

import numpy as np

from ...algebra.arrays import Array, Blocks, Key, inner
from ...problem import Problem, Quadratic
from ...regularizers.constraints import Constraint, Simplex


def gradient_step(problem: Problem, blocks: Blocks, key: Key) -> Array:
    """Return ``project(B - gradient / L)``, with L the block's Lipschitz constant."""
    quadratic = problem.quadratic(blocks, key)
    return _step(quadratic, problem.free[key].constraint, blocks[key], quadratic.lipschitz())


class MomentumStep:
    """`gradient_step` from ``B + weight (B - previous B)``, with Xu and Yin's weight.

    The weight is Nesterov's, capped at ``sqrt(previous L / L)``. A step that would raise the loss
    is taken again without momentum.
    """

    def __init__(self) -> None:
        self._previous: dict[Key, tuple[Array, float, float]] = {}

    def __call__(self, problem: Problem, blocks: Blocks, key: Key) -> Array:
        quadratic, constraint = problem.quadratic(blocks, key), problem.free[key].constraint
        block, lipschitz = blocks[key], quadratic.lipschitz()
        previous, previous_lipschitz, t = self._previous.get(key, (block, lipschitz, 1.0))
        self._previous[key] = block, lipschitz, (next_t := _nesterov(t))
        if lipschitz <= 0:
            return block
        weight = min((t - 1) / next_t, 0.9999 * sqrt(max(previous_lipschitz, 0) / lipschitz))
        updated = _step(quadratic, constraint, block + weight * (block - previous), lipschitz)
        if quadratic.change(block, updated) > 0:
            return _step(quadratic, constraint, block, lipschitz)
        return updated


def accelerated_descent(
    quadratic: Quadratic, constraint: Constraint, block: Array, steps: int, settle: float
) -> Array:
    """Run Nesterov's projected gradient until a move is below ``settle`` times the first."""
    lipschitz, t = _lipschitz_within(quadratic, constraint, block), 1.0
    first = _step(quadratic, constraint, block, lipschitz)
    enough = settle**2 * inner(first - block, first - block)
    point = ahead = first
    for _ in range(steps - 1):
        previous, point = point, _step(quadratic, constraint, ahead, lipschitz)
        move, stride = point - previous, point - ahead
        if inner(stride, stride) <= enough:
            break
        t = t if inner(stride, move) > 0 else 1.0  # restart once the momentum points uphill
        ahead = point + (t - 1) / (t := _nesterov(t)) * move
    return point if quadratic.change(first, point) <= 0 else first


def _lipschitz_within(quadratic: Quadratic, constraint: Constraint, block: Array) -> float:
    """Moves on a simplex sum to zero, which rules out a nonnegative Gram's steepest direction."""
    lipschitz = quadratic.lipschitz()
    if not (isinstance(constraint, Simplex) and block.ndim == 2 and constraint.axis in (1, -1)):
        return lipschitz
    centred = quadratic.gram.through(np.eye(block.shape[1]) - 1 / block.shape[1], 1)
    return max(centred.norm() + quadratic.l2, 1e-4 * lipschitz)  # or rounding would steer


def _step(quadratic: Quadratic, constraint: Constraint, block: Array, lipschitz: float) -> Array:
    if lipschitz <= 0:
        return block
    return constraint.project(block - quadratic.gradient(block) / lipschitz)


def _nesterov(t: float) -> float:
    return (1 + sqrt(1 + 4 * t * t)) / 2
