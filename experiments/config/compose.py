"""From the words of a command to typed settings, through Hydra."""

import difflib
import shlex
import sys
from collections.abc import Sequence
from copy import deepcopy
from dataclasses import dataclass, fields, is_dataclass
from pathlib import Path
from typing import Any, ClassVar

from hydra import initialize_config_module
from hydra.core.config_search_path import ConfigSearchPath, SearchPathQuery
from hydra.core.global_hydra import GlobalHydra
from hydra.core.override_parser.types import Override
from hydra.core.plugins import Plugins
from hydra.errors import MissingConfigException
from hydra.plugins.search_path_plugin import SearchPathPlugin
from hydra.types import RunMode
from omegaconf import DictConfig, OmegaConf
from omegaconf.errors import ConfigKeyError, MissingMandatoryValue, OmegaConfBaseException

from ..datasets import File
from .hydra_settings import refuse_ignored
from .schema import COMPONENTS, Config, dataset_class, literal, typed
from .targets import UnknownSettingError
from .words import key_of, label, list_items, names_a_file, parse

MULTIRUN = "hydra.mode=MULTIRUN"
"""Stands for ``-m`` among a command's words."""
_KIND_KEYS = {"constraints": "kind", "penalties": "kind", "metrics": "_target_"}
"""``constraints.0=simplex constraints.0.axis=1`` names a kind and then refines it."""


@dataclass(frozen=True)
class Job:
    """One fit: its settings, the overrides that give them, and a command that runs it alone."""

    name: str
    overrides: Sequence[str]
    config: Config
    command: str


class _UserFolder(SearchPathPlugin):
    """Puts the folder of ``--config-dir`` on Hydra's search path, after ntdlab's own."""

    folder: ClassVar[Path | None] = None

    def manipulate_search_path(self, search_path: ConfigSearchPath) -> None:
        if self.folder is not None:
            search_path.append("user", f"file://{self.folder}", SearchPathQuery("main"))


class Composer:
    """Composes conf/, and a user's ``config_dir`` after it, with a command's overrides.

    Hydra takes a tenth of a second per composition, so each choice of groups is composed once and
    plain values are set on a copy.
    """

    def __init__(self, config_dir: Path | None = None, config_name: str = "config") -> None:
        if config_dir is not None and not config_dir.is_dir():
            raise ValueError(f"the config folder {config_dir} does not exist")
        self.config_dir, self.config_name = config_dir, config_name
        folders = [str(folder.resolve()) for folder in (Path(), config_dir) if folder is not None]
        sys.path += [folder for folder in dict.fromkeys(folders) if folder not in sys.path]
        Plugins.instance().register(_UserFolder)
        GlobalHydra.instance().clear()
        _UserFolder.folder = config_dir and config_dir.resolve()
        with initialize_config_module("ntdlab.conf", "ntdlab", version_base="1.3"):
            self.loader = GlobalHydra.instance().config_loader()
        _UserFolder.folder = None
        self.groups = set(self.loader.list_groups(""))
        self._composed: dict[tuple[str, ...], DictConfig] = {}

    @property
    def tags(self) -> dict[str, str]:
        """Where the configs came from, for `ntdlab repeat`."""
        folder = {"config_dir": str(self.config_dir)} if self.config_dir else {}
        return folder | ({"config_name": self.config_name} if self.config_name != "config" else {})

    def command(self, words: Sequence[str]) -> str:
        """Return what to type in a shell for these words."""
        flags = [f"--{key.replace('_', '-')}={value}" for key, value in self.tags.items()]
        flags += ["-m"] * (MULTIRUN in words)
        return shlex.join(["ntdlab", *flags, *(word for word in words if word != MULTIRUN)])

    def options(self, group: str) -> list[str]:
        """Return the choices for a config group."""
        return self.loader.get_group_options(group)

    def files(self) -> list[Path]:
        """Return the user's config files, apart from those of sweeps and figures."""
        if self.config_dir is None:
            return []
        groups = sorted(self.groups - {"hydra", "sweep", "experiment"})
        folders = [self.config_dir, *(self.config_dir / group for group in groups)]
        return [file for folder in folders for file in sorted(folder.glob("*.yaml"))]

    def hydra_config(self, words: Sequence[str]) -> DictConfig:
        """Return Hydra's own composition: the groups, and the settings under ``hydra``."""
        chosen = []
        for override in filter(self._is_for_hydra, map(parse, words)):
            if override.input_line == MULTIRUN:
                continue
            if not override.is_sweep_override():
                chosen.append(override.input_line or "")
            elif override.is_hydra_override() or override.key_or_group == "sweep":
                raise ValueError(f"{override.key_or_group} takes one value, and cannot be swept")
        if tuple(chosen) not in self._composed:
            composed = self._load(self.config_name, chosen)
            if self.config_dir or any(word.lstrip("+~").startswith("hydra") for word in chosen):
                refuse_ignored(composed.hydra, self._default_hydra())
                self._refuse_shadowed(composed.hydra.runtime.choices)
            self._composed[tuple(chosen)] = composed
        return self._composed[tuple(chosen)]

    def settings(self, words: Sequence[str], base: dict[str, Any] | None = None) -> dict[str, Any]:
        """Return the nested settings, unchecked; ``base`` stands in for the config files."""
        composed, parsed = self.hydra_config(words), list(map(parse, words))
        settings: Any = OmegaConf.to_container(OmegaConf.masked_copy(composed, _keys(composed)))
        choices = composed.hydra.runtime.choices
        if choices.get("experiment") and "experiment" in settings:
            settings["experiment"]["name"] = choices["experiment"]
        for group in COMPONENTS:
            settings[group].setdefault("name", choices.get(group))
        if base is not None:
            groups = {override.key_or_group for override in parsed} & self.groups
            settings |= {key: literal(value) for key, value in base.items() if key not in groups}
        values = [override for override in parsed if not self._is_for_hydra(override)]
        rough = settings.get("experiment", {}).pop("quick", None)
        for override in values:
            _assign(settings, override)
        if rough and settings["quick"] is True:
            settings["experiment"] |= deepcopy(rough)
            for override in values:
                _assign(settings, override)
        return settings

    def config(self, words: Sequence[str], base: dict[str, Any] | None = None) -> Config:
        """Return the checked settings of one job; ``base`` stands in for the config files."""
        settings = self.settings(words, base)
        try:
            return typed(settings)
        except ConfigKeyError as error:
            raise UnknownSettingError(_unknown(error, settings), error.full_key or "") from None
        except MissingMandatoryValue as error:
            raise ValueError(f"{error.full_key} is required: add {error.full_key}=...") from None
        except OmegaConfBaseException as error:
            raise ValueError(f"{error.full_key}: {str(error).splitlines()[0]}") from None

    def _load(self, config_name: str, overrides: list[str]) -> DictConfig:
        try:
            return self.loader.load_configuration(config_name, overrides, RunMode.RUN, False)
        except MissingConfigException as error:
            choices = f"; choose from {', '.join(error.options)}" if error.options else ""
            raise ValueError(f"there is no config {error.missing_cfg_file}{choices}") from None

    def _default_hydra(self) -> DictConfig:
        if ("default",) not in self._composed:
            self._composed["default",] = self._load("config", [])
        return self._composed["default",].hydra

    def _refuse_shadowed(self, choices: DictConfig) -> None:
        sources = {source.provider: source for source in self.loader.get_sources()}
        for name in (f"{group!s}/{choice}.yaml" for group, choice in choices.items()):
            if all(p in sources and sources[p].is_config(name) for p in ("main", "user")):
                raise ValueError(
                    f"ntdlab has a {name} of its own, which hides the one in {self.config_dir}: "
                    "give yours another name"
                )

    def _is_for_hydra(self, override: Override) -> bool:
        key = override.key_or_group
        return key in self.groups or override.is_hydra_override() or override.is_delete()


def name_for(config: Config, overrides: Sequence[str]) -> str:
    """Return the name of a single run: its dataset, its model and whatever else was typed."""
    rest = [word for word in overrides if key_of(word) not in ("dataset", "model")]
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
            refined = path[0] in _KIND_KEYS and key in node
            node[key] = {_KIND_KEYS[path[0]]: node[key]} if refined else {}
        node = node[key]
    if (
        path[:1] == ["experiment"]
        and last not in node
        and (len(path) == 1 or not override.is_add())
    ):
        advice = f"; +{override.key_or_group}=... adds it" * (len(path) > 1)
        raise ValueError(
            f"{'.'.join(path)} has no setting {last!r}; it has {', '.join(node) or 'none'}{advice}"
        )
    value = override.value()
    if names_a_file(last, value):
        value = literal(value)
    elif path == ["dataset"] or override.key_or_group == "project":
        dataset = dataset_class(settings)
        kind = str(next((f.type for f in fields(dataset) if f.name == last), str))
        if "str" in kind or ("Any" in kind and last in File.__annotations__):
            value = _as_typed(value, (override.input_line or "").partition("=")[2])
    node[last] = value


def _as_typed(value: Any, text: str) -> Any:
    """Keep a label such as 2020.10 or 007 as text, where a number would lose part of it."""
    if isinstance(value, list) and len(items := list_items(text) or []) == len(value):
        return list(map(_as_typed, value, items))
    return text if type(value) in (int, float) and str(value) != text else value


def _unknown(error: ConfigKeyError, settings: dict[str, Any]) -> str:
    key = error.full_key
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
