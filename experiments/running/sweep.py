"""A sweep: one parent run, a child per job on Hydra's launcher, resumed where it stopped."""

import json
from collections.abc import Callable, Sequence
from dataclasses import asdict
from functools import lru_cache, partial
from pathlib import Path

import joblib
from filelock import FileLock, Timeout
from hydra._internal.callbacks import Callbacks
from hydra.core.plugins import Plugins
from hydra.types import HydraContext
from omegaconf import DictConfig

from ..config.compose import Composer, Job, label, name_for
from ..config.schema import typed
from ..tracking.provenance import code_tags, digest
from ..tracking.runs import Run, reason, shown
from ..tracking.tracker import Tracker
from . import outputs, sweep_report
from .fitting import fingerprint
from .parent_run import ParentRun

PICTURES_UP_TO = 40


def plan(composer: Composer, words: Sequence[str]) -> list[Job]:
    """Compose every job, so that a mistake shows before any runs. Names say what differs."""
    grid = composer.grid(words)
    shared = set(grid[0]).intersection(*grid)
    jobs = []
    for overrides in grid:
        config = composer.config([*(w for w in words if w.startswith("sweep=")), *overrides])
        if config.experiment or config.repeat:
            raise ValueError("a figure or a repeat cannot be swept: leave out -m")
        if config.pictures is None and len(grid) <= PICTURES_UP_TO:
            config.pictures = True
        name = label([word for word in overrides if word not in shared])
        jobs.append(Job(name or name_for(config, overrides), overrides, config))
    return jobs


def read_plan(folder: Path) -> list[Job]:
    """Return the jobs of the sweep in ``folder``."""
    return [_job(entry) for entry in _entries(folder)]


def run_sweep(
    jobs: Sequence[Job],
    composer: Composer,
    words: Sequence[str],
    tracker: Tracker,
    results: Path,
) -> bool:
    """Run the jobs that are not done yet and report on all of them; return whether all finished."""
    keys = _fingerprints(jobs, tracker)
    parent = _parent(jobs, digest(keys, tracker.uri, jobs[0].config.project), tracker, results)
    try:
        lock = FileLock(parent.folder / ".lock").acquire(blocking=False)
    except Timeout:
        raise ValueError(f"this sweep is already running, in {shown(parent.folder)}") from None
    parent_run = ParentRun(parent, tracker)
    with lock, parent.ending(tracker):
        _reopen(parent_run, jobs, keys)
        done = len(_attempts(parent))
        print(f"{len(jobs)} jobs" + f", of which {done} are already done" * bool(done))
        _run_missing(parent_run, len(jobs), partial(_launch, parent_run, composer, words))
        runs = [run for _, run in sorted(_attempts(parent).items())]
        best = sweep_report.write(jobs, runs, parent, composer.flags)
        for run in best:
            if (config := jobs[int(run.tags["job"])].config).pictures is None:
                outputs.draw(run.fit, config, parent_run.data(config), run.folder)
                tracker.upload(run.run_id, run.folder.glob("*.png"))
        parent.end(tracker, "FINISHED" if best else "FAILED")
    print(f"Saved in {shown(parent.folder)}\nMLflow run {parent.run_id}")
    return all(run.status == "FINISHED" for run in runs)


def _fingerprints(jobs: Sequence[Job], tracker: Tracker) -> list[str]:
    reader, keys = ParentRun(Run(Path(), ""), tracker), {}
    by_data = sorted(enumerate(jobs), key=lambda pair: repr(pair[1].config.dataset))
    for index, job in by_data:
        try:
            keys[index] = fingerprint(job.config, reader.data(job.config))
        except Exception:  # The job will meet the same fault, and record it as its own.
            keys[index] = digest(asdict(job.config), code_tags()["code_hash"])
    return [keys[index] for index in range(len(jobs))]


def _parent(jobs: Sequence[Job], key: str, tracker: Tracker, results: Path) -> Run:
    """Return the latest sweep of the same jobs on the same data and code, or start one."""
    first = jobs[0]
    for record in sorted((results / "sweeps").glob("*/run.json"), reverse=True):
        earlier = Run.read(record.parent)
        if first.config.resume and earlier.tags["sweep"] == key:
            tracked = tracker.is_active(earlier.run_id)
            if tracked or not tracker.online:
                return earlier
    shared = [word for word in first.overrides if all(word in job.overrides for job in jobs)]
    swept = sweep_report.swept_values(jobs)
    varied = ", ".join(key.removeprefix("model.") for key in swept)
    name = first.config.name or f"{varied} sweep: {label(shared)}"
    settings = {word.partition("=")[0].lstrip("+"): word.partition("=")[2] for word in shared}
    settings |= {key: ",".join(dict.fromkeys(values)) for key, values in swept.items()}
    settings["project"] = first.config.project
    return Run.start(tracker, results / "sweeps", name.strip(": "), settings, sweep=key)


def _reopen(parent_run: ParentRun, jobs: Sequence[Job], keys: Sequence[str]) -> None:
    """Write the plan, and set aside every earlier attempt that does not count as done."""
    parent, tracker = parent_run.parent, parent_run.tracker
    (parent.folder / "jobs.json").write_text(json.dumps([asdict(job) for job in jobs], indent=1))
    parent_run.stop_file.unlink(missing_ok=True)
    parent_run.end_strays("KILLED")
    for index, run in _attempts(parent).items():
        if run.status != "FINISHED" or run.tags["fingerprint"] != keys[index]:
            _set_aside(run, tracker)
    if parent.status != "RUNNING":
        parent.status = "RUNNING"
        tracker.set_status(parent.run_id, "RUNNING")


def _attempts(parent: Run) -> dict[int, Run]:
    return {int(run.tags["job"]): run for run in parent.children() if "job" in run.tags}


def _set_aside(run: Run, tracker: Tracker) -> None:
    """Take an attempt out of the sweep, so that its job runs again. Its folder stays."""
    tracker.retire(run.run_id)
    del run.tags["job"]
    run.write()


def _run_missing(parent_run: ParentRun, count: int, launch: Callable[[Sequence[int]], str]) -> None:
    """Launch until every job has an attempt, even if workers crash."""
    while missing := sorted({*range(count)} - {*_attempts(parent_run.parent)}):
        cause = launch(missing)
        if not {*missing} & {*_attempts(parent_run.parent)}:
            raise ValueError(f"no job could be started: {cause}")
        cut_off = parent_run.end_strays("FAILED", f"its worker died: {cause}")
        # One crash takes joblib's whole pool down, so try the suspects one at a time.
        for run in cut_off if len(cut_off) > 1 else ():
            index = int(run.tags["job"])
            _set_aside(run, parent_run.tracker)
            parent_run.end_strays("FAILED", f"its worker died: {launch([index])}")


def _launch(
    parent_run: ParentRun, composer: Composer, words: Sequence[str], jobs: Sequence[int]
) -> str:
    """Hand the jobs' numbers to Hydra's launcher, and return its complaint, if it has one."""
    folder = parent_run.parent.folder.relative_to(parent_run.working_folder) / ".launcher"
    hydra_words = [word for word in words if word.lstrip("+~").startswith("hydra")]
    config = composer.hydra_config([f"hydra.sweep.dir={folder}", *hydra_words])
    settings, cores = config.hydra.launcher, joblib.cpu_count()
    if "n_jobs" in settings:
        threads = max(1, cores // min(joblib.effective_n_jobs(settings.n_jobs), len(jobs)))
    else:
        threads = (settings.cpus_per_task or 1) if "cpus_per_task" in settings else cores
    context = HydraContext(composer.loader, Callbacks(config))
    launcher = Plugins.instance().instantiate_launcher(
        context, partial(_run_job, parent_run), config
    )
    try:
        with parent_run.working(threads):
            for outcome in launcher.launch([[f"+job={n}"] for n in jobs], initial_job_idx=0):
                _ = outcome.return_value  # Raises what the job raised before it had a run.
    except Exception as error:
        return reason(error).strip().splitlines()[0]
    return "no reason was given"


def _run_job(parent_run: ParentRun, launched: DictConfig) -> None:
    job = _job(_entries(parent_run.parent.folder)[launched.job])
    if run := parent_run.run(job, job=str(launched.job)):
        print(f"  {run.name}: {run.error or run.status.lower()}", flush=True)


@lru_cache(maxsize=1)
def _entries(folder: Path) -> list[dict]:
    return json.loads((folder / "jobs.json").read_text())


def _job(entry: dict) -> Job:
    return Job(entry["name"], entry["overrides"], typed(entry["config"]))
