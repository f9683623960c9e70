"""From the words of a command to typed settings, through Hydra."""

import difflib
import itertools
import os
import re
import sys
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, fields, is_dataclass
from pathlib import Path
from typing import Any

from hydra import version
from hydra._internal.hydra import Hydra
from hydra._internal.utils import create_config_search_path
from hydra.core.config_search_path import SearchPathQuery
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.errors import MissingConfigException, OverrideParseException
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import ConfigKeyError, MissingMandatoryValue, OmegaConfBaseException

from ..datasets import File
from .schema import Config, typed

_PLAIN_PATH = re.compile(r"(?!\d)[\w./-]+", re.ASCII)


@dataclass(frozen=True)
class Job:
    """One fit: its settings, and the overrides that give them."""

    name: str
    overrides: Sequence[str]
    config: Config


class Composer:
    """Composes conf/, and a user's ``config_dir`` after it, with a command's overrides.

    Hydra takes a tenth of a second per composition, so each choice of groups is composed once and
    plain values are set on a copy.
    """

    def __init__(self, config_dir: Path | None = None, config_name: str = "config") -> None:
        version.setbase("1.3")
        search_path = create_config_search_path("pkg://ntdlab.conf")
        folders = [str(Path.cwd())]
        self.flags = [f"--config-name={config_name}"] * (config_name != "config")
        if config_dir is not None:
            if not config_dir.is_dir():
                raise ValueError(f"the config folder {config_dir} does not exist")
            folders.append(str(config_dir.resolve()))
            self.flags.append(f"--config-dir={config_dir}")
            search_path.prepend("user", f"file://{folders[-1]}", SearchPathQuery("schema"))
        sys.path += [folder for folder in folders if folder not in sys.path]
        GlobalHydra.instance().clear()
        self.loader = Hydra.create_main_hydra2("ntdlab", search_path).config_loader
        GlobalHydra.instance().clear()
        self.config_name = config_name
        self._parser = OverridesParser.create(self.loader)
        self._groups = set(self.loader.list_groups(""))
        self._composed: dict[tuple[str, ...], DictConfig] = {}

    def options(self, group: str) -> list[str]:
        """Return the choices for a config group."""
        return self.loader.get_group_options(group)

    def parse(self, word: str) -> Override:
        """Parse ``key=value``, taking a file's name, and text that Hydra cannot read, as it is."""
        key, equals, value = word.partition("=")
        if not equals and not key.startswith("~"):
            raise ValueError(f"{word!r} is not a setting: write key=value, or see ntdlab --help")
        quoted = f"{key}={QuotedString(value, Quote.single).with_quotes()}"
        is_file = key.endswith(("path", "mask", "clean")) and os.path.exists(value)  # noqa: PTH110
        if key in ("repeat", "redraw") or (is_file and not _PLAIN_PATH.fullmatch(value)):
            word = quoted
        try:
            return self._parser.parse_overrides([word])[0]
        except OverrideParseException:
            if value.startswith(("[", "{", "(")) or not re.fullmatch(r"\+*[\w./-]+", key, re.A):
                raise ValueError(
                    f"cannot read {word!r}: a list is written [1,2,3] and a mapping {{a:1,b:2}}"
                ) from None
            return self._parser.parse_overrides([quoted])[0]

    def hydra_config(self, words: Sequence[str]) -> DictConfig:
        """Return Hydra's own composition: the groups, and the settings under ``hydra``."""
        parsed = [self.parse(word) for word in words]
        chosen = tuple(
            override.input_line or ""
            for override in parsed
            if self._is_for_hydra(override) and not override.is_sweep_override()
        )
        if chosen not in self._composed:
            try:
                composed = self.loader.load_configuration(
                    self.config_name, list(chosen), RunMode.RUN, from_shell=False
                )
            except MissingConfigException as error:
                choices = f"; choose from {', '.join(error.options)}" if error.options else ""
                raise ValueError(f"there is no config {error.missing_cfg_file}{choices}") from None
            self._composed[chosen] = composed
        return self._composed[chosen]

    def config(self, words: Sequence[str], base: dict[str, Any] | None = None) -> Config:
        """Return the checked settings of one job; ``base`` stands in for the config files."""
        composed = self.hydra_config(words)
        parsed = [self.parse(word) for word in words]
        settings: Any = OmegaConf.to_container(OmegaConf.masked_copy(composed, _keys(composed)))
        if (
            figure := composed.hydra.runtime.choices.get("experiment")
        ) and "experiment" in settings:
            settings["experiment"]["name"] = figure
        if base is not None:
            groups = {override.key_or_group for override in parsed} & self._groups
            settings |= {key: deepcopy(value) for key, value in base.items() if key not in groups}
        values = [override for override in parsed if not self._is_for_hydra(override)]
        rough = settings.get("experiment", {}).pop("quick", None)
        for override in values:
            _assign(settings, override)
        if rough and settings["quick"] is True:
            settings["experiment"] |= rough
            for override in values:
                _assign(settings, override)
        try:
            return typed(settings)
        except OmegaConfBaseException as error:
            raise ValueError(_explain(error, settings)) from None

    def grid(self, words: Sequence[str]) -> list[list[str]]:
        """Return the overrides of every job in a sweep: a ready sweep's, then the command's."""
        ready = self.hydra_config(words).hydra.sweeper.params or {}
        axes: dict[str, list[str]] = {}
        for word in [*(f"{key}={value}" for key, value in ready.items()), *words]:
            override = self.parse(word)
            key = override.get_key_element()
            if override.is_hydra_override() or override.key_or_group == "sweep":
                continue
            if not override.is_sweep_override():
                axes[override.key_or_group] = [override.input_line or ""]
            elif override.is_discrete_sweep():
                values = dict.fromkeys(override.sweep_string_iterator())
                axes[override.key_or_group] = [f"{key}={value}" for value in values]
            else:
                raise ValueError(f"{word!r} is not a grid: list the values, or use range()")
        if not (grid := [list(job) for job in itertools.product(*axes.values())]):
            raise ValueError("the sweep is empty: one of its settings has no values")
        return grid

    def _is_for_hydra(self, override: Override) -> bool:
        key = override.key_or_group
        return key in self._groups or override.is_hydra_override() or override.is_delete()


def label(overrides: Sequence[str]) -> str:
    """Return a run's name, such as ``orl nsntd theta=0.5``; paths lose their folders."""
    words = []
    for key, _, value in (word.lstrip("+").partition("=") for word in overrides):
        if key.endswith(("path", "mask", "clean")):
            value = Path(value.strip("'\"")).name
        value = re.sub(r"(?<=path:)[^,}]*/", "", value)
        if key in ("dataset", "model", "dataset.path"):
            words.append(value)
        elif not key.startswith("hydra") and key not in ("project", "pictures", "progress"):
            words.append(f"{key.removeprefix('model.')}={value}")
    return " ".join(words)


def name_for(config: Config, overrides: Sequence[str]) -> str:
    """Return the name of a single run: its dataset, its model and whatever else was typed."""
    rest = [word for word in overrides if not word.startswith(("dataset=", "model="))]
    dataset = "" if config.dataset.name == "file" else config.dataset.name
    return config.name or f"{dataset} {config.model.name} {label(rest)}".strip()


def _keys(composed: DictConfig) -> list[str]:
    return [str(key) for key in composed if key != "hydra"]


def _assign(settings: dict[str, Any], override: Override) -> None:
    if override.is_sweep_override():
        raise ValueError(
            f"{override.input_line} has several values: add -m to sweep over them, "
            "or write one list as [1,2,3]"
        )
    *path, last = override.key_or_group.split(".")
    node = settings
    for key in path:
        if not isinstance(node.get(key), dict):
            # `constraints.0=simplex constraints.0.axis=1` names a kind and then refines it.
            node[key] = {"kind": node[key]} if path[0] == "constraints" and key in node else {}
        node = node[key]
    if path == ["experiment"] and last not in node:
        raise ValueError(f"the experiment has no setting {last!r}; it has {', '.join(node)}")
    node[last] = override.value()


def _explain(error: OmegaConfBaseException, settings: dict[str, Any]) -> str:
    key = error.full_key
    if isinstance(error, MissingMandatoryValue):
        return f"{key} is required: add {key}=..."
    if not isinstance(error, ConfigKeyError):
        return f"{key}: {str(error).splitlines()[0]}"
    section = key.rpartition(".")[0] if key else ""
    if section == "dataset" and error.key in File.__annotations__:
        return f"{key} is not a setting of this dataset; for a file of your own, add dataset=file"
    owner: Any = error.object_type if is_dataclass(error.object_type) else Config
    known = {field.name: field.name for field in fields(Config)}
    known |= {name: f"model.{name}" for name in settings["model"] if section != "model"}
    known |= {field.name: f"{section}.{field.name}".lstrip(".") for field in fields(owner)}
    close = difflib.get_close_matches(str(error.key), known, n=1)
    hint = f"did you mean {known[close[0]]}?" if close else "ntdlab --cfg job lists them"
    return f"there is no setting {key}; {hint}"
