"""Runs a figure: its fits as children of one parent run, then its drawing from what was stored."""

import shlex
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import asdict, replace
from importlib import import_module
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd
from omegaconf import DictConfig, OmegaConf

from ..config.compose import Composer, Job, label
from ..config.schema import Config
from ..datasets import Data
from ..figures import report
from ..tracking.runs import Run, shown, write_table
from ..tracking.tracker import Tracker
from .parent_run import ParentRun

Command = str | Sequence[str]
_FIGURES = "ntdlab.experiments.figures"


class Study:
    """What a figure's ``run`` gets. A command is the words that would follow ``ntdlab``."""

    def __init__(self, config: Config, composer: Composer, parent_run: ParentRun) -> None:
        self.settings: DictConfig = OmegaConf.create(config.experiment)
        self.quick = config.quick
        self._project, self._composer, self._parent_run = config.project, composer, parent_run

    def data(self, command: Command) -> Data:
        """Return the data that ``command`` would fit: ``.x``, ``.clean``, ``.mask``."""
        return self._parent_run.data(self._job(command).config)

    def keep(self, name: str, array: Any) -> str:
        """Save an array beside the figure's runs, and return its path for use in a command."""
        (folder := self._parent_run.parent.folder / "data").mkdir(exist_ok=True)
        np.save(folder / f"{name}.npy", np.asarray(array))
        return shown(folder / f"{name}.npy")

    def dataset(self, name: str, x: Any, **companions: Any) -> str:
        """Keep an array, and any ``mask=`` or ``clean=``; return the words that fit it."""
        words = ["dataset=file", f"dataset.path={self.keep(name, x)}"]
        words += [f"dataset.{k}={self.keep(f'{name}_{k}', a)}" for k, a in companions.items()]
        return shlex.join(words)

    def fit(self, command: Command, callback: Callable[[Any], Any] | None = None) -> Run:
        """Run one fit here, with all the cores. ``callback`` is that of `ntdlab.decompose`."""
        return _finished(self._parent_run.run(self._job(command), callback))

    def fits(self, commands: Iterable[Command]) -> list[Run]:
        """Run fits in a worker process per core, and return them in order."""
        jobs = [self._job(command) for command in commands]
        workers = max(1, min(joblib.cpu_count(), len(jobs)))
        with self._parent_run.working(threads=joblib.cpu_count() // workers):
            runs = joblib.Parallel(workers, batch_size=1)(
                map(joblib.delayed(self._parent_run.run), jobs)
            )
        return [_finished(run) for run in runs]

    def _job(self, command: Command) -> Job:
        words = shlex.split(command) if isinstance(command, str) else list(command)
        config = replace(self._composer.config(words), project=self._project)
        return Job(config.name or label(words), words, config)


class Stored(dict[str, Any]):
    """What a figure's ``draw`` gets: the tables and arrays that ``run`` returned, by name."""

    def __init__(self, folder: Path, run_id: str | None) -> None:
        super().__init__({file.stem: pd.read_parquet(file) for file in folder.glob("*.parquet")})
        self.update({file.stem: np.load(file) for file in folder.glob("*.npy")})
        config = OmegaConf.load(folder / "config.yaml")
        self.settings, self.quick, self.run_id = config.experiment, config.quick, run_id


def run_figure(config: Config, composer: Composer, tracker: Tracker, results: Path) -> None:
    """Fit and draw the figure that ``config`` names, or only draw it from a tracked run."""
    name = config.experiment["name"]
    module = import_module(config.experiment.get("module", f"{_FIGURES}.{name}"))
    kind = {"figure": name, "quick": str(config.quick)}
    if config.redraw:
        run_id = _to_redraw(config.redraw, tracker, kind)
        with tracker.fetch(run_id) as (folder, tags):
            if tags.get("figure") != name or "stored" not in tags:
                raise ValueError(f"run {config.redraw} is not a finished run of {name}")
            _publish(module, name, Stored(folder, run_id), results)
        return
    settings = {key: asdict(config)[key] for key in ("experiment", "quick", "project")}
    parent = Run.start(tracker, results / "runs", name + " quick" * config.quick, settings, **kind)
    with parent.ending(tracker):
        found = module.run(Study(config, composer, ParentRun(parent, tracker)))
        runs = [(run.run_id, run.name) for run in (parent, *parent.children())]
        _store({**found, "runs": pd.DataFrame(runs, columns=["run_id", "name"])}, parent.folder)
        parent.tags["stored"] = "True"  # From here on it can be redrawn, even if drawing fails.
        for picture in _publish(module, name, Stored(parent.folder, parent.run_id), results):
            (parent.folder / picture.name).write_bytes(picture.read_bytes())
        parent.end(tracker, "FINISHED")


def _finished(run: Run | None) -> Run:
    if run is None or run.status == "KILLED":
        raise KeyboardInterrupt
    if run.status == "FAILED":
        raise ValueError(f"{run.name}: {run.error}")
    return run


def _to_redraw(wanted: str, tracker: Tracker, kind: Mapping[str, str]) -> str:
    if wanted != "latest":
        return wanted
    tagged = " and ".join(f"tags.{key} = '{value}'" for key, value in kind.items())
    if (run_id := tracker.latest(f"{tagged} and tags.stored = 'True'")) is None:
        raise ValueError(f"{kind['figure']} has no tracked run to redraw: run it without redraw")
    return run_id


def _store(found: Mapping[str, Any], folder: Path) -> None:
    for key, value in found.items():
        if isinstance(value, pd.DataFrame):
            value.to_parquet(folder / f"{key}.parquet")
        else:
            np.save(folder / f"{key}.npy", value, allow_pickle=False)


def _publish(module: Any, name: str, stored: Stored, results: Path) -> list[Path]:
    """Write the pictures, the tables and the README; return the pictures."""
    root = results / "quick" if stored.quick else results
    (root / "figures").mkdir(parents=True, exist_ok=True)
    (root / "tables").mkdir(exist_ok=True)
    drawn, pictures = module.draw(stored), []
    for suffix, figure in (drawn if isinstance(drawn, Mapping) else {"": drawn}).items():
        pictures.append(root / "figures" / f"{name}{'_' * bool(suffix)}{suffix}.png")
        figure.savefig(pictures[-1], metadata={"Source": f"MLflow run {stored.run_id}"})
        print(f"Drew {shown(pictures[-1])} from run {stored.run_id}")
    for key, table in stored.items():
        if isinstance(table, pd.DataFrame) and not key.startswith("_"):
            write_table(table, root / "tables" / f"{name}_{key}.csv")
    report.write(root)
    return pictures
