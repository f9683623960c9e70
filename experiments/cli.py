"""The `ntdlab` command: one fit, a sweep, a figure, a repeat, or the browser interface."""

import argparse
import logging
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from dataclasses import asdict
from math import prod
from pathlib import Path
from typing import Any

from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException
from yaml import YAMLError

import ntdlab
from ntdlab.fit import EMPTY_SLICES
from ntdlab.storage.labels import unlabel
from ntdlab.storage.sparse_input import is_sparse

from .config.compose import Composer, name_for
from .config.schema import Config
from .running import interrupts, study, sweep
from .running.fitting import fit_into
from .tracking import ui
from .tracking.provenance import code_tags
from .tracking.runs import Run, reason, shown
from .tracking.tracker import Tracker

MISTAKES = (
    *(ValueError, TypeError, OSError, ImportError, MemoryError),
    *(HydraException, OmegaConfBaseException, YAMLError),
)
EXAMPLES = """\
examples:
  ntdlab dataset=orl model=nsntd model.theta=0.5 initializer=kim_choi solver=mu loss=kl
  ntdlab dataset=file dataset.path=my.mat model=ntf model.rank=3
  ntdlab -m dataset=toy model=nsntf model.theta=0,0.5,0.8 seed=0,1,2
  ntdlab sweep=rank          a ready sweep
  ntdlab experiment=fig3     a figure
  ntdlab repeat=RUN_ID       an earlier run, again
  ntdlab ui                  browse the runs

choices:
"""
_GROUPS = ("dataset", "model", "initializer", "solver", "loss", "sweep", "experiment")
_FOR_FIGURES = ("experiment", "quick", "redraw", "project", "repeat")


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. HYDRA_FULL_ERROR=1 shows a mistake's traceback."""
    os.environ.setdefault("MPLBACKEND", "agg")
    logging.getLogger("hydra").setLevel(logging.CRITICAL)
    try:
        with interrupts.handled_by(interrupts.interrupt), warnings.catch_warnings():
            warnings.filterwarnings("ignore", EMPTY_SLICES)  # a fit's summary says so, once
            return _dispatch(argv)
    except KeyboardInterrupt as stop:
        print("ntdlab: interrupted; any fit so far is in its run's folder.", file=sys.stderr)
        return 128 + (stop.args[0] if isinstance(stop, interrupts.Interrupted) else signal.SIGINT)
    except MISTAKES as error:
        if os.environ.get("HYDRA_FULL_ERROR"):
            raise
        print(f"ntdlab: {reason(error)}", file=sys.stderr)
        return 1


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "ntdlab",
        description="Fit nonnegative decompositions, and track them under results/.",
        add_help=False,
    )
    add = parser.add_argument
    add("words", nargs="*", metavar="KEY=VALUE", help="a choice or a setting")
    add("-m", "--multirun", action="store_true", help="sweep over values that commas separate")
    add("-c", "--cfg", choices=["job", "hydra"], help="print every setting, and run nothing")
    add("--resolve", action="store_true", help=argparse.SUPPRESS)
    add("-cd", "--config-dir", type=Path, help="a folder with configs and classes of your own")
    add("-cn", "--config-name", default="config", help="a main config in that folder")
    add("--port", type=int, help="for `ntdlab ui`; by default the first free one from 5000")
    add("--version", action="version", version=f"ntdlab {ntdlab.__version__}")
    add("-h", "--help", action="store_true", help="show this help")
    return parser


def _dispatch(argv: Sequence[str] | None) -> int:
    parser = _parser()
    args = parser.parse_intermixed_args(argv)
    composer, results = Composer(args.config_dir, args.config_name), Path.cwd() / "results"
    words = [word for word in args.words if word != "ui"]
    if args.help:
        choices = (f"  {group:12} {' '.join(composer.options(group))}" for group in _GROUPS)
        print(parser.format_help(), EXAMPLES + "\n".join(choices), sep="\n")
        return 0
    hydra = composer.hydra_config(words).hydra
    jobs = sweep.plan(composer, words) if args.multirun or hydra.mode == RunMode.MULTIRUN else []
    config = jobs[0].config if jobs else composer.config(words)
    if args.cfg:
        print(OmegaConf.to_yaml(asdict(config) if args.cfg == "job" else hydra), end="")
    elif "ui" in args.words:
        ui.serve(Tracker.connect(results, config.project), results, args.port)
    elif jobs:
        tracker = Tracker.connect(results, config.project)
        return 0 if sweep.run_sweep(jobs, composer, words, tracker, results) else 1
    elif config.repeat:
        return _repeat(config.repeat, config.project, composer, words, results)
    elif config.experiment:
        _figures(config, composer, words, results)
    elif config.redraw or config.quick:
        raise ValueError("quick and redraw are for figures: add experiment=NAME")
    else:
        _single(config, name_for(config, words), results)
    return 0


def _single(config: Config, name: str, results: Path, original: Any = None) -> None:
    data = config.dataset.prepare(config.model.unfold)
    if original and original.get("data_hash", data.hash) != data.hash:
        raise ValueError("the data have changed since that run, so it cannot be repeated")
    tracker = Tracker.connect(results, config.project)
    run = Run.start(tracker, results / "runs", name, asdict(config))
    config.pictures = config.pictures is not False
    print(f"Run folder: {shown(run.folder)}\nMLflow run: {run.run_id or 'not tracked'}", flush=True)
    with run.ending(tracker):
        fit = fit_into(run, tracker, config, data)
    print(f"\n{fit}\n")
    if config.dataset.absent == "zero" and (listed := _listed_share(data.x)) < 1:
        print(
            f"The {1 - listed:.2%} of cells that the data does not list counted as zeros; "
            "dataset.absent=missing treats them as missing.\n"
        )
    for key, value in run.metrics.items():
        print(f"{key:18} {value:.6g}")
    for key in run.tags.keys() & {"chosen_rank", "outliers"}:
        print(f"{key:18} {run.tags[key]}")


def _listed_share(x: Any) -> float:
    array = unlabel(x)[0]
    return array.nnz / prod(array.shape) if is_sparse(array) else 1


def _figures(config: Config, composer: Composer, words: Sequence[str], results: Path) -> None:
    for word in words:
        if word.lstrip("+").partition("=")[0].partition(".")[0] not in _FOR_FIGURES:
            raise ValueError(
                f"{word} does not apply to a figure, whose settings are experiment.KEY for KEY in "
                + ", ".join(config.experiment)
            )
    configs = [config]
    if config.experiment["name"] == "figures":
        if config.redraw not in (None, "latest"):
            raise ValueError("a run holds one figure: name that figure, or use redraw=latest")
        names = [name for name in composer.options("experiment") if name != "figures"]
        rest = [word for word in words if not word.startswith("experiment")]
        configs = [composer.config([f"experiment={name}", *rest]) for name in names]
        configs = [c for c in configs if c.experiment and c.experiment.get("in_all", True)]
    tracker = Tracker.connect(results, config.project)
    for figure in configs:
        study.run_figure(figure, composer, tracker, results)


def _repeat(
    run_id: str, project: str, composer: Composer, words: Sequence[str], results: Path
) -> int:
    """Run a fit, a figure or a sweep again from its tracked settings, with any changes typed."""
    tracker = Tracker.connect(results, project)
    with tracker.fetch(run_id) as (folder, tags):
        if not (folder / "config.yaml").exists():
            raise ValueError(f"run {run_id} has no config.yaml among its artifacts")
        settings: Any = OmegaConf.to_container(OmegaConf.load(folder / "config.yaml"))
        jobs = sweep.read_plan(folder) if "sweep" in tags else []
    if tags.get("code_hash") != code_tags()["code_hash"]:
        commit = tags.get("git_commit")
        print(f"The code or packages have changed since that run (commit {commit}).")
    if jobs:
        for job in jobs:
            job.config.resume = False
        return 0 if sweep.run_sweep(jobs, composer, words, tracker, results) else 1
    config = composer.config(words, settings)
    if config.experiment:
        _figures(config, composer, words, results)
    else:
        same_data = not any(word.startswith(("dataset", "model=")) for word in words)
        name = config.name or f"{tags['mlflow.runName']} repeated"
        _single(config, name, results, tags if same_data else None)
    return 0
