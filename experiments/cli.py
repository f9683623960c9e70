"""The `ntdlab` command: one fit, a sweep, a figure, a repeat, or the browser interface."""

import argparse
import logging
import os
import signal
import sys
import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml
from hydra.errors import HydraException
from hydra.types import RunMode
from omegaconf import OmegaConf
from omegaconf.errors import OmegaConfBaseException

import ntdlab
from ntdlab.result.decomposition import EMPTY_SLICES

from . import completion
from .config import grid
from .config.compose import MULTIRUN, Composer, name_for
from .config.hydra_settings import is_search
from .config.schema import as_settings
from .config.words import key_of, parse
from .running import interrupts
from .running.figure_run import run_figures
from .running.parent_run import Command
from .running.repeat import repeat
from .running.search import run_search
from .running.single import check_single, run_single
from .running.sweep import run_sweep
from .scaffold import new_project
from .tracking import ui
from .tracking.runs import Run, read_settings, reason
from .tracking.store import without_passwords
from .tracking.tracker import Tracker

MISTAKES = (
    *(ValueError, TypeError, OSError, ImportError, MemoryError),
    *(HydraException, OmegaConfBaseException, yaml.YAMLError),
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
  ntdlab new FOLDER          start a project with a method of your own
  ntdlab sync                send MLflow what it missed while it was down

choices:
"""
_GROUPS = ("dataset", "model", "initializer", "solver", "loss", "sweep", "experiment")
_FLAGS = ("--multirun", "--cfg", "--config-dir", "--config-name", "--port", "--version", "--help")


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command and return its exit status. HYDRA_FULL_ERROR=1 shows a mistake's traceback."""
    os.environ.setdefault("MPLBACKEND", "agg")
    logging.getLogger("hydra").setLevel(logging.CRITICAL)
    try:
        with interrupts.handled_by(interrupts.interrupt), warnings.catch_warnings():
            warnings.filterwarnings("ignore", EMPTY_SLICES)  # a fit's summary says so, once
            warnings.showwarning = _show_warning
            return _dispatch(argv)
    except KeyboardInterrupt as stop:
        kept = getattr(stop, "__notes__", ["no fit had been saved yet"])[-1]
        print(f"ntdlab: interrupted; {kept}.", file=sys.stderr)
        return 128 + (stop.args[0] if isinstance(stop, interrupts.Interrupted) else signal.SIGINT)
    except MISTAKES as error:
        if os.environ.get("HYDRA_FULL_ERROR"):
            raise
        print(f"ntdlab: {without_passwords(reason(error))}", file=sys.stderr)
        return 1


def _show_warning(message: Warning | str, *where: Any, **more: Any) -> None:
    print(f"ntdlab: warning: {message}", file=sys.stderr)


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
    add(
        "-sc",
        "--shell-completion",
        choices=completion.REQUESTS,
        metavar="install=SHELL",
        help='tab completion for bash or zsh: eval "$(ntdlab -sc install=bash)"',
    )
    add("--version", action="version", version=f"ntdlab {ntdlab.__version__}")
    add("-h", "--help", action="store_true", help="show this help")
    return parser


def _dispatch(argv: Sequence[str] | None) -> int:
    parser = _parser()
    args = parser.parse_intermixed_args(argv)
    words, results = args.words, Path.cwd() / "results"
    if args.shell_completion:
        print(completion.answer(args.shell_completion, ("ui", "new", "sync", *_FLAGS)))
    elif args.help:
        composer = Composer(args.config_dir, args.config_name)
        choices = (f"  {group:12} {' '.join(composer.options(group))}" for group in _GROUPS)
        print(parser.format_help(), EXAMPLES + "\n".join(choices), sep="\n")
    elif "ui" in words:
        words.remove("ui")
        ui.serve(Tracker.connect(results, _project(args)), args.port)
    elif args.port is not None:
        raise ValueError("--port is for `ntdlab ui`")
    elif words[:1] == ["new"]:
        if len(words) != 2:
            raise ValueError("write ntdlab new FOLDER")
        new_project(Path(words[1]))
    elif words == ["sync"]:
        return 0 if _sync(results) else 1
    else:
        return 0 if _run(args, results) else 1
    return 0


def _project(args: argparse.Namespace) -> str:
    """Return the project for `ntdlab ui`, and leave nothing in the user's folders importable."""
    path = list(sys.path)
    if other := [word for word in args.words if key_of(word) != "project"]:
        raise ValueError(f"{other[0]} does not apply to `ntdlab ui`, which takes project=NAME")
    project = Composer(args.config_dir, args.config_name).settings(args.words)["project"]
    sys.path[:] = path
    return str(project)


def _sync(results: Path) -> bool:
    """Send MLflow every run that it lacks; return whether it has them all now."""
    records = [*results.glob("runs/*/run.json"), *results.glob("sweeps/*/run.json")]
    trackers, unsent = dict[str, Tracker](), 0
    for run in (Run.read(record.parent) for record in sorted(records)):
        project = read_settings(run.folder)["project"]
        trackers[project] = trackers.get(project) or Tracker.connect(results, project)
        unsent += run.send_missing(trackers[project])
    print(
        f"MLflow still lacks all or part of {unsent} runs." if unsent else "MLflow has every run."
    )
    return not unsent


def _run(args: argparse.Namespace, results: Path) -> bool:
    """Run the fit, sweep, search, figure or repeat that the words describe."""
    composer, words = Composer(args.config_dir, args.config_name), args.words
    typed = {key_of(word): word for word in words}
    if "repeat" in typed:
        if args.multirun or args.cfg:
            raise ValueError("a repeat takes neither -m nor --cfg; its run has a config.yaml")
        return repeat(str(parse(typed["repeat"]).value()), _command(words, composer, results))
    composed = composer.hydra_config(words)
    hydra = composed.hydra
    several = args.multirun or MULTIRUN in words or hydra.mode == RunMode.MULTIRUN
    if args.cfg == "hydra":
        print(OmegaConf.to_yaml(hydra), end="")
        return True
    if args.multirun and hydra.mode == RunMode.RUN:
        raise ValueError("-m and hydra.mode=RUN contradict each other")
    if several and hydra.mode != RunMode.MULTIRUN:
        words = [*words, MULTIRUN]
    if several and is_search(hydra) and not args.cfg:
        project = _first_values(composer, words)["project"]
        return run_search(Command(words, composer, Tracker.connect(results, project)), words)
    if several and not args.cfg:
        jobs = grid.plan(composer, words)
        tracker = Tracker.connect(results, jobs[0].config.project)
        return run_sweep(jobs, Command(words, composer, tracker))
    if args.cfg:
        shown = _first_values(composer, words) if several else as_settings(composer.config(words))
        print(yaml.safe_dump(shown, sort_keys=False, allow_unicode=True), end="")
        return True
    if (is_search(hydra) or hydra.sweeper.params) and hydra.mode != RunMode.RUN:
        raise ValueError("the sweeper's settings are for a sweep or a search: add -m")
    if composed.get("experiment"):
        run_figures(_command(words, composer, results))
        return True
    config = composer.config(words)
    check_single(config, words)
    data = config.dataset.prepare(config.model.unfold)
    command = Command(words, composer, Tracker.connect(results, config.project))
    run_single(config, data, name_for(config, words), command)
    return True


def _command(words: Sequence[str], composer: Composer, results: Path) -> Command:
    """Return a command whose other settings are not known yet, connected to its project."""
    project = composer.settings([word for word in words if key_of(word) == "project"])["project"]
    return Command(words, composer, Tracker.connect(results, str(project)))


def _first_values(composer: Composer, words: Sequence[str]) -> dict[str, Any]:
    """Return the settings of a sweep's first job, leaving out any that are searched."""
    axes = grid.axes(composer, words).values()
    point = [grid.values(axis)[0] for axis in axes if not axis.is_interval_sweep()]
    return as_settings(grid.job_at(composer, words, point).config)
