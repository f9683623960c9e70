"""The multiplicative updates of Kim & Choi (eqs. 19, 20, 26 and 27), for any loss."""

import numpy as np

from ...algebra.arrays import Array, Blocks, Key
from ...problem import Problem

BACKTRACKS = 20
"""A step a millionth of the first that still does not descend is lost in rounding."""


def multiplicative(problem: Problem, blocks: Blocks, key: Key) -> Array:
    """Return ``block * (numerator / denominator)^p``, from the two terms of the gradient.

    Where no ``p`` is known to descend, as under a constraint, the same step is projected and
    shortened until the loss falls.
    """
    numerator, denominator = problem.gradient(blocks, key)
    terms = problem.free[key]
    power = problem.loss.multiplicative_power(has_ridge=bool(terms.l2 or terms.smooth))
    if power is None or not terms.clips_at_zero:
        return _projected(problem, blocks, key, numerator, denominator)
    return multiply(blocks[key], numerator, denominator, power)


def multiply(block: Array, numerator: Array, denominator: Array, power: float = 1.0) -> Array:
    """Return ``block * (numerator / denominator) ** power``.

    Zeros stay zero, as in the paper, and so does an entry on which the loss does not depend stay
    as it is. A negative numerator, which negative data can give, sends its entry to the floor.
    """
    ratio = np.divide(numerator, denominator, out=np.ones_like(block), where=denominator > 0)
    if power != 1:
        np.power(np.maximum(ratio, 0, out=ratio), power, out=ratio)
    return above_subnormals(np.multiply(block, ratio, out=ratio), block)


def above_subnormals(new: Array, old: Array) -> Array:
    """Stop the entries of ``new``, in place, short of the subnormal numbers, which are slow.

    The floor is far below the block's rounding, and a product of three such entries is normal.
    """
    peak = max(float(new.max()), 0.0) or float(old.max())
    floor = peak * float(np.finfo(new.dtype).tiny) ** 0.3
    return np.maximum(new, np.minimum(old, floor), out=new)


def _projected(
    problem: Problem, blocks: Blocks, key: Key, numerator: Array, denominator: Array
) -> Array:
    """Take a proximal gradient step in the metric that the multiplicative update implies."""
    block, terms = blocks[key], problem.free[key]
    gradient, scale = denominator - numerator, np.maximum(numerator, denominator)
    if not (scale.any() and block.any()):
        return block
    # The two offsets let a zero entry move, and keep the metric within floating-point reach.
    metric = (scale + 1e-6 * scale.mean()) / (block + 1e-3 * block.mean())
    if terms.usable_metric(metric) is not metric:
        metric = float(np.sum(metric * block**2) / np.sum(block**2))
    change = problem.loss_along(blocks, key)
    for _ in range(BACKTRACKS):
        if change(trial := terms.prox(block - gradient / metric, metric)) <= 0:
            return trial
        metric = 2 * metric
    return block
