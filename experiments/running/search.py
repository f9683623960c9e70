"""A search: Optuna proposes settings by ask and tell, and each trial is a job for each seed.

The sampler is seeded and the trials' scores are on disk, so a search is resumed by asking again
from the start: the same trials come up, and those that are done cost nothing.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from itertools import product
from statistics import fmean
from typing import Any

from hydra.core.override_parser.types import IntervalSweep, Override, RangeSweep

from ntdlab.checks.arguments import choice, whole_number

from ..config import grid
from ..config.compose import Job
from ..config.words import key_of, label
from ..tracking.runs import Run
from .parent_run import Command
from .preflight import check_jobs
from .sweep import conclude, open_sweep, write_plan
from .sweep_report import SEEDS, goal


class Space:
    """The settings of a search: those that Optuna chooses, the fixed ones and the seeds."""

    def __init__(self, command: Command, words: Sequence[str], base: dict[str, Any] | None) -> None:
        self._composer, self._words, self._base = command.composer, words, base
        self._axes = grid.axes(command.composer, words)
        self.distributions = {
            key: _distribution(override)
            for key, override in self._axes.items()
            if override.is_sweep_override() and key not in SEEDS
        }
        if not self.distributions:
            raise ValueError("there is nothing to search: give a setting an interval() or choices")

    def jobs(self, chosen: Mapping[str, Any]) -> list[Job]:
        """Return the jobs of the trial with these values: one for each seed."""
        words = (
            [f"{override.get_key_element()}={_shown(chosen[key])}"]
            if key in chosen
            else grid.values(override)
            for key, override in self._axes.items()
        )
        jobs = (grid.job_at(self._composer, self._words, p, self._base) for p in product(*words))
        varied = [key for key, override in self._axes.items() if override.is_sweep_override()]
        return [
            replace(job, name=label([w for w in job.overrides if key_of(w) in varied]))
            for job in jobs
        ]

    def samples(self) -> list[Job]:
        """Return jobs that cover every choice and the middle of every interval, for checking."""
        tried = {key: _typical(spread) for key, spread in self.distributions.items()}
        first = {key: values[0] for key, values in tried.items()}
        points = [first | {key: value} for key, values in tried.items() for value in values]
        return [job for point in points for job in self.jobs(point)]


def run_search(command: Command, words: Sequence[str], base: dict[str, Any] | None = None) -> bool:
    """Run the trials that are not done yet and report on all; return whether all finished.

    ``base`` stands in for the config files.
    """
    import optuna

    settings = command.composer.hydra_config(words).hydra.sweeper
    samplers = {"tpe": optuna.samplers.TPESampler, "random": optuna.samplers.RandomSampler}
    sampler = choice(settings.sampler, "hydra.sweeper.sampler", samplers)
    count = whole_number(settings.n_trials, "hydra.sweeper.n_trials", 1)
    at_a_time = whole_number(settings.n_jobs, "hydra.sweeper.n_jobs", 1)
    space = Space(command, words, base)
    samples = space.samples()
    grid.refuse_unused([f"{key}=" for key in space.distributions], samples)
    check_jobs(samples, command.data)
    metric, maximize = goal(samples[0].config)
    identity = command.keys(samples), space.distributions, sampler, settings.seed, at_a_time
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(
        sampler=samplers[sampler](seed=settings.seed),
        direction="maximize" if maximize else "minimize",
    )
    jobs, runs = dict[str, Job](), dict[str, Run]()
    with open_sweep(
        samples, replace(command, words=words), "search", (identity, metric, maximize)
    ) as parent:
        done = len(parent.attempts())
        print(f"{count} trials" + f"; {done} jobs are already done" * bool(done), flush=True)
        for asked in range(0, count, at_a_time):
            trials = [study.ask(space.distributions) for _ in range(min(at_a_time, count - asked))]
            planned = [space.jobs(trial.params) for trial in trials]
            batch = [job for own in planned for job in own]
            jobs |= {job.name: job for job in batch}
            write_plan(list(jobs.values()), parent.run)
            runs |= {run.name: run for run in parent.complete(batch)}
            for trial, own in zip(trials, planned, strict=True):
                ended = [runs[job.name] for job in own]
                score = fmean(run.metrics.get(metric, math.nan) for run in ended)
                if math.isnan(score) or any(run.status != "FINISHED" for run in ended):
                    study.tell(trial, state=optuna.trial.TrialState.FAIL)
                else:
                    study.tell(trial, score)
        return conclude(parent, list(jobs.values()), [runs[name] for name in jobs], searched=True)


def _distribution(override: Override) -> Any:
    from optuna import distributions

    sweep = override.value()
    if isinstance(sweep, IntervalSweep):
        whole = isinstance(sweep.start, int) and isinstance(sweep.end, int)
        kind: Any = distributions.IntDistribution if whole else distributions.FloatDistribution
        return kind(sweep.start, sweep.end, log="log" in sweep.tags)
    if isinstance(sweep, RangeSweep) and isinstance(steps := sweep.range(), range) and steps:
        return distributions.IntDistribution(min(steps), max(steps), step=abs(steps.step))
    return distributions.CategoricalDistribution(
        [w.partition("=")[2] for w in grid.values(override)]
    )


def _typical(distribution: Any) -> list[Any]:
    if hasattr(distribution, "choices"):
        return list(distribution.choices)
    low, high = distribution.low, distribution.high
    return [low, high] if isinstance(low, int) else [(2 * low + high) / 3, (low + 2 * high) / 3]


def _shown(value: Any) -> Any:
    """Round a proposal, so that the job's command can be read and typed."""
    return float(f"{value:.6g}") if isinstance(value, float) else value
