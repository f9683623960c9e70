"""How far a point is from one that no block can improve: the Karush-Kuhn-Tucker conditions."""

from math import sqrt
from typing import Any

import numpy as np

from ..algebra.arrays import Array, Blocks, Key, inner, other_axes
from ..algebra.kronecker import Scaled, diagonal_bound
from ..problem import Problem
from ..problem.curvature import Curvature

ROUNDING = 16
"""A gain under this many epsilons of a slice's energy is one that no computed loss could show."""


def remaining_gain(problem: Problem, best: Blocks, loss: float, enough: float = 0.0) -> float:
    """Return the greatest share of its loss that one slice, or one block, could still shed.

    The gain of a proximal gradient step ``d`` in a diagonal metric ``h`` is at least
    ``sum h d^2 / 2``, and zero only at a stationary point. Each slice's gain is set against its own
    loss plus its energy's share of the whole ``loss``, so a small slice counts as much as a large
    one. This measure is our own. It may be overstated where it is under ``enough`` anyway.
    """
    curvature, worst = Curvature(problem), 0.0
    for key in problem.free:
        gram = curvature(best, key, problem.gradient(best, key)[1])
        share = _gain_in_block(problem, best, key, gram, loss, enough)
        if share > enough and isinstance(gram, Scaled) and problem.affords_row_grams(key, False):
            share = _gain_in_block(problem, best, key, problem.row_grams(best, key), loss, enough)
        worst = max(worst, share)
    return worst


def _gain_in_block(
    problem: Problem, blocks: Blocks, key: Key, gram: Any, loss: float, enough: float
) -> float:
    block, terms = blocks[key], problem.free[key]
    numerator, denominator = problem.gradient(blocks, key)
    metric = terms.usable_metric(diagonal_bound(gram, block) + terms.l2)
    move = terms.prox(block - (denominator - numerator) / metric, metric) - block
    gains, energies = metric * move * move.astype(float) / 2, block * denominator.astype(float)
    total, noise = float(energies.sum()), ROUNDING * problem.eps
    worst = _share(gains.sum() - noise * total, loss)
    for mode in range(len(problem.model.shape)):
        if (end := problem.model.slice_axis(mode)) and end[0] == key:
            gain, energy = (a.sum(other_axes(a.ndim, end[1])) for a in (gains, energies))
            gain, typical = gain - noise * energy, energy * (loss / (total or 1))
            if (share := _share(gain, typical)) > enough:
                share = _share(gain, typical + problem.slice_losses(blocks, mode).clip(0))
            worst = max(worst, share)
    return worst


def _share(gains: Array, losses: Array) -> float:
    """Return the greatest ratio, at most 1."""
    gains = np.maximum(gains, 0)
    return float(np.max(gains / np.maximum(np.maximum(gains, losses), np.finfo(float).tiny)))


def nash_distance(problem: Problem, blocks: Blocks) -> float:
    """Return how far a proximal gradient step would move a block, relative to it, at most.

    That is ``||B - prox(B - t gradient)|| / ||B||``, which is zero for every block exactly at what
    Richardson's slides call a Nash point. The step ``t`` is one over the curvature along B, which
    is about ``1 / L`` and frees the result from the data's units.
    """
    distance = 0.0
    for key, terms in problem.free.items():
        block, (numerator, denominator) = blocks[key], problem.gradient(blocks, key)
        size, curvature = inner(block, block), inner(block, denominator)
        if curvature > 0 and size > 0:
            step = size / curvature
            move = block - terms.prox(block - step * (denominator - numerator), 1 / step)
            distance = max(distance, sqrt(inner(move, move) / size))
        elif (numerator > denominator).any():
            distance = max(distance, 1.0)
    return distance
