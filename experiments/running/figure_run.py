"""Runs a figure: its fits as children of one parent run, then its drawing from what was stored."""

import os
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

import pandas as pd
import yaml
from omegaconf import OmegaConf

from ..config.compose import Composer
from ..config.schema import COMPONENTS, Config, literal
from ..config.targets import nested_targets
from ..config.words import key_of
from ..reporting.publication import Publication
from ..tracking.provenance import code_tags, digest
from ..tracking.runs import flattened, read_settings, shown
from ..tracking.user_code import source_files
from .parent_run import Command, ParentRun
from .study import Stored, Study, store

_FIGURES = "ntdlab.experiments.figures"
_FOR_FIGURES = ("experiment", "quick", "redraw", "project", "repeat", "resume", "hydra")
_NOT_SETTINGS = ("name", "module", "in_all", "locations")


def run_figures(command: Command, base: dict[str, Any] | None = None) -> None:
    """Make the figure that the command names, or all of them; ``base`` stands in for its file."""
    composer, words = command.composer, command.words
    config = _config(composer, words, base)
    if config.experiment["name"] != "figures":
        _run_figure(config, command)
        return
    if config.redraw not in (None, "latest"):
        raise ValueError("a run holds one figure: name that figure, or use redraw=latest")
    rest = [word for word in words if not word.startswith("experiment")]
    for name in composer.options("experiment"):
        own = [f"experiment={name}", *rest]
        if name != "figures" and (figure := _config(composer, own)).experiment.get("in_all", True):
            _run_figure(figure, replace(command, words=own))
    print("`ntdlab ui` prints a link that lists the figures first.")


def figure_targets(experiment: Mapping[str, Any], composer: Composer) -> list[str]:
    """Return the names of a figure's module, and of all that its fits could choose."""
    choices = (yaml.safe_load(file.read_bytes()) for file in composer.files())
    named = (name for settings in (experiment, *choices) for name in nested_targets(settings))
    return [_module_name(experiment), *named]


def _module_name(experiment: Mapping[str, Any]) -> str:
    return experiment.get("module", f"{_FIGURES}.{experiment['name']}")


def _config(composer: Composer, words: Sequence[str], base: Any = None) -> Config:
    """Return a figure's settings. ``solver=hals solver.x=1`` stands for ``experiment.solver``."""
    own = [word for word in words if re.split("[./]", key_of(word))[0] in _FOR_FIGURES]
    config = composer.config(own, base)
    settings = config.experiment
    for word in sorted((word for word in words if word not in own), key=key_of):
        group, _, parameter = key_of(word).partition(".")
        if group not in COMPONENTS or not isinstance(settings.get(group), str):
            raise ValueError(
                f"{word} does not apply to this figure, whose settings are experiment.KEY for KEY "
                f"in {', '.join(key for key in settings if key not in _NOT_SETTINGS)}"
            )
        value = f"{settings[group]} {shlex.quote(word)}" if parameter else word.partition("=")[2]
        settings[group] = value
    if not re.fullmatch(r"\w[\w.-]*", str(settings["name"])):
        raise ValueError("experiment.name names files: use letters, digits, _, . and -")
    return config


def _original(experiment: Mapping[str, Any], quick: bool, composer: Composer) -> dict | None:
    """Return the settings in the file of the figure that ``experiment`` is a run of."""
    names, module = composer.options("experiment"), _module_name(experiment)
    candidates = [experiment["name"]] if experiment["name"] in names else names
    files = (composer.config([f"experiment={n}", f"quick={quick}"]).experiment for n in candidates)
    return next((file for file in files if _module_name(file) == module), None)


def up_to_date(settings: Mapping[str, Any], composer: Composer) -> dict[str, Any]:
    """Return a run's settings with those that its figure has gained, and without those it lost."""
    then = settings["experiment"]
    now = _original(then, settings["quick"], composer) or then
    if lost := [key for key in then if key not in (*now, *_NOT_SETTINGS)]:
        print(f"The figure no longer has {', '.join(lost)}, so that is left out.")
    return {**settings, "experiment": now | {k: v for k, v in then.items() if k not in lost}}


def _variant(experiment: Mapping[str, Any], quick: bool, composer: Composer) -> str:
    """Return the settings in which a figure differs from its file, or ``""``."""
    original = _original(experiment, quick, composer)
    if original is None:
        return f"module={_module_name(experiment)}"
    usual, given = flattened(original), flattened(experiment)
    ignored = (*_NOT_SETTINGS, *original.get("locations", ()))
    # A setting that the figure gained after the run is no change; a missing part of one is.
    keys = [key for key in given | usual if key.partition(".")[0] in experiment.keys() - ignored]
    return ", ".join(f"{key}={given.get(key)}" for key in keys if given.get(key) != usual.get(key))


def _publication(
    experiment: Mapping[str, Any], quick: bool, typed: str, command: Command
) -> Publication:
    module = import_module(_module_name(experiment))
    variant = _variant(experiment, quick, command.composer)
    own_name = experiment["name"] not in command.composer.options("experiment")
    root = command.tracker.results
    if quick:
        root /= "quick"
    elif variant and not own_name:
        root = root / "variants" / _folder_name(experiment["name"], variant)
    return Publication(experiment["name"], module, root, variant, typed)


def _folder_name(name: str, variant: str) -> str:
    slug = re.sub(r"[^\w.]+", "-", variant, flags=re.ASCII)[:50].strip("-.")
    return f"{name}-{slug}-{digest(variant)[:6]}"


def _run_figure(config: Config, command: Command) -> None:
    experiment = config.experiment
    if config.redraw:
        _redraw(config, command)
        return
    publication = _publication(experiment, config.quick, command.tags["command"], command)
    files = source_files(figure_targets(experiment, command.composer))
    settings = {"experiment": experiment, "quick": config.quick, "project": config.project}
    texts = [value for value in flattened(experiment).values() if isinstance(value, str)]
    inputs = [Path(text) for text in texts if os.path.isfile(text)]  # noqa: PTH113
    inputs += [Path(publication.module.__file__), *command.composer.files()]
    identity = digest(settings, code_tags(files)["code_hash"], *map(Path.read_bytes, inputs))
    name, variant = publication.name, publication.variant
    tags = {"figure": name, "quick": str(config.quick), "variant": variant or "none"}
    title = name + " quick" * config.quick + f" variant: {variant}" * bool(variant)
    if heading := getattr(publication.module, "TITLE", ""):
        title += f" ({heading})"
    opened = ParentRun.opened(
        command, "runs", title, settings, files, tags, identity, config.resume
    )
    with opened as parent:
        run = parent.run
        found = publication.module.run(Study(config, parent))
        if parent.reused:
            print(f"{name}: {parent.reused} fits were already done; resume=false fits them again.")
        runs = [(each.run_id, each.name) for each in (run, *parent.used())]
        store({**found, "runs": pd.DataFrame(runs, columns=["run_id", "name"])}, run.folder)
        run.tags["stored"] = "True"  # From here on it can be redrawn, even if drawing fails.
        stored = Stored(run.folder, run.run_id)
        published = publication.publish(stored, run.run_id)
        run.tags["verdicts"] = published.verdicts()
        parent.end("FINISHED", published.attach(run.folder, run.run_id))
    _say_drawn(published.pictures, run.run_id)


def _redraw(config: Config, command: Command) -> None:
    name, tracker = config.experiment["name"], command.tracker
    run_id = _latest(config, command) if config.redraw == "latest" else str(config.redraw)
    with tracker.fetch(run_id) as (folder, tags):
        if tags.get("figure") != name or "stored" not in tags:
            raise ValueError(f"run {config.redraw} is not a finished run of {name}")
        stored, experiment = Stored(folder, run_id), read_settings(folder)["experiment"]
        typed = tags.get("command", f"ntdlab repeat={run_id}")
        publication = _publication(experiment, stored.quick, typed, command)
        now = up_to_date(read_settings(folder), command.composer)["experiment"]
        stored.settings = OmegaConf.create(literal(now))
        try:
            pictures = publication.publish(stored, run_id).pictures
        except (KeyError, AttributeError) as error:
            if now.keys() == experiment.keys():
                raise
            root = tracker.results / "variants" / f"{name}-{run_id[:8]}"
            pictures = replace(publication, root=root).restore(stored, folder)
            print(
                f"That run is older than the figure, which now needs {error}: here it is as it was."
            )
    _say_drawn(pictures, run_id)


def _latest(config: Config, command: Command) -> str:
    """Return the newest run of the figure with these settings, be they the file's or a variant."""
    name, tracker = config.experiment["name"], command.tracker
    variant = _variant(config.experiment, config.quick, command.composer) or "none"
    tagged = f"tags.figure = '{name}' and tags.quick = '{config.quick}' and tags.stored = 'True'"
    for run_id, tags in (tracker.search(tagged) or {}).items():
        if tags.get("variant", "none") == variant:
            return run_id
    raise ValueError(f"{name} has no tracked run to redraw: run it without redraw")


def _say_drawn(pictures: Sequence[Path], run_id: str | None) -> None:
    for picture in pictures:
        print(f"Drew {shown(picture)} from run {run_id}", flush=True)
