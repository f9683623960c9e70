"""One tracked fit, from its settings to the files in its folder."""

import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from typing import Any

import ntdlab

from . import interrupts, outputs
from .arguments import decompose_options, input_files
from .datasets import Data
from .provenance import code_tags, digest
from .runs import Run
from .schema import Config
from .tracking import Point, Tracker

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
    also: Callable[[Any], Any] | None = None
    points: list[Point] = field(default_factory=list)
    iteration: int = 0
    next_point: int = 0
    flushed: float = field(default_factory=time.monotonic)
    saved: float = field(default_factory=time.monotonic)

    def __call__(self, step: Any) -> bool:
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
            step.fit().save(self.run.folder / "fit.npz")
            self.saved = time.monotonic()
        return bool(self.also and self.also(step)) or self.should_stop()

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
    callback: Callable[[Any], Any] | None = None,
) -> Any:
    """Fit, score and save, then end ``run``. A signal ends it as KILLED with the fit so far."""
    options = decompose_options(config)
    run.tags |= {"data_hash": data.hash, "fingerprint": fingerprint(config, data)}
    mask, held_out = outputs.split(config, data)
    rank = _rank(config, data.x, options | {"mask": mask}, run)
    with interrupts.deferred() as signals:
        monitor = Monitor(run, tracker, config, lambda: bool(signals) or should_stop(), callback)
        try:
            fit = ntdlab.decompose(
                data.x,
                config.model.name,
                rank,
                mask=mask,
                progress=config.progress,
                callback=monitor,
                **options,
            )
        except KeyboardInterrupt as interrupt:
            if (so_far := getattr(interrupt, "fit", None)) is not None:
                so_far.save(run.folder / "fit.npz")
            raise
        fit.save(run.folder / "fit.npz")
        run.tags["fit_status"] = fit.status
        run.metrics |= outputs.scores(fit, config, data, held_out)
        outputs.write_tables(fit, run.folder)
        if config.pictures:
            outputs.draw(fit, run.folder)
        killed = fit.status == "interrupted" and monitor.should_stop()
        run.end(tracker, "KILLED" if killed else "FINISHED", "", *monitor.last_points())
    return fit


def _rank(config: Config, x: Any, options: dict[str, Any], run: Run) -> Any:
    rank = config.model.rank
    if rank is None:
        raise ValueError(
            "this dataset has no default rank: add model.rank=3, say, or model.rank=auto"
        )
    if rank != "auto":
        return tuple(rank) if isinstance(rank, list) else rank
    chosen = {key: value for key, value in asdict(config.selection).items() if value is not None}
    choice = ntdlab.select_rank(x, config.model.name, **chosen, **options)
    outputs.write_choice(choice, run)
    return choice.rank
