"""The one loop that runs a solver until it is stationary, stalls, or runs out of iterations."""

from collections.abc import Generator, Iterator
from dataclasses import dataclass
from math import inf, isnan, nan
from typing import NamedTuple

from ..algebra.arrays import Blocks
from ..problem import Problem, Score
from .solver import Solver
from .stationarity import nash_distance, remaining_gain
from .stopping import RelativeDecrease
from .sweeps import Iterate, Rescale

UNKNOWN = Score(nan, nan)
STATIONARY = 10
"""A point is stationary when no slice can shed this many times ``tol`` of its loss: 1% by
default."""
STALL_CHECKS, STALL_PROGRESS = 10, 0.9
"""A levelled run has stalled when so many checks in a row leave this share of that gain."""
CHECK_PERIOD = 20
"""A check costs about a sweep, so a solver with nothing else to try makes this many between two."""


class Event(NamedTuple):
    """One step of any stage, after which the run is recorded, watched, and may be stopped.

    Attributes:
        blocks: A point of the user's model, if the step has one.
        score: Its score on the user's problem. With a known loss, the point is also feasible.
        phase: What the history calls the step, if that is not what it calls the stage.
        replaces: Whether the point is better than those before it, whatever its loss.
    """

    blocks: Blocks | None = None
    score: Score = UNKNOWN
    phase: str = ""
    replaces: bool = False


class Outcome(NamedTuple):
    """The point at which a solver ended, and why: converged, stalled or max_iter."""

    best: Iterate
    status: str


@dataclass(frozen=True)
class Loop:
    """A solver with the settings that `decompose` documents."""

    solver: Solver
    max_iter: int
    tol: float
    stop: str = "loss"
    momentum: bool = False
    rescale: Rescale = dict

    def iterates(self, problem: Problem, blocks: Blocks) -> Iterator[Iterate]:
        """Return the solver's endless iterates."""
        return self.solver.iterates(problem, blocks, self.momentum, self.rescale)

    def __call__(
        self, problem: Problem, blocks: Blocks, score: Score | None = None, warmed_up: bool = False
    ) -> Generator[Event, None, Outcome]:
        """Iterate from ``blocks``, which compete with the iterates if their ``score`` is given."""
        kind = "slow" if self.solver.is_slow else "warmed up" if warmed_up else "usual"
        levelled, offset = RelativeDecrease(problem, self.tol, kind), problem.least_loss(blocks)
        best, least = Iterate(blocks, score or UNKNOWN), score.loss if score else inf
        steps, careful = self.iterates(problem, blocks), None
        gains: list[float] = []  # at each check since the loss levelled off
        next_check = 0
        for count in range(self.max_iter):
            iterate = next(careful or steps)
            if isnan(loss := iterate.score.loss):
                raise FloatingPointError(
                    "the loss overflowed; rescale the start or the constraints, or use float64"
                )
            # Once level, what is left lies in slices too small to show in the loss.
            unseen = loss <= least + 0.01 * self.tol * (least - offset)
            if loss <= least or (gains and (unseen or iterate.score[1] <= levelled.exact)):
                best, least = iterate, min(least, loss)
            yield Event(*iterate)
            if not self.tol:
                continue
            if self.stop == "nash":
                if nash_distance(problem, best.blocks) <= self.tol:
                    return Outcome(best, "converged")
            elif not levelled(Score(least - offset, best.score.relative_error)):
                steps = self.iterates(problem, best.blocks) if careful else steps
                careful, gains = None, []
            elif count >= next_check:
                enough = STATIONARY * self.tol
                gains.append(remaining_gain(problem, best.blocks, least - offset, enough))
                if gains[-1] <= enough:
                    return Outcome(best, "converged")
                if _has_stalled(gains):
                    return Outcome(best, "stalled")
                careful = careful or self.solver.careful_iterates(
                    problem, best.blocks, self.rescale
                )
                next_check = count + (1 if careful else CHECK_PERIOD)
        if best.score is UNKNOWN:
            best = Iterate(blocks, problem.score(blocks))
        return Outcome(best, "max_iter")


def _has_stalled(gains: list[float]) -> bool:
    before, lately = gains[:-STALL_CHECKS], gains[-STALL_CHECKS:]
    return bool(before) and min(lately) > STALL_PROGRESS * min(before)
