"""The outer loop, which every initialiser and every solver runs in."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from itertools import islice
from math import inf, isnan, nan
from time import perf_counter
from typing import Any, NamedTuple

from ..algebra.arrays import Blocks
from ..problem import Score
from .stopping import Converged
from .sweeps import Iterate

SOLVE = "solve"


class Row(NamedTuple):
    """One iteration in a fit's history. The solver's rows describe the best point so far."""

    iteration: int
    phase: str
    seconds: float
    loss: float
    relative_error: float


class StopError(Exception):
    """Ends a run from within any phase; its argument is the status."""


@dataclass
class Run:
    """The state of one start.

    Attributes:
        began: When the user's call began, on the `perf_counter` clock.
        watch: Sees each row, and may raise `StopError`.
        in_user_units: Converts a working loss.
        latest: The newest blocks of an initialiser, for a run that ends before the solver begins.
        best: The solver's best point.
        settled: Whether the initialiser ran to convergence on a stand-in for the data.
    """

    began: float
    watch: Callable[["Run", Row], None]
    in_user_units: Callable[[float], float]
    restart: int = 0
    rows: list[Row] = field(default_factory=list)
    latest: Blocks | None = None
    best: Iterate | None = None
    settled: bool = False
    status: str = "interrupted"

    @property
    def loss(self) -> float:
        """The loss of `best`, in working units; infinite before the solver has a point."""
        return self.best.score.loss if self.best else inf

    def prepare(
        self, phase: str, iterates: Iterator[Any], count: int, scored: bool = True
    ) -> Blocks:
        """Take ``count`` iterates of an initialiser, and return the last.

        Without ``scored`` they belong to a stand-in for the real problem, and their scores are
        recorded as unknown.
        """
        blocks: Blocks = {}
        for blocks, score in islice(iterates, count):
            self.latest = blocks if scored else self.latest
            self._record(phase, score if scored else Score(nan, nan))
        return blocks

    def solve(self, iterates: Iterator[Iterate], max_iter: int, converged: Converged) -> None:
        """Take the solver's iterates, keeping the best, and set the status."""
        for iterate in islice(iterates, max_iter):
            if isnan(iterate.score.loss):
                raise FloatingPointError(
                    "the loss overflowed; rescale the start or the constraints, or use float64"
                )
            if iterate.score.loss <= self.loss:
                self.best = iterate
            assert self.best is not None
            self._record(SOLVE, self.best.score)
            if converged(self.best):
                self.status = "converged"
                return
        self.status = "max_iter"

    def row(self, phase: str, score: Score) -> Row:
        """Return the next row of the history."""
        seconds = perf_counter() - self.began
        loss = self.in_user_units(score.loss)
        return Row(len(self.rows) + 1, phase, seconds, loss, score.relative_error)

    def _record(self, phase: str, score: Score) -> None:
        self.rows.append(row := self.row(phase, score))
        self.watch(self, row)
