"""The textbook solvers, each of which is its published method and nothing more."""

from collections.abc import Iterator
from functools import partial
from math import inf
from typing import Any

from ..algebra.arrays import Array, Blocks, Key, inner
from ..checks.arguments import choice
from ..problem import Problem
from .auto import Auto
from .rebalancing import rebalanced
from .solver import Solver
from .sweeps import Iterate, Rescale, alternate
from .updates.hals import CoordinateDescent
from .updates.multiplicative import multiplicative
from .updates.proximal_gradient import MomentumStep, gradient_step

ARMIJO = 1e-4
"""The share of the promised decrease that a step must deliver (Nocedal & Wright's value)."""


class _Textbook(Solver):
    keeps_constraints = True
    name: str

    def __repr__(self) -> str:
        return repr(self.name)


class Multiplicative(_Textbook):
    """``B <- B (numerator / denominator)^p`` (Kim & Choi, eqs. 19, 20, 26 and 27)."""

    name = "mu"

    def update(self, problem: Problem, blocks: Blocks, key: Key) -> Array:
        return multiplicative(problem, blocks, key)

    def explain_stall(self, blocks: Blocks) -> str:
        return (
            "Multiplicative updates never move an entry that is zero, as in a start with zeros, "
            "and barely move one that is near it; solver='auto' does."
        )


class _Exact(_Textbook):
    """Exact updates let scales drift until they overflow, so the textbooks normalise columns.

    That is done here once they are far apart, and changes no iterate's tensor.
    """

    needs_least_squares = True

    def iterates(
        self, problem: Problem, blocks: Blocks, momentum: bool = False, rescale: Rescale = dict
    ) -> Iterator[Iterate]:
        sweeps = partial(super().iterates, problem, momentum=momentum, rescale=rescale)
        return rebalanced(problem, blocks, sweeps, revive=False)


class HALS(_Exact):
    """One exact step on each column of each block in turn (Cichocki & Phan, 2009)."""

    name = "hals"

    def update(self, problem: Problem, blocks: Blocks, key: Key) -> Array:
        return CoordinateDescent(sweeps=1)(problem, blocks, key)


class ALS(_Exact):
    """Alternating least squares: each block's constrained problem, solved fully."""

    name, is_slow = "als", False

    def update(self, problem: Problem, blocks: Blocks, key: Key) -> Array:
        return CoordinateDescent.exhaustive(problem, key)(problem, blocks, key)


class BlockGradient(_Textbook):
    """``B <- prox(B - gradient / L)`` for each block, with Xu & Yin's (2013) momentum."""

    name, needs_least_squares, extrapolates = "bcd", True, True

    def iterates(
        self, problem: Problem, blocks: Blocks, momentum: bool = False, rescale: Rescale = dict
    ) -> Iterator[Iterate]:
        return alternate(problem, blocks, MomentumStep() if momentum else gradient_step, rescale)


class ProjectedGradient(_Textbook):
    """All blocks at once along the projected gradient, the first method of Richardson's slides.

    The full gradient has no Lipschitz constant, so the step is found by Armijo's backtracking.
    """

    name = "pgd"

    def check(self, problem: Problem, momentum: bool) -> None:
        if momentum:
            raise ValueError(f"solver {self!r} has no momentum")

    def iterates(
        self, problem: Problem, blocks: Blocks, momentum: bool = False, rescale: Rescale = dict
    ) -> Iterator[Iterate]:
        score, step = problem.score(blocks), inf
        while True:
            gradients = {}
            for key in problem.free:
                numerator, denominator = problem.gradient(blocks, key)
                gradients[key] = denominator - numerator
                if (curvature := inner(blocks[key], denominator)) > 0:
                    step = min(step, 4 * inner(blocks[key], blocks[key]) / curvature)
            for _ in range(40 if step < inf else 0):
                trial, slope = dict(blocks), 0.0
                for key, terms in problem.free.items():
                    trial[key] = new = terms.prox(blocks[key] - step * gradients[key], 1 / step)
                    slope += inner(gradients[key], new - blocks[key])
                    slope += terms.proximal_penalty(new) - terms.proximal_penalty(blocks[key])
                if (found := problem.score(trial)).loss <= score.loss + ARMIJO * slope:
                    blocks, score, step = rescale(trial), found, 1.5 * step
                    break
                step /= 2
            yield Iterate(blocks, score)


NAMED: dict[str, Solver] = {
    "auto": Auto(),
    **{kind.name: kind() for kind in (Multiplicative, HALS, BlockGradient, ALS, ProjectedGradient)},
}


def as_solver(solver: Any) -> Solver:
    """Return the `Solver` that a name or a solver stands for."""
    if isinstance(solver, type) and issubclass(solver, Solver):
        raise TypeError(f"solver must be an instance: write {solver.__name__}()")
    return solver if isinstance(solver, Solver) else NAMED[choice(solver, "solver", NAMED)]
