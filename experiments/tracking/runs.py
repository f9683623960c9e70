"""A run: a folder of its own on disk, mirrored in MLflow."""

import json
import re
import secrets
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pandas as pd
from omegaconf import OmegaConf

import ntdlab

from .provenance import code_tags
from .tracker import Point, Tracker

if TYPE_CHECKING:
    from ntdlab.fit import Fit


@dataclass
class Run:
    """What run.json records in each run's folder. ``status`` takes MLflow's values."""

    folder: Path
    name: str
    run_id: str | None = None
    status: str = "RUNNING"
    error: str = ""
    metrics: dict[str, float] = field(default_factory=dict)
    tags: dict[str, str] = field(default_factory=dict)

    @classmethod
    def start(
        cls, tracker: Tracker, within: Path, name: str, settings: Mapping[str, Any], **tags: str
    ) -> "Run":
        """Make a new folder in ``within``, write the settings there, and open the MLflow run."""
        slug = re.sub(r"[^\w.]+", "-", name, flags=re.ASCII)[:60].strip("-.")
        folder = within / f"{time.strftime('%Y%m%d-%H%M%S')}-{slug}-{secrets.token_hex(3)}"
        folder.mkdir(parents=True)
        OmegaConf.save(dict(settings), folder / "config.yaml")
        tags |= code_tags() | {"folder": shown(folder)}
        commit = {"mlflow.source.git.commit": tags["git_commit"], "mlflow.source.name": "ntdlab"}
        run = cls(folder, name, tracker.start(name, _flat(settings), tags | commit), tags=tags)
        run.write()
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
        """Return the runs inside this one's folder."""
        return [Run.read(file.parent) for file in sorted(self.folder.glob("*/run.json"))]

    def write(self) -> None:
        """Replace run.json in one step, since other processes read it."""
        record = {key: value for key, value in asdict(self).items() if key != "folder"}
        (draft := self.folder / ".run.json").write_text(json.dumps(record, indent=1))
        draft.replace(self.folder / "run.json")

    def files(self) -> list[Path]:
        """Return the files that belong among the run's artifacts."""
        return [f for f in self.folder.iterdir() if f.is_file() and not f.name.startswith(".")]

    def end(self, tracker: Tracker, status: str, error: str = "", *points: Point) -> None:
        """Record how the run ended; on disk last, so that a finished record is a complete run."""
        self.status, self.error = status, error
        if self.run_id and not tracker.online:
            tracker.online = True  # One more try, in case the fault has passed.
        tracker.log(self.run_id, points, self.tags | ({"error": error} if error else {}))
        tracker.upload(self.run_id, [file for file in self.files() if file.name != "run.json"])
        tracker.set_status(self.run_id, status)
        self.write()

    @contextmanager
    def ending(self, tracker: Tracker) -> Iterator[None]:
        """End the run as KILLED or FAILED if the block is left by an exception."""
        try:
            yield
        except BaseException as error:
            if self.status == "RUNNING":
                killed = isinstance(error, KeyboardInterrupt)
                self.end(tracker, *(("KILLED", "") if killed else ("FAILED", reason(error))))
            raise


def reason(error: BaseException) -> str:
    """Return an exception's message, or its type where it has none."""
    return str(error) or type(error).__name__


def shown(path: Path) -> str:
    """Return a path as the user would type it from the working folder."""
    return str(path.relative_to(Path.cwd()) if path.is_relative_to(Path.cwd()) else path)


def write_table(table: pd.DataFrame, file: Path, index: bool = False) -> None:
    """Write CSV in which no label can be taken for a formula by a spreadsheet."""
    table = table.reset_index(allow_duplicates=True) if index else table.copy()
    for position, dtype in enumerate(table.dtypes):
        if not pd.api.types.is_numeric_dtype(dtype):
            table.isetitem(position, table.iloc[:, position].map(_inert))
    table.rename(columns=_inert).to_csv(file, index=False)


def _inert(cell: Any) -> Any:
    risky = isinstance(cell, str) and re.match(r"[=+\-@\t\r](?![\d.]*$)", cell)
    return f"'{cell}" if risky else cell


def _flat(settings: Mapping[Any, Any], prefix: str = "") -> dict[str, Any]:
    flat: dict[str, Any] = {}
    for key, value in settings.items():
        name = prefix + re.sub(r"[^\w.-]", "_", str(key))
        flat |= _flat(value, f"{name}.") if isinstance(value, Mapping) else {name: value}
    return flat
