"""What a figure's code works with: a `Study` to fit through, and what it `Stored`."""

import shlex
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from omegaconf import DictConfig, OmegaConf

from ..config.arguments import decompose_options
from ..config.compose import Job, name_for
from ..config.grid import named
from ..config.schema import Config, literal
from ..datasets import Data
from ..tracking.runs import Run, read_settings, shown
from .parent_run import ParentRun
from .workers import loaded

Words = str | Sequence[str]


class Study:
    """What a figure's ``run`` gets. A command is the words that would follow ``ntdlab``.

    Each fit is a tracked child of the figure's run, and one that an earlier attempt finished is
    not fitted again. Among the words, ``name=...`` names a fit and ``pictures=true`` draws it.

    Attributes:
        settings: The figure's settings, from its YAML file and the command line.
        quick: Whether ``quick=true`` was given.
    """

    def __init__(self, config: Config, parent: ParentRun) -> None:
        self.settings: DictConfig = OmegaConf.create(literal(config.experiment))
        self.quick = config.quick
        self._project, self._parent = config.project, parent

    def data(self, command: Words) -> Data:
        """Return the data that ``command`` would fit: ``.x``, ``.clean``, ``.mask``."""
        return loaded(self._job(command).config, self._parent.command.began)

    def options(self, command: Words) -> dict[str, Any]:
        """Return the keyword arguments of `ntdlab.decompose` that ``command`` stands for."""
        return decompose_options(self._job(command).config)

    def keep(self, name: str, array: Any) -> str:
        """Save an array beside the figure's runs, and return its path for use in a command."""
        (folder := self._parent.run.folder / "data").mkdir(exist_ok=True)
        np.save(folder / f"{name}.npy", np.asarray(array))
        return shown(folder / f"{name}.npy")

    def dataset(self, name: str, x: Any, **companions: Any) -> str:
        """Keep an array, and any ``mask=`` or ``clean=``; return the words that fit it."""
        words = ["dataset=file", f"dataset.path={self.keep(name, x)}"]
        words += [f"dataset.{k}={self.keep(f'{name}_{k}', a)}" for k, a in companions.items()]
        return shlex.join(words)

    def fit(self, command: Words, callback: Callable[[Any], Any] | None = None) -> Run:
        """Run one fit here, with all the cores. ``callback`` is that of `ntdlab.decompose`."""
        return _finished(self._parent.complete_here(self._job(command), callback))

    def fits(self, commands: Iterable[Words]) -> list[Run]:
        """Run fits side by side on the command's launcher, and return them in order."""
        jobs = [self._job(command) for command in commands]
        jobs = (
            [
                job if job.config.name else apart
                for job, apart in zip(jobs, named(jobs), strict=True)
            ]
            if jobs
            else []
        )
        return [_finished(run) for run in self._parent.complete(jobs)]

    def grid(self, command: Callable[..., Words], **axes: Iterable[Any]) -> list[tuple[dict, Run]]:
        """Fit ``command(**point)`` at every combination of ``axes``; return (point, run) pairs."""
        points = [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]
        return list(zip(points, self.fits(command(**point) for point in points), strict=True))

    def illustrate(self, run: Run) -> None:
        """Give a finished fit its pictures, as ``pictures=true`` would have."""
        self._parent.illustrate(
            run, self._parent.command.composer.config([], read_settings(run.folder))
        )

    def _job(self, command: Words) -> Job:
        words = shlex.split(command) if isinstance(command, str) else list(command)
        composer = self._parent.command.composer
        config = replace(composer.config(words), project=self._project)
        return Job(name_for(config, words), words, config, composer.command(words))


class Stored(dict[str, Any]):
    """What a figure's ``draw`` gets: the tables and arrays that ``run`` returned, by name.

    Attributes:
        settings: The settings that the figure ran with.
        quick: Whether it ran with ``quick=true``.
        run_id: The id of its MLflow run.
    """

    def __init__(self, folder: Path, run_id: str | None) -> None:
        super().__init__(
            {file.stem: pd.read_parquet(file) for file in sorted(folder.glob("*.parquet"))}
        )
        self.update({file.stem: np.load(file) for file in folder.glob("*.npy")})
        config = OmegaConf.create(literal(read_settings(folder)))
        self.settings, self.quick, self.run_id = config.experiment, config.quick, run_id


def store(found: Mapping[str, Any], folder: Path) -> None:
    """Write what a figure's ``run`` returned, for `Stored` to read."""
    for key, value in found.items():
        if isinstance(value, pd.DataFrame):
            value.to_parquet(folder / f"{key}.parquet")
        else:
            np.save(folder / f"{key}.npy", value, allow_pickle=False)


def _finished(run: Run) -> Run:
    if run.status != "FINISHED":
        cause = run.error or "it was stopped"
        raise ValueError(f"{run.name}: {cause}. The same command carries on from the other fits.")
    return run
