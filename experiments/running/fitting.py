"""One tracked fit, from its settings to the files in its folder."""

import time
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import asdict, dataclass, field, replace
from functools import partial
from typing import Any

import numpy as np

import ntdlab
from ntdlab import selection
from ntdlab.driver.job import Step
from ntdlab.fit import Fit

from ..config.arguments import decompose_options, input_files
from ..config.schema import Config
from ..datasets import Data
from ..tracking.provenance import code_tags, digest
from ..tracking.runs import Run
from ..tracking.tracker import Point, Tracker
from . import diagnostics, interrupts, outputs
from .placement import placed

FLUSH_SECONDS = 3.0
FULL_CURVE = 500
_COSMETIC = ("name", "pictures", "progress", "checkpoint_seconds", "best_by", "resume", "repeat")


def fingerprint(config: Config, data: Data) -> str:
    """Return a hash of all that decides a fit's numbers: settings, data, start and code."""
    settings = {key: value for key, value in asdict(config).items() if key not in _COSMETIC}
    files = (file.read_bytes() for file in input_files(config))
    return digest(settings, data.hash, code_tags()["code_hash"], *files)


@dataclass
class Monitor:
    """The solver's callback: it batches the curve, saves checkpoints and passes on a stop.

    Past `FULL_CURVE` iterations, points are 0.5% apart, so that tracking costs little however
    quick the iterations are. Restarts follow one another along the curve.
    """

    run: Run
    tracker: Tracker
    config: Config
    should_stop: Callable[[], bool]
    also: Callable[[Step], Any] | None = None
    points: list[Point] = field(default_factory=list)
    starts: list[Fit] = field(default_factory=list)
    stopped: bool = False
    iteration: int = 0
    next_point: int = 0
    flushed: float = field(default_factory=time.monotonic)
    saved: float = field(default_factory=time.monotonic)

    def __call__(self, step: Step) -> bool:
        now, self.iteration = time.monotonic(), self.iteration + 1
        if now - self.flushed > FLUSH_SECONDS and self.points:
            self.tracker.log(self.run.run_id, self.points, {})
            self.points, self.flushed = [], time.monotonic()
        if self.iteration >= self.next_point:
            self.next_point = self.iteration + (self.iteration > FULL_CURVE) * self.iteration // 200
            self.points.append(("relative_error", step.relative_error, self.iteration))
            if self.config.loss.name != "ls":
                self.points.append(("loss", step.loss, self.iteration))
        if now - self.saved > self.config.checkpoint_seconds:
            self.save(step.fit())
        self.stopped = self.should_stop()
        return bool(self.also and self.also(step)) or self.stopped

    def save(self, so_far: Fit) -> None:
        """Save the better of ``so_far`` and the earlier starts."""
        min([*self.starts, so_far], key=lambda fit: fit.loss).save(self.run.folder / "fit.npz")
        self.saved = time.monotonic()

    def last_points(self) -> list[Point]:
        """Return the unsent curve, ending in the returned fit's scores."""
        curve = [point for point in self.points if point[2] < self.iteration]
        return curve + [(key, value, self.iteration) for key, value in self.run.metrics.items()]


def fit_into(
    run: Run,
    tracker: Tracker,
    config: Config,
    data: Data,
    should_stop: Callable[[], bool] = bool,
    callback: Callable[[Step], Any] | None = None,
) -> Fit:
    """Fit, score and save, then end ``run``. A signal ends it as KILLED with the fit so far."""
    options, held = decompose_options(config) | {"mask": data.mask}, None
    run.tags |= {"data_hash": data.hash, "fingerprint": fingerprint(config, data)}
    if config.holdout:
        held = selection.holdout(data.x, config.holdout, config.seed, data.mask, options["absent"])
        options["mask"] = held.mask
    with ExitStack() as stack:
        x = stack.enter_context(placed(data.x, config))
        options |= _rank(x, config, options, run)
        signals = stack.enter_context(interrupts.deferred())
        monitor = Monitor(run, tracker, config, lambda: bool(signals) or should_stop(), callback)
        try:
            fit = _fit(x, config, options, monitor)
        except KeyboardInterrupt as interrupt:
            if (so_far := getattr(interrupt, "fit", None)) is not None:
                monitor.save(so_far)
            raise
        fit.save(run.folder / "fit.npz")
        run.tags["fit_status"] = fit.status
        run.metrics |= outputs.scores(fit, config, data, held)
        diagnostics.write_tables(fit, run.folder)
        if config.pictures:
            outputs.draw(fit, config, data, run.folder)
        if not monitor.stopped:
            diagnostics.diagnose(fit, monitor.starts, config, data, run)
        run.end(tracker, "KILLED" if monitor.stopped else "FINISHED", "", *monitor.last_points())
    return fit


def _fit(x: Any, config: Config, options: dict[str, Any], monitor: Monitor) -> Fit:
    """Return the fit. Random restarts are those of `selection.stability`, kept for comparing."""
    fit = partial(
        ntdlab.decompose,
        x,
        config.model.name,
        progress=config.progress,
        callback=monitor,
        **options,
    )
    if config.restarts <= 1 or options["init"] == "nndsvd" or not isinstance(options["init"], str):
        return fit()
    left, starts = config.max_seconds, monitor.starts
    for seed in np.random.SeedSequence(config.seed).generate_state(config.restarts):
        starts.append(fit(seed=int(seed), restarts=1, max_seconds=left))
        if left is not None:
            left -= starts[-1].history.seconds.iloc[-1]
        if starts[-1].status == "interrupted" or (left is not None and left <= 0):
            break
    best = min(starts, key=lambda start: start.loss)
    cut_short = starts[-1].status in ("interrupted", "max_seconds")
    status = starts[-1].status if cut_short else best.status
    return replace(best, status=status, restart_losses=tuple(start.loss for start in starts))


def _rank(x: Any, config: Config, options: dict[str, Any], run: Run) -> dict[str, Any]:
    """Return the rank as an option. A single fit at a chosen rank carries on from the search's."""
    rank = config.model.rank
    if rank is None:
        raise ValueError("this dataset has no default rank: give model.rank, a number or auto")
    if rank != "auto":
        return {"rank": rank}
    search = {key: value for key, value in asdict(config.selection).items() if value is not None}
    search |= options | {"restarts": max(2, config.restarts)}
    choice = selection.select_rank(x, config.model.name, **search)
    diagnostics.write_choice(choice, config, run)
    return {"rank": choice.rank} | ({"init": choice.fit} if config.restarts == 1 else {})
