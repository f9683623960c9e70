"""One job of a sweep or a figure, as the process that fits it sees it."""

import multiprocessing
import os
import platform
import shutil
import signal
import time
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import ntdlab

from ..config.compose import Job
from ..config.schema import Config, as_settings, targets
from ..datasets import Data
from ..tracking.runs import Run
from ..tracking.tracker import PARENT_TAG, Tracker
from ..tracking.user_code import source_files
from . import interrupts
from .fitting import fit_into

_INHERITED = ("figure", "variant", "quick", "sweep", "config_dir", "config_name")
_loaded: dict[str, Data] = {}


@dataclass(frozen=True)
class Worker:
    """All that a process needs to run one of ``parent``'s jobs.

    A signal reaches workers as a file in the parent's folder, which works on a cluster too.
    """

    parent: Run
    tracker: Tracker
    announce: bool
    working_folder: Path = field(default_factory=Path.cwd)
    began: float = field(default_factory=time.time)

    @property
    def stop_file(self) -> Path:
        return self.parent.folder / ".stop"

    def run(self, job: Job, key: str, callback: Callable[[Any], Any] | None = None) -> None:
        """Run ``job`` as a child, unless told to stop. A failure is recorded, not raised."""
        os.chdir(self.working_folder)
        if multiprocessing.parent_process() is not None:
            for number in interrupts.SIGNALS:
                signal.signal(number, signal.SIG_IGN)
        latest = self.parent.folder / ".attempts" / key
        earlier = Run.read(self.parent.folder / latest.read_text()) if latest.exists() else None
        requeued = earlier is not None and "superseded" not in earlier.tags
        if self.stop_file.exists() or (earlier and requeued and earlier.status == "FINISHED"):
            return
        run = self._start(job, key)
        if earlier and (requeued or "stopped_by" in earlier.tags):
            self._carry_on(earlier, run)
        latest.parent.mkdir(exist_ok=True)
        (draft := latest.with_suffix(".new")).write_text(run.folder.name)
        draft.replace(latest)
        config = replace(job.config, progress=bool(job.config.progress))
        try:
            with run.ending(self.tracker), warnings.catch_warnings():
                warnings.simplefilter("ignore", ntdlab.ConvergenceWarning)  # fit_status has it.
                data = loaded(config, self.began)
                fit_into(run, self.tracker, config, data, self._poll(), callback)
        except Exception:
            if os.environ.get("HYDRA_FULL_ERROR"):
                raise
        if self.announce:
            print(
                f"  {run.name}: {run.error or run.tags.get('fit_status', run.status.lower())}",
                flush=True,
            )

    def set_aside(self, attempt: Run) -> None:
        """Take an attempt out of the parent, so that its job runs again. Its folder stays."""
        if attempt.status == "RUNNING":
            attempt.end(self.tracker, "KILLED")
        self.tracker.retire(attempt.run_id)
        attempt.tags["superseded"], attempt.sent = "True", True
        attempt.write()

    def _start(self, job: Job, key: str) -> Run:
        parent = self.parent
        tags = {name: parent.tags[name] for name in _INHERITED if name in parent.tags}
        tags |= {"depth": "1", "job": key, "process": this_process(), "command": job.command}
        tags |= {PARENT_TAG: parent.run_id} if parent.run_id else {}
        files = source_files(targets(job.config))
        return Run.start(
            self.tracker, parent.folder, job.name, as_settings(job.config), files, tags
        )

    def _carry_on(self, earlier: Run, run: Run) -> None:
        for name in ("fit.npz", "metrics.csv") if (earlier.folder / "fit.npz").exists() else ():
            if (earlier.folder / name).exists():
                shutil.copyfile(earlier.folder / name, run.folder / name)
            run.tags["carried_on_from"] = earlier.folder.name
        self.set_aside(earlier)

    def _poll(self) -> Callable[[], bool]:
        """Return a test for the stop file that looks at the disk five times a second at most."""
        checked, stop = time.monotonic(), False

        def should_stop() -> bool:
            nonlocal checked, stop
            if not stop and time.monotonic() - checked > 0.2:
                checked, stop = time.monotonic(), self.stop_file.exists()
            return stop

        return should_stop


def loaded(config: Config, command_began: float) -> Data:
    """Return a job's data. Each process keeps the last, which the next job often wants."""
    key = repr((command_began, config.dataset, config.model.unfold))
    if key not in _loaded:
        _loaded.clear()
        _loaded[key] = config.dataset.prepare(config.model.unfold)
    return _loaded[key]


def this_process() -> str:
    """Return the host and the id of this process."""
    return f"{platform.node()}:{os.getpid()}"
