"""The mistakes that can be found before any fit has run."""

import warnings
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace

import ntdlab
from ntdlab.fit import Fit

from ..config.arguments import chosen, decompose_options
from ..config.compose import Job
from ..config.schema import Config, Hide
from ..datasets import Data
from .outputs import METRICS, possible_metrics

_TABLE_COLUMNS = ("status", "fit_status", "error", "run_id", "folder", "name", "seed")


def check_settings(config: Config) -> None:
    """Refuse settings that no data could make right."""
    if config.model.rank is None:
        raise ValueError("this dataset has no default rank: give model.rank, a number or auto")
    for name in ("bootstrap", "consensus"):
        if (count := getattr(config.trust, name)) < 0 or count == 1:
            raise ValueError(f"trust.{name} is a count of at least 2, or 0 for none; got {count}")
    if not config.holdout and config.hide != Hide():
        raise ValueError("hide shapes the cells that holdout hides: add holdout=0.1")
    for name in config.metrics:
        if name in METRICS + _TABLE_COLUMNS or name.startswith("sparseness_"):
            raise ValueError(f"ntdlab uses the name {name} itself: give metrics.{name} another")


def check_jobs(jobs: Sequence[Job], data_of: Callable[[Config], Data | None]) -> None:
    """Refuse a sweep if the library would refuse one of its jobs, or none has ``best_by``.

    A job whose data cannot be read is left to record that as its own failure.
    """
    distinct = {repr(replace(job.config, seed=0)): job for job in jobs}
    metrics: dict[str, None] = {}
    for job in sorted(distinct.values(), key=lambda job: repr(job.config.dataset)):
        try:
            check_settings(job.config)
            if (data := data_of(job.config)) is not None:
                metrics |= dict.fromkeys(possible_metrics(job.config, data))
                _pose(job.config, data)
        except (ValueError, TypeError) as error:
            raise ValueError(f"nothing was run, since {job.name} is refused: {error}") from error
    if (wanted := jobs[0].config.best_by) and metrics and wanted not in metrics:
        raise ValueError(f"best_by={wanted} is not among the metrics: {', '.join(metrics)}")


def _pose(config: Config, data: Data) -> None:
    """Have the library check the problem, by a fit of no iterations."""
    options = decompose_options(config) | {"max_iter": 0, "restarts": 1, "mask": data.mask}
    if config.device or config.dask.address or config.dask.chunks or config.model.rank == "auto":
        return  # The data belongs elsewhere, or the problem is not settled yet.
    if not isinstance(options["init"], Fit):
        options["init"] = "random"
    with warnings.catch_warnings(action="ignore"), suppress(MemoryError):
        ntdlab.decompose(data.x, chosen(config.model), config.model.rank, progress=False, **options)
