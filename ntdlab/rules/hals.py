"""Hierarchical alternating least squares: exact coordinate descent on a block's quadratic."""

from dataclasses import dataclass, replace
from functools import reduce
from itertools import combinations
from math import prod

import numpy as np

from ..algebra.arrays import Array, Blocks, Key, inner
from ..algebra.lanes import WIDE
from ..algebra.products import from_front, to_front
from ..algebra.threads import in_shares, slices
from ..constraints import Box, Constraint
from ..problem import Problem, Quadratic
from .gradient import accelerated_descent
from .kernels import descend_columns, descend_cubes

PARALLEL_WORK = 1 << 21


@dataclass(frozen=True)
class Hals:
    """Sweep over a block's entries until a sweep's move is below ``settle`` times the first's.

    A constraint that couples the entries gets accelerated projected gradient steps instead.
    """

    sweeps: int = 5
    core_sweeps: int = 3
    settle: float = 0.1

    def __call__(self, problem: Problem, blocks: Blocks, key: Key) -> Array:
        quadratic, constraint = problem.quadratic(blocks, key), problem.free[key].constraint
        if problem.sparse and not problem.storage.background and isinstance(constraint, Box):
            return self._scarce(problem, blocks, key, quadratic)
        return self.solve(quadratic, constraint, blocks[key])

    def solve(self, quadratic: Quadratic, constraint: Constraint, block: Array) -> Array:
        """Lower ``quadratic`` from ``block``."""
        if not isinstance(constraint, Box):
            return accelerated_descent(quadratic, constraint, block, 4 * self.sweeps, self.settle)
        gram, scalar = quadratic.gram, block.dtype.type
        axes = [n for n, matrix in enumerate(gram.matrices) if matrix is not None]
        limits = (
            *map(scalar, (quadratic.l2, constraint.lower, constraint.upper)),
            self.sweeps if len(axes) == 1 else self.core_sweeps,
            self.settle**2,
        )
        start, linear = gram.view(block), gram.view(quadratic.linear)
        solve = self._columns if len(axes) == 1 else self._cubes
        return solve(start, linear, gram.matrices, axes, limits).reshape(block.shape)

    def _columns(
        self, block: Array, linear: Array, matrices: Array, axes: list[int], limits: Array
    ) -> Array:
        """One Gram matrix: every fibre along its axis is a separate small problem."""
        (axis,) = axes
        gram, front = np.ascontiguousarray(matrices[axis]), to_front(block, axis)
        start, linear = (
            np.ascontiguousarray(a).reshape(len(gram), -1) for a in (front, to_front(linear, axis))
        )
        out = np.empty_like(start)
        arguments = (start, linear, gram, out, limits)
        if start.size * len(gram) < PARALLEL_WORK:
            descend_columns(*arguments, 0, out.shape[1])
        else:
            groups = slices(out.shape[1], 16 * WIDE)
            in_shares(lambda s: descend_columns(*arguments, s[0].start, s[-1].stop), groups)
        return from_front(out.reshape(front.shape), axis)

    def _cubes(
        self, block: Array, linear: Array, matrices: Array, axes: list[int], limits: Array
    ) -> Array:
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

    def _scarce(self, problem: Problem, blocks: Blocks, key: Key, quadratic: Quadratic) -> Array:
        """Step as if the observed cells were spread evenly, then search exactly along that line.

        Imputation would move by only the observed share of a step.
        """
        block, fill = blocks[key], problem.fill
        cross = quadratic.cross - (1 - fill) * quadratic.gram(block)
        even = replace(quadratic, cross=cross, gram=quadratic.gram.scaled(fill))
        target = self.solve(even, problem.free[key].constraint, block)
        slope = inner(quadratic.gradient(block), target - block)
        bend = problem.loss_along(blocks, key)(target) - slope
        length = max(-slope / (2 * bend), 0) if 2 * bend > max(-slope, 0) else 1.0
        return problem.free[key].constraint.project(block + length * (target - block))


def _three(items: list[Array], first: int, second: int) -> tuple[list[Array], ...]:
    return items[:first], items[first:second], items[second:]


FULL_SOLVE = Hals(sweeps=500, core_sweeps=500, settle=1e-5)
"""The block update of alternating least squares."""
