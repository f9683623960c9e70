"""Projected Newton steps on one block, for any loss and any gaps.

A step minimises ``<gradient, s> + <s, H s> / 2`` within the block's constraint. It is worth ten or
more multiplicative steps, but promises no descent until its length has been checked.
"""

from typing import Any

import numpy as np

from ...algebra.arrays import Array, Blocks, Key, as_rows, from_rows, on_axis
from ...algebra.kronecker import Kronecker, RowGrams, Scaled
from ...problem import Problem, Quadratic
from ...problem.curvature import Curvature
from .hals import CoordinateDescent
from .multiplicative import above_subnormals, multiplicative
from .proximal_gradient import accelerated_descent

KEEP = 0.3
"""Outside least squares each entry keeps this share of its value, so that the model vanishes
nowhere; it is an interior-point method's fraction to the boundary, tuned on the faces."""
MOST_DAMPING = 30
"""A step this many times shorter than Newton's is no better than a multiplicative one."""
HALVINGS = {False: 3, True: 10}
"""How many lengths a search tries, and a thorough one; each costs a pass."""
ROUNDING = 8
"""A loss may rise by this many epsilons of its cells' energy and still count as no higher."""


class Newton:
    """Newton steps on one problem.

    Attributes:
        damping: How many times shorter than Newton's a `damped` step is.
        thorough: Whether to use each row's own Hessian at any cost, and solve it fully.
    """

    def __init__(self, problem: Problem, thorough: bool = False) -> None:
        self.damping, self.thorough = 1.0, thorough
        self._curvature = Curvature(problem)

    def relax(self) -> None:
        """Lengthen the steps after a sweep that lowered the loss."""
        if self.damping <= MOST_DAMPING:
            self.damping = max(self.damping / 1.05, 1.0)

    def damped(self, problem: Problem, blocks: Blocks, key: Key) -> Array:
        """Return the block after a step in the cheap `Curvature`. The caller checks the loss.

        Past `MOST_DAMPING` that model has proved useless, as it does on spectra with deep troughs,
        and the step is one that is sure to descend.
        """
        if self.damping > MOST_DAMPING:
            sure = self.searched if problem.affords_row_grams(key) else multiplicative
            return sure(problem, blocks, key)
        numerator, denominator = problem.gradient(blocks, key)
        gram = self._curvature(blocks, key, denominator)
        gradient = (denominator - numerator) / self.damping
        return self._target(problem, key, blocks[key], gradient, gram)

    def searched(self, problem: Problem, blocks: Blocks, key: Key, gram: Any = None) -> Array:
        """Return the block after a step that is halved until the real loss is no higher.

        Rows that are separate problems are searched separately, so small ones are not overlooked.
        Where no length will do, the step is the multiplicative one. ``gram`` is the block's
        `Problem.row_grams`, if they are at hand.
        """
        block, (numerator, denominator) = blocks[key], problem.gradient(blocks, key)
        is_exact = problem.has_exact_quadratic(key)
        if gram is None and not is_exact and (self.thorough or problem.affords_row_grams(key)):
            gram = problem.row_grams(blocks, key)
        elif gram is None:
            approximate = self._curvature if is_exact else self._curvature.approximate
            gram = approximate(blocks, key, denominator)
        target = self._target(problem, key, block, denominator - numerator, gram)
        if problem.loss.is_squared_error and not isinstance(gram, Scaled):
            return target
        axis, constraint = _row_axis(problem, key), problem.free[key].constraint
        energy = block * denominator
        slack = energy.sum() if axis is None else as_rows(energy, axis).sum(1)
        allowed = _losses(problem, blocks, key, axis) + ROUNDING * problem.eps * slack
        pending, found = np.ones(np.shape(allowed), bool), block
        for _ in range(HALVINGS[self.thorough]):
            good = pending & (_losses(problem, {**blocks, key: target}, key, axis) <= allowed)
            where = good if axis is None else on_axis(good, axis, block.ndim)
            found, pending = np.where(where, target, found), pending & ~good
            if not pending.any():
                return found
            target = np.asarray(constraint.project((block + target) / 2), block.dtype)
        where = pending if axis is None else on_axis(pending, axis, block.ndim)
        return np.where(where, multiplicative(problem, blocks, key), found)

    def _target(
        self,
        problem: Problem,
        key: Key,
        block: Array,
        gradient: Array,
        gram: Kronecker | RowGrams | Scaled,
    ) -> Array:
        """Return the minimum of the quadratic model, held back from the boundary."""
        terms, keep = problem.free[key], 0.0 if problem.loss.is_squared_error else KEEP
        descent, l2 = CoordinateDescent.balanced(problem, key), terms.l2
        if isinstance(gram, Scaled):
            l2 = 0.0
            if terms.clips_at_zero:  # in the variable D (B - keep block), the operator is Kronecker
                start = gram.scales * ((1 - keep) * block)
                scaled = Quadratic(gram.gram(start) - gradient / gram.scales, gram.gram)
                new = descent.within(scaled, (0.0, np.inf), start) / gram.scales + keep * block
                return above_subnormals(new, block) if keep else new
        elif terms.bounds and (self.thorough or isinstance(gram, RowGrams)):
            axis = problem.model.network.mode_axis
            return _solved_rows(gram, l2, block, gradient, terms.bounds, keep, axis)
        quadratic = Quadratic(gram(block) + l2 * block - gradient, gram, l2=l2)
        if self.thorough:
            new = accelerated_descent(quadratic, terms, block, 2000, 1e-4, _row_axis(problem, key))
        else:
            new = descent.solve(quadratic, terms, block)
        if keep:
            new = terms.constraint.enter(above_subnormals(keep * block + (1 - keep) * new, block))
        return np.asarray(new, block.dtype)


def _solved_rows(
    gram: Kronecker | RowGrams,
    l2: float,
    block: Array,
    gradient: Array,
    bounds: tuple[float, float],
    keep: float,
    axis: int,
) -> Array:
    from ...kernels.active_set import solve_rows

    grams = gram.matrices if isinstance(gram, RowGrams) else gram.row_matrix(axis)[None]
    grams = np.ascontiguousarray(grams + l2 * np.eye(grams.shape[1]), float)
    rows, gradients = (as_rows(array, axis).astype(float) for array in (block, gradient))
    solve_rows(rows, gradients, grams, np.maximum(keep * rows, bounds[0]), bounds[1])
    new = from_rows(rows, block, axis)
    return above_subnormals(new, block) if keep else new


def _row_axis(problem: Problem, key: Key) -> int | None:
    """Return the axis along which this block's slices are separate problems, if they are."""
    axis = problem.model.network.mode_axis
    separate = problem.model.has_rows(key) and axis in problem.traits(key).separable_axes
    return axis if separate and not problem.free[key].proximal_penalties else None


def _losses(problem: Problem, blocks: Blocks, key: Key, axis: int | None) -> Array:
    """Return the loss of each row of this block, or without an ``axis`` the whole loss."""
    if axis is None:
        return np.float64(problem.score(blocks, direct=True).loss)
    terms, block = problem.free[key], blocks[key]
    penalties = block * (terms.l1 + terms.l2 / 2 * block)
    penalties = penalties + terms.smooth.cells(block) if terms.smooth else penalties
    return problem.slice_losses(blocks, int(key)) + as_rows(penalties, axis).sum(1)
