"""Small bounded quadratic programs, solved exactly, one for each row of a block."""

import numpy as np

from ..algebra.arrays import Array
from .compiled import kernel

RIDGE = 1e-9
"""This share of each diagonal entry pulls towards the start, so that singular rows have one
answer."""


@kernel
def solve_rows(rows: Array, gradients: Array, grams: Array, lower: Array, upper: float) -> None:
    """Add to each row the step ``s`` of least ``g.s + s.G s / 2`` that keeps it within bounds.

    This is the primal active-set method (Lawson & Hanson, 1974), from the row as it is. ``grams``
    holds one matrix for each row, or one for all. Everything is float64.
    """
    width = rows.shape[1]
    factor, step = np.empty((width, width)), np.empty(width)
    free, is_free = np.empty(width, np.intp), np.empty(width, np.bool_)
    for i in range(len(rows)):
        row, gram, gradient = rows[i], grams[i % len(grams)], gradients[i].copy()
        for r in range(width):
            if not gram[r, r] > 0 and gradient[r] > 0:
                row[r] = lower[i, r]
            is_free[r] = gram[r, r] > 0 and lower[i, r] < row[r] < upper
        for _ in range(5 * width + 10):
            count = 0
            for r in range(width):
                if is_free[r]:
                    free[count] = r
                    count += 1
            _newton_step(gram, gradient, free[:count], factor, step)
            length, blocked, bound = 1.0, -1, 0.0
            for n in range(count):
                r = free[n]
                limit = lower[i, r] if step[n] < 0 else upper
                if abs(limit - row[r]) < length * abs(step[n]):
                    length, blocked, bound = (limit - row[r]) / step[n], r, limit
            for n in range(count):
                r, move = free[n], length * step[n]
                row[r] = min(max(row[r] + move, lower[i, r]), upper)
                gradient[r] += RIDGE * gram[r, r] * move
                for s in range(width):
                    gradient[s] += gram[r, s] * move
            if blocked >= 0:
                row[blocked], is_free[blocked] = bound, False
                continue
            freed, gain, energy = -1, 0.0, 0.0
            for r in range(width):
                energy += gram[r, r] * row[r] ** 2
                inward = row[r] < upper if gradient[r] < 0 else row[r] > lower[i, r]
                can_move = inward and not is_free[r] and gram[r, r] > 0
                if can_move and gradient[r] ** 2 > gain * gram[r, r]:
                    freed, gain = r, gradient[r] ** 2 / gram[r, r]
            if gain <= 1e-26 * energy:  # the square of rounding
                break
            is_free[freed] = True


@kernel
def _newton_step(gram: Array, gradient: Array, free: Array, factor: Array, step: Array) -> None:
    """Solve ``G[free, free] step = -gradient[free]`` by Cholesky's factorisation."""
    for a in range(len(free)):
        for b in range(a + 1):
            rest = gram[free[a], free[b]]
            for c in range(b):
                rest -= factor[a, c] * factor[b, c]
            if b < a:
                factor[a, b] = rest / factor[b, b]
            else:
                factor[a, a] = np.sqrt(max(rest, 0.0) + RIDGE * gram[free[a], free[a]])
        rest = -gradient[free[a]]
        for c in range(a):
            rest -= factor[a, c] * step[c]
        step[a] = rest / factor[a, a]
    for a in range(len(free) - 1, -1, -1):
        for c in range(a + 1, len(free)):
            step[a] -= factor[c, a] * step[c]
        step[a] /= factor[a, a]
