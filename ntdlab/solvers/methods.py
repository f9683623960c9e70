"""The named solvers: which rule each gives a block, and how its sweeps follow one another."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from ..algebra.arrays import Blocks, Key
from ..problem import Problem
from ..regularizers.constraints import is_cone
from .mending import mended
from .sweeps import Iterate, Rescale, alternate, boldly_at_first, extrapolate, full_gradient
from .updates import Rule
from .updates.gradient import MomentumStep, gradient_step
from .updates.multiplicative import multiplicative, reviving


def _fastest(problem: Problem, key: Key) -> Rule:
    # Numba is imported only when a compiled rule is chosen.
    if problem.sparse:
        from .updates.rowwise import rowwise, suits_rowwise

        if suits_rowwise(problem, key):
            return rowwise
    if problem.loss.beta == 2:
        from .updates.hals import Hals

        return Hals.balanced(problem, key)
    return reviving


def _fully_solved(problem: Problem, key: Key) -> Rule:
    from .updates.hals import Hals

    return Hals.exhaustive(problem, key)


@dataclass(frozen=True)
class Method:
    """A solver.

    Attributes:
        rule: Chooses the rule of a block; None moves all blocks at once.
        momentum: Whether momentum is on by default.
        momentum_rule: A rule with momentum of its own, to use in place of `extrapolate`.
        needs_least_squares: Other losses have no quadratic to solve and no Lipschitz constant.
        slow: Whether it can sit on a plateau, and so needs more iterations and more patience.
        tuned: Whether it may leave the textbook, as to revive dead components.
    """

    rule: Callable[[Problem, Key], Rule] | None
    momentum: bool = False
    momentum_rule: Callable[[], Rule] | None = None
    needs_least_squares: bool = True
    slow: bool = False
    tuned: bool = False

    def iterates(
        self, problem: Problem, blocks: Blocks, momentum: bool, rescale: Rescale = dict
    ) -> Iterator[Iterate]:
        """Return the solver's iterates from ``blocks``."""
        if self.rule is None:
            return full_gradient(problem, blocks, rescale)
        if momentum and self.momentum_rule:
            rules = dict.fromkeys(problem.free, self.momentum_rule())
            return alternate(problem, blocks, rules, rescale)
        rules = {key: self.rule(problem, key) for key in problem.free}
        sweeps = extrapolate if momentum else alternate
        if not self.tuned:
            return sweeps(problem, blocks, rules, rescale)
        cones = all(is_cone(terms.constraint) for terms in problem.free.values())
        if momentum and cones and problem.loss.beta != 2 and not problem.sparse:
            sweeps = boldly_at_first
        return mended(problem, blocks, partial(sweeps, problem, rules=rules, rescale=rescale))


METHODS = {
    "auto": Method(_fastest, momentum=True, needs_least_squares=False, tuned=True),
    "mu": Method(lambda *_: multiplicative, needs_least_squares=False, slow=True),
    "hals": Method(_fastest, momentum=True, tuned=True),
    "bcd": Method(lambda *_: gradient_step, momentum=True, momentum_rule=MomentumStep, slow=True),
    "als": Method(_fully_solved),
    "pgd": Method(None, needs_least_squares=False, slow=True),
}
