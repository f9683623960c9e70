"""A parent run and the fits that it farms out: the part that sweeps and figures share."""

import multiprocessing
import os
import platform
import signal
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from ..config.compose import Job
from ..config.schema import Config
from ..datasets import Data
from ..tracking.runs import Run
from ..tracking.tracker import PARENT_TAG, Tracker
from . import interrupts
from .fitting import fit_into

SAVING_SECONDS = 60.0
THREAD_VARIABLES = ("OMP", "OPENBLAS", "MKL", "BLIS")
_loaded: dict[str, Data] = {}


@dataclass(frozen=True)
class ParentRun:
    """All that a worker needs to run one of ``parent``'s jobs.

    A signal reaches workers as a file in the parent's folder, which works on a cluster too.
    """

    parent: Run
    tracker: Tracker
    working_folder: Path = field(default_factory=Path.cwd)
    began: float = field(default_factory=time.time)

    @property
    def stop_file(self) -> Path:
        return self.parent.folder / ".stop"

    def data(self, config: Config) -> Data:
        """Return a job's data. Each process keeps the last, which the next job often wants."""
        key = repr((self.began, config.dataset, config.model.unfold))
        if key not in _loaded:
            _loaded.clear()
            _loaded[key] = config.dataset.prepare(config.model.unfold)
        return _loaded[key]

    def run(
        self, job: Job, callback: Callable[[Any], Any] | None = None, /, **tags: str
    ) -> Run | None:
        """Run ``job`` as a child, unless told to stop. A failure is recorded, not raised."""
        if multiprocessing.parent_process() is not None:
            os.chdir(self.working_folder)
            for number in interrupts.SIGNALS:
                signal.signal(number, signal.SIG_IGN)
        if self.stop_file.exists():
            return None
        tags["process"] = _this_process()
        tags |= {PARENT_TAG: self.parent.run_id} if self.parent.run_id else {}
        run = Run.start(self.tracker, self.parent.folder, job.name, asdict(job.config), **tags)
        config = replace(job.config, progress=bool(job.config.progress))
        try:
            with run.ending(self.tracker):
                fit_into(run, self.tracker, config, self.data(config), self._poll(), callback)
        except Exception:
            if os.environ.get("HYDRA_FULL_ERROR"):
                raise
        return run

    @contextmanager
    def working(self, threads: int) -> Iterator[None]:
        """Hold new workers to ``threads`` each, and on a signal let them save before stopping."""

        def stop(number: int, frame: Any) -> None:
            if not self.stop_file.exists():
                self.stop_file.touch()
                deadline = time.monotonic() + SAVING_SECONDS
                while self._others_running() and time.monotonic() < deadline:
                    time.sleep(0.2)
            elif number == signal.SIGTERM:
                return
            interrupts.interrupt(number)

        before = dict(os.environ)
        for name in (f"{prefix}_NUM_THREADS" for prefix in THREAD_VARIABLES):
            allowed = os.environ.get(name, "")
            os.environ[name] = str(min(int(allowed), threads) if allowed.isdigit() else threads)
        os.environ["PYTHONPATH"] = os.pathsep.join(sys.path)
        try:
            with interrupts.handled_by(stop):
                yield
        except KeyboardInterrupt:
            self.end_strays("KILLED")
            raise
        finally:
            os.environ.clear()
            os.environ.update(before)

    def end_strays(self, status: str, error: str = "") -> list[Run]:
        """End the children whose processes are gone, and return them."""
        strays = [child for child in self.parent.children() if child.status == "RUNNING"]
        for child in strays:
            child.end(self.tracker, status, error)
        return strays

    def _others_running(self) -> bool:
        return any(
            child.status == "RUNNING" and child.tags["process"] != _this_process()
            for child in self.parent.children()
        )

    def _poll(self) -> Callable[[], bool]:
        """Return a test for the stop file that looks at the disk five times a second at most."""
        checked, stop = time.monotonic(), False

        def should_stop() -> bool:
            nonlocal checked, stop
            if not stop and time.monotonic() - checked > 0.2:
                checked, stop = time.monotonic(), self.stop_file.exists()
            return stop

        return should_stop


def _this_process() -> str:
    return f"{platform.node()}:{os.getpid()}"
