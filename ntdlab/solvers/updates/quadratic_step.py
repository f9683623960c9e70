"""A least-squares step for the other losses, for data of a modest range.

The curvature of a beta divergence at a cell is about ``model^(beta - 2)``. Where that varies
little, the loss is nearly a quadratic with the Gram operator of least squares, and solving that is
worth ten or more multiplicative steps. It promises no descent, so the caller checks the loss.
"""

from ...algebra.arrays import Array, Blocks, Key
from ...problem import Problem, Quadratic
from .hals import Hals

KEEP = 0.3
"""Each entry keeps this share of its value, so that the model vanishes nowhere."""


def quadratic_step(problem: Problem, blocks: Blocks, key: Key, damping: float) -> Array:
    """Minimise the true gradient's linear term plus ``damping`` times that quadratic."""
    numerator, denominator = problem.gradient(blocks, key)
    terms, summary, gram = problem.free[key], problem.summary, problem.gram(blocks, key)
    mean = summary.mass / summary.count
    curvature = damping * problem.fill * mean ** (problem.loss.beta - 2)
    movable, l2 = (1 - KEEP) * blocks[key], terms.l2 / curvature
    cross = gram(movable) + l2 * movable + (numerator - denominator) / curvature
    solved = Hals.balanced(problem, key).solve(
        Quadratic(cross, gram, l2=l2), terms.constraint, movable
    )
    return solved + KEEP * blocks[key]
