"""From the words of a sweep to its jobs."""

import itertools
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from hydra.core.override_parser.types import Override

from .compose import Composer, Job, name_for
from .targets import UnknownSettingError
from .words import differences, key_of, parse, swept_words

PICTURES_UP_TO = 40


def axes(composer: Composer, words: Sequence[str]) -> dict[str, Override]:
    """Return every setting of a sweep by its key: a ready sweep's, then the command's."""
    ready = composer.hydra_config(words).hydra.sweeper.params or {}
    parsed = map(parse, [*(f"{key}={value}" for key, value in ready.items()), *words])
    return {
        override.key_or_group: override
        for override in parsed
        if not override.is_hydra_override() and override.key_or_group != "sweep"
    }


def values(override: Override) -> list[str]:
    """Return a word for each value that a setting takes in a grid."""
    if not override.is_sweep_override():
        return [override.input_line or ""]
    if not override.is_discrete_sweep():
        raise ValueError(
            f"{override.input_line!r} is not a grid: list the values or use range(), or search "
            "the interval with hydra/sweeper=optuna"
        )
    if not (words := swept_words(override)):
        raise ValueError(f"the sweep is empty: {override.key_or_group} has no values")
    return words


def plan(composer: Composer, words: Sequence[str]) -> list[Job]:
    """Compose every job of a grid, so that a mistake shows before any runs."""
    grid = itertools.product(*map(values, axes(composer, words).values()))
    points = [list(point) for point in grid]
    jobs = list({job.command: job for job in (job_at(composer, words, p) for p in points)}.values())
    refuse_unused(points[0], jobs)
    for job in jobs if len(jobs) <= PICTURES_UP_TO else ():
        job.config.pictures = job.config.pictures is not False
    return named(jobs)


def job_at(composer: Composer, words: Sequence[str], point: Sequence[str], base: Any = None) -> Job:
    """Return the job at one point. Where a group is swept, its options take what they know."""
    ready = [word for word in words if key_of(word) in ("sweep", "hydra.searchpath")]
    try:
        config = composer.config([*ready, *point], base)
    except UnknownSettingError as error:
        group = axes(composer, words).get(error.key.partition(".")[0])
        rest = [word for word in point if key_of(word) != error.key]
        if group is None or not group.is_sweep_override() or len(rest) == len(point):
            raise
        return job_at(composer, words, rest, base)
    if config.experiment or config.repeat or config.quick or config.redraw:
        raise ValueError("a figure or a repeat cannot be swept: leave out -m")
    # The ready sweep may set more than its grid does.
    needs_ready = ready and composer.settings([*ready, *point]) != composer.settings(point)
    alone = [*ready, "hydra.mode=RUN"] if needs_ready else []
    return Job(name_for(config, point), point, config, composer.command([*alone, *point]))


def refuse_unused(point: Sequence[str], jobs: Sequence[Job]) -> None:
    """Raise for a setting of ``point`` that no option of its group takes."""
    used = {key_of(word) for job in jobs for word in job.overrides}
    for key in (key for key in map(key_of, point) if key not in used):
        raise UnknownSettingError(f"there is no setting {key} in any job of this sweep", key)


def named(jobs: Sequence[Job]) -> list[Job]:
    """Return the jobs, each named by what sets it apart."""
    names = differences([job.overrides for job in jobs])
    return [replace(job, name=name or job.name) for job, name in zip(jobs, names, strict=True)]
