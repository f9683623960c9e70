"""What happens between a fit's iterations: curves, checkpoints and stopping."""

import math
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any

from ntdlab.driver.job import Step
from ntdlab.fit import Fit

from ..config.schema import Config
from ..datasets import Data
from ..tracking.runs import Run
from ..tracking.tracker import Point, Tracker
from .clock import Clock
from .outputs import curve_scores

FLUSH_SECONDS = 3.0
FULL_CURVE = 500
"""Past this step the error's points are 0.5% apart, so that quick iterations cost little."""
SCORING_SHARE, SCORING_FLOOR = 0.04, 0.04
"""Sparseness and PSNR may take this share of the fit's time so far, or else this many seconds."""


@dataclass
class Monitor:
    """The solver's callback. All that it does is off the fit's clock.

    Attributes:
        earlier: The checkpoint that this fit carries on from, whose steps and seconds count.
        stop: Why the monitor stopped the fit, if it did: ``interrupted`` or ``max_seconds``.
    """

    run: Run
    tracker: Tracker
    config: Config
    data: Data
    should_stop: Callable[[], bool]
    also: Callable[[Step], Any] | None = None
    earlier: Fit | None = None
    clock: Clock = field(default_factory=Clock)
    points: list[Point] = field(default_factory=list)
    stop: str = ""
    step: int = 0
    next_point: int = 0
    next_score: int = 0
    scoring: list[float] = field(default_factory=list)
    flushed: float = field(default_factory=time.monotonic)
    saved: float = field(default_factory=time.monotonic)

    def __post_init__(self) -> None:
        last = self.earlier.rows[-1] if self.earlier else None
        self.step, self.seconds_before = (last.iteration, last.seconds) if last else (0, 0.0)

    def __call__(self, step: Step) -> bool:
        with self.clock.stopped():
            seconds, now = self.clock.read(step.seconds), time.monotonic()
            if now - self.flushed > FLUSH_SECONDS and self.points:
                self._flush()
            self.step += 1
            self._add_points(step, seconds)
            if now - self.saved > self.config.checkpoint_seconds:
                self.checkpoint(step.fit())
            limit = self.config.max_seconds
            if self.should_stop():
                self.stop = "interrupted"
            elif limit is not None and self.seconds_before + seconds >= limit:
                self.stop = "max_seconds"
            return bool(self.also and self.also(step)) or bool(self.stop)

    def completed(self, fit: Fit) -> Fit:
        """Return ``fit`` on its own clock, after the history of the fit that it carried on."""
        fit = self.clock.retimed(fit)
        if self.earlier:
            before = self.earlier.rows[-1]
            rows = (
                row._replace(
                    iteration=row.iteration + before.iteration, seconds=row.seconds + before.seconds
                )
                for row in fit.rows
            )
            fit = replace(fit, rows=(*self.earlier.rows, *rows))
        settings = fit.settings | {"max_seconds": self.config.max_seconds}
        return replace(fit, status=self.stop or fit.status, settings=settings)

    def checkpoint(self, so_far: Fit) -> None:
        """Save the fit so far. If that fails the fit goes on, since there may be room later."""
        try:
            self.completed(so_far).save(self.run.folder / "fit.npz")
        except OSError as error:
            print(
                f"ntdlab: a checkpoint was not saved, and the fit goes on: {error}", file=sys.stderr
            )
        self.saved = time.monotonic()

    def finish(self, ended: float) -> None:
        """Record the rest of the curves, ending in the scores of the fit that was returned."""
        points = [point for point in self.points if point.step < self.step]
        final = [Point(key, value, self.step, ended) for key, value in self.run.metrics.items()]
        self.run.record(points + final)

    def _add_points(self, step: Step, seconds: float) -> None:
        now, found = time.time(), {}
        if self.step >= self.next_point:
            self.next_point = self.step + (self.step > FULL_CURVE) * self.step // 200
            found["relative_error"] = step.relative_error
            if self.config.loss.name != "ls":
                found["loss"] = step.loss
        if self.step >= self.next_score and math.isfinite(step.relative_error):
            foreseen = sum(self.scoring) + min(self.scoring, default=0)
            if foreseen <= max(SCORING_FLOOR, SCORING_SHARE * seconds):
                began = time.perf_counter()
                found |= curve_scores(step.fit(), self.config, self.data)
                self.scoring.append(time.perf_counter() - began)
                self.next_score = math.ceil(self.step * (2 if seconds < 1 else 1.1))
        self.points += [Point(key, value, self.step, now) for key, value in found.items()]

    def _flush(self) -> None:
        self.tracker.log(self.run.run_id, self.points)
        with suppress(OSError):  # The points stay here until the disk takes them.
            self.run.record(self.points)
            self.points = []
        self.flushed = time.monotonic()
