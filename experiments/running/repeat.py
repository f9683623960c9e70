"""``repeat=RUN_ID``: a fit, a sweep, a search or a figure again, with any changes typed."""

import json
import re
import shlex
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from ..config.compose import Composer, Job, name_for
from ..config.grid import named
from ..config.schema import Config, targets
from ..config.words import key_of, label
from ..tracking.provenance import code_tags
from ..tracking.runs import read_settings
from ..tracking.user_code import source_files
from .figure_run import figure_targets, run_figures, up_to_date
from .parent_run import Command
from .search import run_search
from .single import check_single, run_single
from .sweep import run_sweep


def repeat(run_id: str, command: Command) -> bool:
    """Run again from the tracked settings; return whether every fit finished."""
    with command.tracker.fetch(run_id) as (folder, tags):
        if not (folder / "config.yaml").exists():
            raise ValueError(f"run {run_id} has no config.yaml among its artifacts")
        settings, plan = read_settings(folder), folder / "jobs.json"
        entries = json.loads(plan.read_text()) if plan.exists() else []
    composer = command.composer
    if not composer.tags and (tags.keys() & {"config_dir", "config_name"}):
        config_dir = Path(tags["config_dir"]) if "config_dir" in tags else None
        composer = Composer(config_dir, tags.get("config_name", "config"))
    changes = [word for word in command.words if key_of(word) != "repeat"]
    sweeping = [word for word in changes if re.match(r"hydra.sweeper|sweep$", key_of(word))]
    if sweeping and "search" not in settings:
        raise ValueError(f"{sweeping[0]} does not apply to a repeat, whose jobs are settled")
    if not any(key_of(word) == "project" for word in changes):
        command = replace(command, tracker=command.tracker.of_project(settings["project"]))
    command = replace(command, composer=composer)
    if entries:
        jobs = _jobs(entries, changes, composer)
        _notice_changes(tags, [name for job in jobs for name in targets(job.config)])
        if "search" not in settings:
            return run_sweep(jobs, command)
        words = _merged(settings["search"], [*changes, "resume=false"])
        return run_search(command, words, entries[0]["config"])
    if settings.get("experiment"):
        _notice_changes(tags, figure_targets(settings["experiment"], composer))
        run_figures(command, up_to_date(settings, composer) | {"resume": False})
        return True
    config = composer.config(changes, settings)
    check_single(config, changes)
    _notice_changes(tags, targets(composer.config([], settings)))
    data = config.dataset.prepare(config.model.unfold)
    same_data = not any(word.startswith(("dataset", "model=")) for word in changes)
    if same_data and tags.get("data_hash", data.hash) != data.hash:
        raise ValueError("the data have changed since that run, so it cannot be repeated")
    run_single(config, data, _name(config, tags, changes), command)
    return True


def _jobs(
    entries: Sequence[dict[str, Any]], changes: Sequence[str], composer: Composer
) -> list[Job]:
    """Return a sweep's jobs with the changes on top. Jobs that these make alike become one."""
    own = [word for word in changes if not word.startswith("hydra")]
    jobs = {}
    for entry in entries:
        config = replace(composer.config(own, entry["config"]), resume=False)
        words = _merged(entry["overrides"], own)
        typed = entry["command"] if "command" in entry and not own else composer.command(words)
        jobs[typed] = Job(name_for(config, words), words, config, typed)
    return named(list(jobs.values()))


def _merged(words: Sequence[str], changes: Sequence[str]) -> list[str]:
    """Return ``changes`` after the words that they leave standing; a group takes its own along."""
    replaced = tuple(f"{key_of(word)}." for word in changes)
    return [*(word for word in words if not f"{key_of(word)}.".startswith(replaced)), *changes]


def _name(config: Config, tags: Mapping[str, str], changes: Sequence[str]) -> str:
    if any(key_of(word) == "name" for word in changes) and config.name:
        return config.name
    if not label(changes):
        return f"{tags['mlflow.runName'].removesuffix(' repeated')} repeated"
    typed = [word for word in shlex.split(tags.get("command", ""))[1:] if word[0] != "-"]
    words = [word for word in _merged(typed, changes) if key_of(word) != "name"]
    return f"{name_for(replace(config, name=None), words)} repeated"


def _notice_changes(tags: Mapping[str, str], names: Sequence[str]) -> None:
    now = code_tags(source_files(names))
    if tags.get("user_code_hash", now.get("user_code_hash")) != now.get("user_code_hash"):
        print(
            f"Your code has changed since that run (commit {tags.get('git_commit')}); its "
            "artifacts hold the source as it was, under code/."
        )
    elif tags.get("code_hash") != now["code_hash"]:
        commit = tags.get("ntdlab_commit", tags.get("git_commit"))
        print(f"The code or packages have changed since that run (commit {commit}).")
