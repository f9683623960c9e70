"""The multiplicative updates of Kim & Choi (eqs. 19, 20, 26 and 27), for any beta."""

import numpy as np

from ...algebra.arrays import Array, Blocks, Key
from ...problem import Problem
from ...regularizers.constraints import is_cone

BACKTRACKS = 20
REVIVAL = 0.01


def multiplicative(problem: Problem, blocks: Blocks, key: Key) -> Array:
    """Return ``block * numerator / denominator``, the two terms of the gradient.

    A constrained block takes the same step, projected and shortened until the loss falls.
    """
    numerator, denominator = problem.gradient(blocks, key)
    terms, block = problem.free[key], blocks[key]
    if not is_cone(terms.constraint):
        return _projected(problem, blocks, key, numerator, denominator)
    power = problem.loss.step_power
    if terms.l2 and problem.loss.beta < 2:
        power = 1 / (3 - problem.loss.beta)  # the penalty curves more than the divergence
    return multiply(block, numerator, denominator, power)


def reviving(problem: Problem, blocks: Blocks, key: Key) -> Array:
    """Return `multiplicative`, plus a push for entries that want to grow but are near zero."""
    updated = multiplicative(problem, blocks, key)
    if not is_cone(problem.free[key].constraint):
        return updated
    numerator, denominator = problem.gradient(blocks, key)
    wish = np.maximum(numerator - denominator, 0)
    np.divide(wish, numerator, out=wish, where=wish > 0)
    return updated + REVIVAL * float(updated.mean()) * wish


def multiply(block: Array, numerator: Array, denominator: Array, power: float = 1.0) -> Array:
    """Return ``block * (numerator / denominator) ** power``.

    Zeros stay zero, as in the paper, and so does an entry on which the loss does not depend stay
    as it is. Other entries stop short of the subnormal numbers, which are slow and end in zero.
    A negative numerator, which negative data can give, sends its entry to that floor.
    """
    ratio = np.divide(numerator, denominator, out=np.ones_like(block), where=denominator > 0)
    if power != 1:
        np.power(np.maximum(ratio, 0, out=ratio), power, out=ratio)
    updated = np.multiply(block, ratio, out=ratio)
    return np.maximum(updated, np.minimum(block, floor(updated, block)), out=updated)


def floor(*blocks: Array) -> float:
    """Return a positive value far below the rounding of the first of ``blocks`` that is nonzero."""
    peak = next((peak for block in blocks if (peak := float(block.max())) > 0), 0.0)
    return peak * float(np.finfo(blocks[0].dtype).tiny) ** 0.25


def _projected(
    problem: Problem, blocks: Blocks, key: Key, numerator: Array, denominator: Array
) -> Array:
    """Take a projected gradient step in the metric that the multiplicative update implies."""
    block, constraint = blocks[key], problem.free[key].constraint
    gradient, scale = denominator - numerator, np.maximum(numerator, denominator)
    if not (scale.any() and block.any()):
        return block
    # The two offsets let a zero entry move, and keep the metric within floating-point reach.
    metric = (scale + 1e-6 * scale.mean()) / (block + 1e-3 * block.mean())
    uniform = float(np.sum(metric * block**2) / np.sum(block**2))
    before = problem.loss_along(blocks, key)
    for halvings in range(BACKTRACKS):
        step = 0.5**halvings * gradient
        trial = constraint.project_weighted(block - step / metric, metric)
        if trial is None:
            trial = constraint.project(block - step / uniform)
        if before(trial) <= 0:
            return trial
    return block
