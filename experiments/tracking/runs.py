"""A run: a folder of its own on disk, which is the record, and its mirror in MLflow."""

import csv
import json
import re
import secrets
import shutil
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import yaml

import ntdlab

from ..reporting.tables import markdown_code
from .provenance import code_tags
from .tracker import DESCRIPTION_TAG, PARENT_TAG, Point, Tracker

if TYPE_CHECKING:
    from ntdlab.fit import Fit

_DESCRIPTION_LENGTH = 7900
"""MLflow cuts a tag at 8,000 characters."""


@dataclass
class Run:
    """What run.json records in each run's folder.

    Attributes:
        status: RUNNING, FINISHED, FAILED or KILLED, as in MLflow.
        metrics: The final value of each metric.
        description: Markdown for the run's page, above its command.
        shared: For a parent, the settings on which all its children agree.
        sent: Whether MLflow has all of the run.
    """

    folder: Path
    name: str
    run_id: str | None = None
    status: str = "RUNNING"
    error: str = ""
    metrics: dict[str, float] = field(default_factory=dict)
    tags: dict[str, str] = field(default_factory=dict)
    description: str = ""
    shared: dict[str, Any] = field(default_factory=dict)
    started: float = field(default_factory=time.time)
    ended: float | None = None
    sent: bool = True

    @classmethod
    def start(
        cls,
        tracker: Tracker,
        within: Path,
        name: str,
        settings: Mapping[str, Any],
        user_files: Mapping[str, Path],
        tags: Mapping[str, str],
    ) -> "Run":
        """Make a folder in ``within`` with the settings and the user's code, and tell MLflow."""
        slug = re.sub(r"[^\w.]+", "-", name, flags=re.ASCII)[:60].strip("-.")
        folder = within / f"{time.strftime('%Y%m%d-%H%M%S')}-{slug}-{secrets.token_hex(3)}"
        folder.mkdir(parents=True)
        text = yaml.safe_dump(dict(settings), sort_keys=False, allow_unicode=True)
        (folder / "config.yaml").write_text(text, encoding="utf-8")
        tags = {"depth": "0", **tags, **code_tags(user_files), "folder": shown(folder)}
        for module, file in user_files.items() if tags["depth"] == "0" else ():
            (folder / "code").mkdir(exist_ok=True)
            shutil.copyfile(file, folder / "code" / f"{module}{file.suffix}")
        run = cls(folder, name, tags=tags, sent=False)
        run.write()
        run._announce(tracker, settings)
        return run

    @classmethod
    def read(cls, folder: Path) -> "Run":
        """Read a run's record, wherever its folder now lies."""
        return cls(folder, **json.loads((folder / "run.json").read_text()))

    @property
    def fit(self) -> "Fit":
        """The saved fit, read from the run's folder."""
        return ntdlab.load(self.folder / "fit.npz")

    def children(self) -> list["Run"]:
        """Return the runs inside this one's folder, oldest first."""
        runs = [Run.read(file.parent) for file in sorted(self.folder.glob("*/run.json"))]
        return sorted(runs, key=lambda run: run.started)

    def write(self) -> None:
        """Replace run.json in one step, since other processes read it."""
        record = {key: value for key, value in asdict(self).items() if key != "folder"}
        (draft := self.folder / ".run.json").write_text(json.dumps(record, indent=1))
        draft.replace(self.folder / "run.json")

    def files(self) -> list[Path]:
        """Return the files that belong among the run's artifacts."""
        files = [*self.folder.iterdir(), *self.folder.glob("code/*")]
        return [f for f in files if f.is_file() and f.name[0] != "." and f.name != "run.json"]

    def record(self, points: Sequence[Point]) -> None:
        """Add points to metrics.csv, from where they can be sent again."""
        with (self.folder / "metrics.csv").open("a", newline="", encoding="utf-8") as file:
            csv.writer(file).writerows([Point._fields] * (file.tell() == 0) + list(points))

    def end(self, tracker: Tracker, status: str, error: str = "") -> None:
        """Record how the run ended, on disk and then in MLflow."""
        self.status, self.error, self.ended, self.sent = status, error, time.time(), False
        try:
            self.write()
        except OSError:
            self.status, self.error = "FAILED", error or "its folder could not be written"
            raise
        finally:
            if self.run_id:
                tracker.try_again()
            self.send(tracker)

    def send(self, tracker: Tracker) -> None:
        """Give MLflow all that the folder holds. What it refuses does not hold up the rest."""
        logged = self._announce(tracker, read_settings(self.folder), self._points())
        refused = [
            file.name
            for file in self.files()
            if not tracker.upload(self.run_id, file, None if file.parent == self.folder else "code")
        ]
        if refused or "unsent_files" in self.tags:
            self.tags["unsent_files"] = ", ".join(refused)
            logged &= tracker.log(self.run_id, tags={"unsent_files": self.tags["unsent_files"]})
        closed = tracker.set_status(self.run_id, self.status, self.ended)
        self.sent = logged and closed and not refused
        with suppress(OSError):  # The record then still says unsent, which is harmless.
            self.write()

    def send_missing(self, tracker: Tracker) -> int:
        """Send this run and its children where they are unsent; return how many still are."""
        if not self.sent and self.status != "RUNNING":
            self.send(tracker)
        unsent = int(not self.sent and self.status != "RUNNING")
        for child in self.children():
            if "superseded" in child.tags:
                continue
            if self.run_id and child.tags.get(PARENT_TAG) != self.run_id:
                child.tags[PARENT_TAG], child.sent = self.run_id, False
            unsent += child.send_missing(tracker)
        return unsent

    @contextmanager
    def ending(self, tracker: Tracker) -> Iterator[None]:
        """End the run as KILLED or FAILED if an exception leaves the block; say what was kept."""
        try:
            yield
        except BaseException as error:
            killed = isinstance(error, KeyboardInterrupt)
            if self.status == "RUNNING":
                with suppress(OSError):  # A full disk must not hide the first fault.
                    self.end(tracker, *(("KILLED", "") if killed else ("FAILED", reason(error))))
            if killed and (saved := len(list(self.folder.rglob("fit.npz")))):
                fits = "the fit so far is" if saved == 1 else f"{saved} fits are"
                error.add_note(f"{fits} in {shown(self.folder)}")
            raise
        finally:
            if self.tags["depth"] == "0" and self.run_id and self.children():
                tracker.try_again()
            if self.tags["depth"] == "0" and (unsent := self.send_missing(tracker)):
                print(
                    f"ntdlab: MLflow lacks all or part of {unsent} run{'s' * (unsent > 1)} in "
                    f"{shown(self.folder)}; `ntdlab sync` sends what is there.",
                    file=sys.stderr,
                )

    def _announce(
        self, tracker: Tracker, settings: Mapping[str, Any], points: Sequence[Point] = ()
    ) -> bool:
        """Create the MLflow run if there is none yet, and log all but its files and status."""
        source = {
            "mlflow.source.git.commit": self.tags["git_commit"],
            "mlflow.source.name": "ntdlab",
        }
        tags = self.tags | source | ({"error": self.error} if self.error else {})
        if self.run_id is None:
            self.run_id = tracker.start(self.name, tags, self.started)
            with suppress(OSError):
                self.write()
        tags[DESCRIPTION_TAG] = self._page()
        return tracker.log(self.run_id, points, tags, self.shared | flattened(settings))

    def _page(self) -> str:
        commands = [self.tags.get("command"), f"ntdlab repeat={self.run_id}"]
        parts = [
            self.description,
            "To run it again:",
            markdown_code("\n".join(filter(None, commands))),
        ]
        if self.error:
            parts.insert(0, f"**Failed**\n\n{markdown_code(self.error[:1000])}")
        page = "\n\n".join(filter(None, parts))
        if (excess := len(page) - _DESCRIPTION_LENGTH) > 0:
            kept = self.description[: -excess - 50].rpartition("\n\n")[0]
            page = page.replace(self.description, f"{kept}\n\nThe rest is among the artifacts.", 1)
        return page

    def _points(self) -> list[Point]:
        file = self.folder / "metrics.csv"
        text = file.read_text(encoding="utf-8") if file.exists() else ""
        rows = csv.reader(text.split("\n")[1:-1])  # A killed process may leave half a line.
        return [Point(key, float(value), int(step), float(when)) for key, value, step, when in rows]


def read_settings(folder: Path) -> dict[str, Any]:
    """Return the settings that a run saved."""
    return yaml.safe_load((folder / "config.yaml").read_text(encoding="utf-8"))


def flattened(settings: Mapping[Any, Any], prefix: str = "") -> dict[str, Any]:
    """Return nested settings under dotted keys that MLflow accepts."""
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        name = prefix + re.sub(r"[^\w.-]", "_", str(key))
        flat |= flattened(value, f"{name}.") if isinstance(value, Mapping) else {name: value}
    return flat


def reason(error: BaseException) -> str:
    """Return an exception's message, or its type where it has none, with its last note."""
    return "; ".join([str(error) or type(error).__name__, *getattr(error, "__notes__", [])[-1:]])


def shown(path: Path) -> str:
    """Return a path as the user would type it from the working folder."""
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)
