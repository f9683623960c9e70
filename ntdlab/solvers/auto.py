"""The default solver's sweeps: the fastest update of each block, checked against the real loss."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial

from ..algebra.arrays import Blocks, Key
from ..checks.arguments import choice
from ..problem import Problem
from ..problem.hessian import hessian_work
from .gauss_newton import with_gauss_newton
from .rebalancing import rebalanced
from .solver import Solver
from .sweeps import Iterate, Rescale, Update, alternate, extrapolate
from .updates.hals import CoordinateDescent
from .updates.listed_rows import listed_rows, suits_listed_rows
from .updates.newton import Newton

STAGES = (
    *("double precision", "list nonzeros", "relax", "equilibrate", "least squares", "sample"),
    *("embed", "compress", "overfactor", "skeleton", "warm-up", "compressed sweeps"),
    *("gauss-newton", "rebalancing", "line search", "repair", "restart", "common part"),
)
"""What `Auto` can be run without. ``driver/plan.py`` says when each applies."""

PATIENCE = 5
"""Extrapolated exact updates may stay above the best loss for this many sweeps. Ang & Gillis
restart at once; on the faces a rise mostly mends itself within three."""


@dataclass(frozen=True)
class Auto(Solver):
    """The default solver. It runs a plan of stages, which ``fit.plan`` shows.

    Attributes:
        without: The names of stages and methods to leave out, for studying what each one gains.
    """

    without: tuple[str, ...] = ()

    keeps_constraints, extrapolates, is_slow = True, True, False

    def __post_init__(self) -> None:
        names = (self.without,) if isinstance(self.without, str) else self.without
        object.__setattr__(self, "without", tuple(choice(n, "stage", STAGES) for n in names))

    def methods(self, problem: Problem, momentum: bool) -> list[str]:
        """Name what a sweep over this problem uses."""
        names = list(dict.fromkeys(_kind_of_update(problem, key) for key in problem.free))
        names += ["extrapolation"] * momentum
        names += ["gauss-newton"] * bool(self._gauss_newton_cost(problem))
        return names + [name for name in ("rebalancing", "line search") if name not in self.without]

    def iterates(
        self, problem: Problem, blocks: Blocks, momentum: bool = False, rescale: Rescale = dict
    ) -> Iterator[Iterate]:
        sweeps = partial(self._checked, problem, Newton(problem), momentum, rescale)
        if cost := self._gauss_newton_cost(problem):
            single = partial(self._checked, problem, Newton(problem), False, rescale)
            sweeps = partial(with_gauss_newton, problem, sweeps, single, cost)
        if "rebalancing" in self.without:
            return sweeps(blocks)
        return rebalanced(problem, blocks, sweeps, revive=True)

    def careful_iterates(
        self, problem: Problem, blocks: Blocks, rescale: Rescale
    ) -> Iterator[Iterate] | None:
        if "line search" in self.without:
            return None
        return alternate(problem, blocks, Newton(problem).searched, rescale)

    def explain_stall(self, blocks: Blocks) -> str:
        return "Rounding may hide the rest: try float64, or bring the slices to like sizes."

    def _gauss_newton_cost(self, problem: Problem) -> float:
        """Return how many sweeps a Gauss-Newton step costs; 0 if there are to be none."""
        smooth = not any(terms.proximal_penalties for terms in problem.free.values())
        if "gauss-newton" in self.without or not smooth or not problem.is_real:
            return 0.0
        work = hessian_work(problem) if len(problem.free) > 1 else None
        return 0.0 if work is None else 5 + work / (problem.pass_work + problem.block_work)

    def _checked(
        self, problem: Problem, newton: Newton, momentum: bool, rescale: Rescale, blocks: Blocks
    ) -> Iterator[Iterate]:
        """Yield sweeps, going back to the best point whenever they stop lowering the real loss.

        The first sweep from there has no momentum, so exact updates are sure to descend. Newton's
        are not; if that sweep fails too, they are damped, after one sweep with a line search.
        """
        kinds = {key: _kind_of_update(problem, key) for key in problem.free}
        updates = {key: _update(kind, problem, key, newton) for key, kind in kinds.items()}
        descends = "Newton steps" not in kinds.values()
        sweeps = extrapolate if momentum else alternate
        best = None if descends else Iterate(blocks, problem.score(blocks))
        while True:
            rises, gained = 0, False
            for iterate in sweeps(problem, blocks, lambda p, b, k: updates[k](p, b, k), rescale):
                if best is None or iterate.score.loss <= best.score.loss:
                    best, rises, gained = iterate, 0, True
                    newton.relax()
                else:
                    rises += 1
                yield iterate.finite()
                if rises > PATIENCE * descends:
                    break
            assert best is not None
            newton.damping *= 1.2 if gained else 3
            if not gained and (careful := self.careful_iterates(problem, best.blocks, rescale)):
                yield (best := next(careful))
            blocks = best.blocks


def _kind_of_update(problem: Problem, key: Key) -> str:
    if suits_listed_rows(problem, key):
        return "coordinate descent on rows"
    if not problem.has_exact_quadratic(key):
        return "Newton steps"
    return "coordinate descent" if problem.free[key].bounds else "proximal gradient"


def _update(kind: str, problem: Problem, key: Key, newton: Newton) -> Update:
    if kind == "coordinate descent on rows":
        return listed_rows
    return newton.damped if kind == "Newton steps" else CoordinateDescent.balanced(problem, key)
