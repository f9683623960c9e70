"""A sweep: one parent run, and a child for each point of a grid."""

import json
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any

from ..config.compose import Job
from ..config.schema import as_settings, targets
from ..config.words import label
from ..tracking.runs import Run, shown
from ..tracking.user_code import source_files
from . import sweep_report
from .parent_run import Command, ParentRun
from .preflight import check_jobs


def run_sweep(jobs: Sequence[Job], command: Command) -> bool:
    """Run the jobs that are not done yet and report on all of them; return whether all finished."""
    check_jobs(jobs, command.data)
    keys = command.keys(jobs)
    with open_sweep(jobs, command, "sweep", keys) as parent:
        write_plan(jobs, parent.run)
        done = len(parent.attempts())
        print(f"{len(jobs)} jobs" + f", of which {done} are already done" * bool(done), flush=True)
        return conclude(parent, jobs, parent.complete(jobs, keys))


def open_sweep(
    jobs: Sequence[Job], command: Command, kind: str, identity: Any
) -> AbstractContextManager[ParentRun]:
    """Open the parent of a sweep or a search, named by what its ``jobs`` vary and share."""
    first = jobs[0]
    shared = [word for word in first.overrides if all(word in job.overrides for job in jobs)]
    varied = ", ".join(key.removeprefix("model.") for key in sweep_report.swept_values(jobs))
    name = first.config.name or f"{varied} {kind}: {label(shared)}".strip(": ")
    files = source_files({target for job in jobs for target in targets(job.config)})
    settings = {"project": first.config.project, kind: list(command.words)}
    return ParentRun.opened(
        command, "sweeps", name, settings, files, {"sweep": name}, identity, first.config.resume
    )


def write_plan(jobs: Sequence[Job], parent: Run) -> None:
    """Write jobs.json, from which the jobs can be repeated."""
    entries = [vars(job) | {"config": as_settings(job.config)} for job in jobs]
    (parent.folder / "jobs.json").write_text(json.dumps(entries, indent=1))


def conclude(
    parent: ParentRun, jobs: Sequence[Job], runs: Sequence[Run], searched: bool = False
) -> bool:
    """Report on the jobs and end their parent; return whether all of them finished."""
    report = sweep_report.Report(jobs, runs, parent, searched)
    report.write()
    for index in report.best:
        if jobs[index].config.pictures is None:
            parent.illustrate(runs[index], jobs[index].config)
    parent.end("FINISHED" if report.best else "FAILED", report.description())
    print(f"Saved in {shown(parent.run.folder)}\nMLflow run {parent.run.run_id or 'not tracked'}")
    return bool(report.best) and all(run.status == "FINISHED" for run in runs)
