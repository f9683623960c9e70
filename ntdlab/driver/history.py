"""Recording a run, showing it to the callback, and stopping it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from math import inf, nan
from time import perf_counter
from typing import Any

from ..result.record import Plan, Row, StageRecord
from ..solvers.loop import Event
from ..solvers.sweeps import Iterate
from .stages import Attempt, Stage


class StopError(Exception):
    """Ends a run from within any stage; its argument is the status."""


@dataclass
class StartRecord:
    """What one start has done so far.

    Attributes:
        rows: Its history, as if it were the only start.
        best: The point of least real loss, in any stage.
        stages: For each stage begun, its name, iterations, seconds and note.
    """

    attempt: Attempt
    restart: int
    rows: list[Row] = field(default_factory=list)
    stages: list[StageRecord] = field(default_factory=list)
    best: Iterate | None = None
    is_finished: bool = False

    @property
    def loss(self) -> float:
        """The loss of `best`, in working units."""
        return self.best.score.loss if self.best else inf


class Recorder:
    """Runs stages, and keeps a row for each of their events. ``watch`` may raise `StopError`."""

    def __init__(
        self, began: float, in_user_units: Callable[[float], float], watch: Callable[[Row], None]
    ) -> None:
        self.began, self._in_user_units, self._watch = began, in_user_units, watch
        self.starts: list[StartRecord] = []
        self.rows: list[Row] = []

    @property
    def best_start(self) -> StartRecord:
        return min(self.starts, key=lambda start: start.loss)

    @property
    def seconds(self) -> float:
        """The time since the user's call began."""
        return perf_counter() - self.began

    def run(self, attempt: Attempt, stages: list[Stage]) -> None:
        """Take one start through its stages."""
        self.starts.append(start := StartRecord(attempt, len(self.starts)))
        attempt.needs_prior = any(stage.learns_prior for stage in stages)
        for stage in stages:
            began, before, note = perf_counter(), len(start.rows), stage.note
            try:
                note = self._follow(start, stage, stage.run(attempt)) or note
            finally:
                done = len(start.rows) - before
                start.stages.append(StageRecord(stage.name, done, perf_counter() - began, note))
        assert attempt.outcome is not None
        start.best, start.is_finished = attempt.outcome.best, True

    def plan(self) -> Plan:
        """Return the stages of all the starts, summed; the notes are those of the best."""
        totals: dict[tuple[str, int], StageRecord] = {}
        for start in sorted(self.starts, key=lambda start: start.loss):
            names = [stage.name for stage in start.stages]
            for n, stage in enumerate(start.stages):
                place = stage.name, names[:n].count(stage.name)
                total = totals.get(place, stage._replace(iterations=0, seconds=0.0))
                totals[place] = total._replace(
                    iterations=total.iterations + stage.iterations,
                    seconds=total.seconds + stage.seconds,
                )
        return Plan(totals.values())

    def _follow(self, start: StartRecord, stage: Stage, events: Iterator[Event]) -> Any:
        while True:
            try:
                event = next(events)
            except StopIteration as end:
                return end.value
            if event.blocks and (event.replaces or event.score.loss <= start.loss):
                start.best = Iterate(event.blocks, event.score)
            loss, error = start.best.score if start.best else (nan, event.score.relative_error)
            row = Row(
                len(start.rows) + 1,
                event.phase or stage.phase,
                self.seconds,
                self._in_user_units(loss),
                error,
                self._in_user_units(event.score.loss),
                0,
            )
            start.rows.append(row)
            if start.restart and (best := self.best_start.best):
                loss, error = self._in_user_units(best.score.loss), best.score.relative_error
                row = row._replace(loss=loss, relative_error=error)
                row = row._replace(iteration=len(self.rows) + 1, restart=start.restart)
            self.rows.append(row)
            self._watch(row)
