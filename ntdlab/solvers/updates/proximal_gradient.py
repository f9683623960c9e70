"""Proximal gradient steps on one block's quadratic."""

from math import sqrt

import numpy as np

from ...algebra.arrays import Array, Blocks, Key, other_axes
from ...algebra.kronecker import Kronecker, RowGrams, diagonal_bound
from ...problem import Problem, Quadratic
from ...regularizers import Terms
from ..extrapolation import nesterov


def gradient_step(problem: Problem, blocks: Blocks, key: Key) -> Array:
    """Return ``prox(B - gradient / L)``, with L the block's Lipschitz constant."""
    quadratic = problem.quadratic(blocks, key)
    return _step(quadratic, problem.free[key], blocks[key], quadratic.lipschitz())


class MomentumStep:
    """`gradient_step` from ``B + weight (B - previous B)`` (Xu & Yin, 2013).

    The weight is Nesterov's, capped at ``0.9999 sqrt(previous L / L)``. A step that would raise the
    loss is taken again without momentum.
    """

    def __init__(self) -> None:
        self._previous: dict[Key, tuple[Array, float, float]] = {}

    def __call__(self, problem: Problem, blocks: Blocks, key: Key) -> Array:
        quadratic, terms = problem.quadratic(blocks, key), problem.free[key]
        block, lipschitz = blocks[key], quadratic.lipschitz()
        previous, previous_lipschitz, t = self._previous.get(key, (block, lipschitz, 1.0))
        weight, t = nesterov(t)
        self._previous[key] = block, lipschitz, t
        if lipschitz <= 0:
            return block
        weight = min(weight, 0.9999 * sqrt(max(previous_lipschitz, 0) / lipschitz))
        updated = _step(quadratic, terms, block + weight * (block - previous), lipschitz)
        penalty = terms.proximal_penalty
        if quadratic.change(block, updated) + penalty(updated) - penalty(block) > 0:
            return _step(quadratic, terms, block, lipschitz)
        return updated


def accelerated_descent(
    quadratic: Quadratic,
    terms: Terms,
    block: Array,
    steps: int,
    settle: float,
    row_axis: int | None = None,
) -> Array:
    """Run FISTA (Beck & Teboulle, 2009) until a move is below ``settle`` times the first.

    Momentum restarts when it points uphill (O'Donoghue & Candes, 2015). With a ``row_axis``, each
    slice along it is a separate problem, and restarts and stops by itself.
    """
    axes = None if row_axis is None else other_axes(block.ndim, row_axis)
    metric = _metric(quadratic, terms, block)

    def dot(a: Array, b: Array) -> Array:
        return (a * b).sum(axes, keepdims=True)

    point = ahead = first = _step(quadratic, terms, block, metric)
    opening = dot(metric * (first - block), first - block)
    t, moving = np.ones_like(opening), opening > 0
    for _ in range(steps - 1):
        previous, point = point, np.where(moving, _step(quadratic, terms, ahead, metric), point)
        move, stride = point - previous, point - ahead
        moving &= dot(pull := metric * stride, stride) > settle**2 * opening
        if not moving.any():
            break
        weight, t = nesterov(np.where(dot(pull, move) > 0, t, 1))
        ahead = point + weight * move
    change = dot(quadratic.gradient((first + point) / 2), point - first)
    if terms.proximal_penalties:
        change = change.sum() + terms.proximal_penalty(point) - terms.proximal_penalty(first)
    return np.where(change <= 0, point, first)


def _metric(quadratic: Quadratic, terms: Terms, block: Array) -> Array | float:
    """Return a metric that lies above the Hessian for all the moves that the constraint allows."""
    gram = quadratic.gram
    if block.ndim == 2 and terms.traits(block.shape).fixed_sum_axis == 1:
        # Moves that keep each row's sum rule out a nonnegative Gram matrix's steepest direction.
        centring = np.eye(block.shape[1], dtype=block.dtype) - 1 / block.shape[1]
        rounding = 1e-4  # or that would steer
        if isinstance(gram, Kronecker):
            return max(gram.through(centring, 1).norm(), rounding * gram.norm()) + quadratic.l2
        if isinstance(gram, RowGrams) and not terms.proximal_penalties:
            tops = np.linalg.eigvalsh(gram.through(centring, 1).matrices)[:, -1:]
            tops = np.maximum(tops, rounding * gram.diagonal(block).sum(1, keepdims=True))
            return np.where(tops > 0, tops, 1) + quadratic.l2
    if isinstance(gram, Kronecker) and not terms.bounds:
        return quadratic.lipschitz()
    return terms.usable_metric(diagonal_bound(gram, block) + quadratic.l2)


def _step(quadratic: Quadratic, terms: Terms, block: Array, metric: Array | float) -> Array:
    if np.ndim(metric) == 0 and metric <= 0:
        return block
    return terms.prox(block - quadratic.gradient(block) / metric, metric)
