"""The parent of a sweep's or a figure's fits, which does each once however often it is resumed."""

import os
import signal
import sys
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import filterfalse
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from ..config.compose import Composer, Job
from ..config.schema import Config
from ..datasets import Data
from ..tracking.provenance import digest
from ..tracking.runs import Run, flattened, read_settings, shown
from ..tracking.tracker import PARENT_TAG, Tracker
from ..tracking.ui import runs_page
from . import interrupts, outputs
from .fitting import fingerprint
from .launchers import Launcher
from .workers import Worker, loaded, this_process

SAVING_SECONDS = 60.0
THREAD_VARIABLES = ("OMP", "OPENBLAS", "MKL", "BLIS")


@dataclass(frozen=True)
class Command:
    """What was typed, and what it works with."""

    words: Sequence[str]
    composer: Composer
    tracker: Tracker
    began: float = field(default_factory=time.time)

    @property
    def tags(self) -> dict[str, str]:
        """The tags by which a run can be repeated."""
        return self.composer.tags | {"command": self.composer.command(self.words)}

    def data(self, config: Config) -> Data | None:
        """Return a job's data, or None where the job will meet a fault, and record it."""
        try:
            return loaded(config, self.began)
        except Exception:
            return None

    def keys(self, jobs: Sequence[Job]) -> list[str]:
        """Return for each job a hash of its name, settings, data and code."""
        by_data = sorted(enumerate(jobs), key=lambda pair: repr(pair[1].config.dataset))
        found = {
            n: digest(job.name, fingerprint(job.config, self.data(job.config)))
            for n, job in by_data
        }
        return [found[n] for n in range(len(jobs))]


class ParentRun:
    """Runs jobs as the children of ``run``, apart from those that it finished earlier."""

    def __init__(self, run: Run, command: Command, announce: bool) -> None:
        self.run, self.command, self.tracker = run, command, command.tracker
        self.worker = Worker(run, self.tracker, announce, began=command.began)
        logs = run.folder.relative_to(Path.cwd()) / ".launcher"
        self._launcher = Launcher(command.composer, command.words, logs)
        self._asked: set[str] = set()
        self.reused = 0

    @classmethod
    @contextmanager
    def opened(
        cls,
        command: Command,
        within: str,
        name: str,
        settings: Mapping[str, Any],
        user_files: Mapping[str, Path],
        tags: Mapping[str, str],
        identity: Any,
        resume: bool,
    ) -> Iterator["ParentRun"]:
        """Yield the latest parent of this ``identity`` in results/``within``, or a new one."""
        tracker, folder = command.tracker, command.tracker.results / within
        key = digest(identity, tracker.uri, tracker.project)
        run = _latest(folder, key, tracker) if resume else None
        tags = {**tags, **command.tags, "resume_key": key}
        run = run or Run.start(tracker, folder, name, settings, user_files, tags)
        try:
            lock = FileLock(run.folder / ".lock").acquire(blocking=False)
        except Timeout:
            raise ValueError(f"this is already running, in {shown(run.folder)}") from None
        with lock, run.ending(tracker):
            run.tags |= command.tags
            parent = cls(run, command, announce=within == "sweeps")
            parent._reopen()
            yield parent

    def complete(self, jobs: Sequence[Job], keys: Sequence[str] | None = None) -> list[Run]:
        """Return a run for each job, launching those that have none, even if workers crash."""
        keys = keys or self.command.keys(jobs)
        by_key = dict(zip(keys, jobs, strict=True))
        self._ask(keys)
        while missing := list(filterfalse(self.attempts().__contains__, by_key)):
            causes = self._launch({key: by_key[key] for key in missing})
            if not self.attempts().keys() & missing:
                raise ValueError(f"no job could be started: {causes[missing[0]]}")
            cut_off = self._end_strays(causes)
            # One crash takes joblib's whole pool down, so try the suspects one at a time.
            for run in cut_off if self._launcher.shares_fate and len(cut_off) > 1 else ():
                self.worker.set_aside(run)
                self._end_strays(self._launch({run.tags["job"]: by_key[run.tags["job"]]}))
        self.run.send_missing(self.tracker)
        return list(map(self.attempts().__getitem__, keys))

    def complete_here(self, job: Job, callback: Callable[[Any], Any] | None = None) -> Run:
        """Return a run for ``job``, fitted in this process. With a callback it is always fitted."""
        (key,) = self.command.keys([job])
        if callback and (earlier := self.attempts().get(key)):
            self.worker.set_aside(earlier)
        self._ask([key])
        self.worker.run(job, key, callback)
        return self.attempts()[key]

    def illustrate(self, child: Run, config: Config) -> None:
        """Draw the pictures of a child that was fitted without them."""
        outputs.draw(child.fit, config, loaded(config, self.command.began), child.folder)
        child.send(self.tracker)

    def attempts(self) -> dict[str, Run]:
        """Return the children that count, by their job's key."""
        return {run.tags["job"]: run for run in self.run.children() if "superseded" not in run.tags}

    def used(self) -> list[Run]:
        """Return the children that this command asked for, and set the others aside."""
        for key, run in self.attempts().items():
            if key not in self._asked:
                self.worker.set_aside(run)
        return list(self.attempts().values())

    def end(self, status: str, description: str) -> None:
        """End the run, under the settings that its children share and with a link to them."""
        settings = [flattened(read_settings(run.folder)) for run in self.attempts().values()]
        self.run.shared = {
            key: value
            for key, value in (settings[0] if settings else {}).items()
            if value is not None and all(other.get(key) == value for other in settings)
        }
        search = f"tags.`{PARENT_TAG}` = '{self.run.run_id}'"
        link = f"[All {len(settings)} fits]({runs_page(self.tracker, searchFilter=search)})"
        title, _, rest = description.partition("\n\n")
        self.run.description = f"{title} {link * bool(settings)}\n\n{rest}"
        self.run.end(self.tracker, status)

    def _ask(self, keys: Sequence[str]) -> None:
        self.reused += len(self.attempts().keys() & (set(keys) - self._asked))
        self._asked |= set(keys)

    def _reopen(self) -> None:
        """Set aside every earlier attempt that did not finish, or not on the code of its key."""
        self.worker.stop_file.unlink(missing_ok=True)
        for key, run in self.attempts().items():
            if run.status != "FINISHED" or digest(run.name, run.tags["fingerprint"]) != key:
                self.worker.set_aside(run)
        if self.run.status != "RUNNING":
            self.run.tags |= {"error": ""} if self.run.error else {}
            self.run.status, self.run.error = "RUNNING", ""
            self.run.write()
            self.tracker.set_status(self.run.run_id, "RUNNING")

    def _launch(self, jobs: Mapping[str, Job]) -> dict[str, str]:
        tasks = [partial(self.worker.run, job, key) for key, job in jobs.items()]
        with self._working(self._launcher.threads(len(tasks))):
            return dict(zip(jobs, self._launcher.launch(tasks), strict=True))

    def _end_strays(self, causes: Mapping[str, str] | None = None) -> list[Run]:
        """End the children whose processes are gone, and return them."""
        strays = [run for run in self.attempts().values() if run.status == "RUNNING"]
        for run in strays:
            if causes is None:
                run.end(self.tracker, "KILLED")
            else:
                cause = causes.get(run.tags["job"]) or "no reason was given"
                run.end(self.tracker, "FAILED", f"its worker died: {cause}")
        return strays

    @contextmanager
    def _working(self, threads: int) -> Iterator[None]:
        """Hold new workers to ``threads`` each, and on a signal let them save before stopping."""

        def stop(number: int, frame: Any) -> None:
            if not self.worker.stop_file.exists():
                self.worker.stop_file.touch()
                deadline = time.monotonic() + SAVING_SECONDS
                while self._others_running() and time.monotonic() < deadline:
                    time.sleep(0.2)
            elif number != signal.SIGINT:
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
            self._end_strays()
            raise
        finally:
            os.environ.clear()
            os.environ.update(before)

    def _others_running(self) -> bool:
        return any(
            run.status == "RUNNING" and run.tags["process"] != this_process()
            for run in self.attempts().values()
        )


def _latest(folder: Path, key: str, tracker: Tracker) -> Run | None:
    runs = (Run.read(record.parent) for record in folder.glob("*/run.json"))
    same = [run for run in runs if run.tags.get("resume_key") == key]
    latest = max(same, key=lambda run: run.started, default=None)
    return None if latest and latest.run_id and tracker.lacks(latest.run_id) else latest
