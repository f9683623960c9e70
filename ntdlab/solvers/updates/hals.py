"""Hierarchical alternating least squares (HALS): exact coordinate descent on a block's quadratic.

Each entry in turn takes ``b <- clip(b - gradient / curvature)`` (Cichocki & Phan, 2009), and the
sweep is repeated while that is cheap beside posing the problem (Gillis & Glineur, 2012).
"""

from dataclasses import dataclass
from functools import reduce
from itertools import combinations
from math import inf, prod
from typing import Any

import numpy as np

from ...algebra.arrays import Array, Blocks, Key, as_rows, from_rows
from ...algebra.kronecker import RowGrams, Scaled
from ...algebra.products import from_front, to_front, unfold
from ...algebra.threads import in_shares, slices
from ...problem import Problem, Quadratic
from ...regularizers import Terms
from .proximal_gradient import accelerated_descent

PARALLEL_WORK = 1 << 21
"""With fewer multiplications in a sweep, waking a thread costs more than it saves."""
GROWTH = 1e3
"""The default solver takes no entry past this many times its block's largest. One whose partners in
the other blocks are mere rounding would grow to make up for them, and in the end overflow."""
PROXIMAL_STEPS = 20
"""A constraint that couples the entries gets this many steps, which cost about a small pass."""


@dataclass(frozen=True)
class CoordinateDescent:
    """Sweep over a block's entries until a sweep's move is below ``settle`` times the first's.

    A constraint that couples the entries gets accelerated proximal gradient steps instead.
    """

    sweeps: int
    settle: float = 0.0
    growth: float = inf

    @classmethod
    def balanced(cls, problem: Problem, key: Key) -> "CoordinateDescent":
        """Spend on a block about what posing its problem costs; tuned on the faces and Pines."""
        affordable = (6e6 + problem.pass_work / 8) / problem.descent_work(key)
        least = 3 if len(problem.model.shapes[key]) > 2 else 5
        return cls(round(min(max(affordable, least), 40)), 0.05 if affordable > 5 else 0.1, GROWTH)

    @classmethod
    def exhaustive(cls, problem: Problem, key: Key) -> "CoordinateDescent":
        """Solve a block fully, or for some tenths of a second.

        Growth stops only where all the rest of the block would be lost in one entry's rounding.
        """
        sweeps = min(max(round(2e8 / problem.descent_work(key)), 500), 20_000)
        return cls(sweeps, 1e-6, 1 / problem.eps)

    def __call__(self, problem: Problem, blocks: Blocks, key: Key) -> Array:
        return self.solve(problem.quadratic(blocks, key), problem.free[key], blocks[key])

    def solve(self, quadratic: Quadratic, terms: Terms, block: Array) -> Array:
        """Lower ``quadratic`` from ``block``."""
        if terms.bounds and not isinstance(quadratic.gram, Scaled):
            return self.within(quadratic, terms.bounds, block)
        steps = PROXIMAL_STEPS if self.settle > 0.01 else min(self.sweeps, 2000)
        return accelerated_descent(quadratic, terms, block, steps, self.settle)

    def within(self, quadratic: Quadratic, bounds: tuple[float, float], block: Array) -> Array:
        """Lower ``quadratic`` from ``block``, with each entry between two bounds."""
        gram, scalar, upper = quadratic.gram, block.dtype.type, bounds[1]
        if self.growth < inf:
            upper = min(upper, self.growth * float(block.max()) or inf)
        limits = scalar(quadratic.l2), scalar(bounds[0]), scalar(upper), self.sweeps, self.settle**2
        if isinstance(gram, RowGrams):
            from ...kernels.coordinate_descent import descend_rows

            rows, linear = np.array(as_rows(block, gram.axis)), as_rows(quadratic.linear, gram.axis)
            descend_rows(rows, linear, np.ascontiguousarray(gram.matrices), limits)
            return from_rows(rows, block, gram.axis)
        if block.ndim == 2 and gram.matrices[0] is None:
            return _columns(block.T, quadratic.linear.T, gram.matrices[1], limits).T
        start, linear = gram.view(block), gram.view(quadratic.linear)
        axes = [n for n, matrix in enumerate(gram.matrices) if matrix is not None]
        if len(axes) > 1:
            return _cubes(start, linear, gram.matrices, axes, limits).reshape(block.shape)
        (axis,) = axes
        front, linear = to_front(start, axis), unfold(linear, axis)
        solved = _columns(front.reshape(linear.shape), linear, gram.matrices[axis], limits)
        return from_front(solved.reshape(front.shape), axis).reshape(block.shape)


def _columns(start: Array, linear: Array, gram: Array, limits: Any) -> Array:
    """One Gram matrix: each column of the (rank, size) block is a separate small problem."""
    from ...kernels.coordinate_descent import WIDE, descend_columns

    out, contiguous = np.empty(start.shape, start.dtype), np.ascontiguousarray
    arguments = contiguous(start), contiguous(linear), contiguous(gram), out, limits
    if start.size * len(gram) < PARALLEL_WORK:
        descend_columns(*arguments, 0, out.shape[1])
    else:
        groups = slices(out.shape[1], 16 * WIDE)
        in_shares(lambda s: descend_columns(*arguments, s[0].start, s[-1].stop), groups)
    return out


def _cubes(block: Array, linear: Array, matrices: Array, axes: list[int], limits: Any) -> Array:
    """Several Gram matrices, merged into three; the modes left whole form a batch."""
    from ...kernels.coordinate_descent import descend_cubes

    order = [n for n in range(block.ndim) if n not in axes] + axes
    one = np.ones((1, 1), block.dtype)
    grams = [np.ascontiguousarray(matrices[n]) for n in axes]
    if len(grams) != 3:
        cuts = min(
            combinations(range(len(grams)), 2),
            key=lambda c: sum(prod(map(len, g)) for g in _three(grams, *c)),
        )
        grams = [reduce(np.kron, group, one) for group in _three(grams, *cuts)]
    out, shape = np.array(block.transpose(order), order="C"), (-1, *map(len, grams))
    linear = np.ascontiguousarray(linear.transpose(order)).reshape(shape)
    descend_cubes(out.reshape(shape), linear, *grams, limits)
    return out.transpose(np.argsort(order))


def _three(items: list[Array], first: int, second: int) -> tuple[list[Array], ...]:
    return items[:first], items[first:second], items[second:]
