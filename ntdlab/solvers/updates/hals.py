"""Hierarchical alternating least squares: exact coordinate descent on a block's quadratic."""

from dataclasses import dataclass, replace
from functools import reduce
from itertools import combinations
from math import inf, prod
from typing import Any

import numpy as np

from ...algebra.arrays import Array, Blocks, Key, inner
from ...algebra.kronecker import RowGrams
from ...algebra.products import from_front, to_front, unfold
from ...algebra.threads import in_shares, slices
from ...kernels.coordinate_descent import descend_columns, descend_cubes, descend_rows
from ...kernels.simd import WIDE
from ...problem import Problem, Quadratic
from ...regularizers.constraints import Box, Constraint
from .gradient import accelerated_descent

PARALLEL_WORK = 1 << 21
GROWTH = 1e3
"""No update takes an entry past this many times the block's largest. One whose partners in the
other blocks are mere rounding would otherwise grow to make up for them, and in the end overflow."""


@dataclass(frozen=True)
class Hals:
    """Sweep over a block's entries until a sweep's move is below ``settle`` times the first's.

    A constraint that couples the entries gets accelerated projected gradient steps instead.
    """

    sweeps: int
    settle: float

    @classmethod
    def balanced(cls, problem: Problem, key: Key) -> "Hals":
        """Return the rule that spends on a block about what it costs to pose its problem."""
        affordable = (6e6 + problem.pass_work / 8) / problem.descent_work(key)
        least = 3 if len(problem.model.shapes[key]) > 2 else 5
        return cls(round(min(max(affordable, least), 40)), 0.05 if affordable > 5 else 0.1)

    @classmethod
    def exhaustive(cls, problem: Problem, key: Key) -> "Hals":
        """Return the block update of alternating least squares."""
        return cls(min(max(round(2e8 / problem.descent_work(key)), 500), 20_000), 1e-6)

    def __call__(self, problem: Problem, blocks: Blocks, key: Key) -> Array:
        quadratic, constraint = problem.quadratic(blocks, key), problem.free[key].constraint
        if problem.sparse and not problem.storage.background and isinstance(constraint, Box):
            return self._scarce(problem, blocks, key, quadratic)
        return self.solve(quadratic, constraint, blocks[key])

    def solve(self, quadratic: Quadratic, constraint: Constraint, block: Array) -> Array:
        """Lower ``quadratic`` from ``block``."""
        if not isinstance(constraint, Box):
            steps = 20 if self.settle > 0.01 else min(self.sweeps, 2000)
            return accelerated_descent(quadratic, constraint, block, steps, self.settle)
        gram, scalar = quadratic.gram, block.dtype.type
        upper = min(constraint.upper, GROWTH * float(block.max()) or inf)
        bounds = scalar(constraint.lower), scalar(upper)
        limits = scalar(quadratic.l2), *bounds, self.sweeps, self.settle**2
        if isinstance(gram, RowGrams):
            rows, linear = np.array(block, order="C"), np.ascontiguousarray(quadratic.linear)
            descend_rows(rows, linear, np.ascontiguousarray(gram.matrices), limits)
            return np.asfortranarray(rows)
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

    def _scarce(self, problem: Problem, blocks: Blocks, key: Key, quadratic: Quadratic) -> Array:
        """Step as if the observed cells were spread evenly, then search exactly along that line.

        Imputation would move by only the observed share of a step.
        """
        block, fill = blocks[key], problem.fill
        cross = quadratic.cross - (1 - fill) * quadratic.gram(block)
        even = replace(quadratic, cross=cross, gram=problem.gram(blocks, key).scaled(fill))
        target = self.solve(even, problem.free[key].constraint, block)
        slope = inner(quadratic.gradient(block), target - block)
        bend = problem.loss_along(blocks, key)(target) - slope
        length = max(-slope / (2 * bend), 0) if 2 * bend > max(-slope, 0) else 1.0
        return problem.free[key].constraint.project(block + length * (target - block))


def _columns(start: Array, linear: Array, gram: Array, limits: Any) -> Array:
    """One Gram matrix: each column of the (rank, size) block is a separate small problem."""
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
