"""A command that is one fit."""

from collections.abc import Sequence
from math import prod
from typing import Any

from ntdlab.storage.labels import unlabel
from ntdlab.storage.sparse_input import is_sparse

from ..config.schema import Config, as_settings, targets
from ..config.words import key_of
from ..datasets import Data
from ..tracking.runs import Run, shown
from ..tracking.user_code import source_files
from .diagnostics import VERDICTS
from .fitting import fit_into
from .parent_run import Command


def check_single(config: Config, words: Sequence[str]) -> None:
    """Refuse what a single fit would ignore."""
    if config.redraw or config.quick:
        raise ValueError("quick and redraw are for figures: add experiment=NAME")
    if any(key_of(word).startswith(("hydra.launcher", "hydra/launcher")) for word in words):
        raise ValueError("one fit runs in this process; add -m to give it to the launcher")


def run_single(config: Config, data: Data, name: str, command: Command) -> None:
    """Fit, track, and print the summary."""
    tracker, files = command.tracker, source_files(targets(config))
    run = Run.start(
        tracker, tracker.results / "runs", name, as_settings(config), files, command.tags
    )
    config.pictures = config.pictures is not False
    print(f"Run folder: {shown(run.folder)}\nMLflow run: {run.run_id or 'not tracked'}", flush=True)
    with run.ending(tracker):
        fit = fit_into(run, tracker, config, data)
    print(f"\n{fit}\n" + f"\n{data.reading}\n" * bool(data.reading))
    if config.dataset.absent == "zero" and (listed := _listed_share(data.x)) < 1:
        print(
            f"The {1 - listed:.2%} of cells that the data does not list counted as zeros; "
            "dataset.absent=missing treats them as missing.\n"
        )
    for key, value in run.metrics.items():
        print(f"{key:18} {value:.6g}")
    for key in (key for key in VERDICTS if key in run.tags):
        print(f"{key:18} {run.tags[key]}")


def _listed_share(x: Any) -> float:
    array = unlabel(x)[0]
    unlisted_are_zeros = is_sparse(array) and getattr(array, "fill_value", 0) == 0
    return array.nnz / prod(array.shape) if unlisted_are_zeros else 1
