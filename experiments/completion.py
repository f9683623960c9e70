"""Tab completion: the shell hands over the line so far, and gets the words that could end it."""

import os
import shlex
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import fields
from glob import escape, glob
from pathlib import Path

from .config.compose import Composer
from .config.schema import COMPONENTS, Config, dataset_class
from .config.targets import parameter_names
from .tracking.runs import flattened

_BASH = """\
_ntdlab() {
    local IFS=$'\\n'
    COMPREPLY=($(COMP_LINE="${COMP_LINE:0:COMP_POINT}" "$1" -sc query=bash 2>/dev/null))
}
complete -o nospace -F _ntdlab ntdlab"""
_SCRIPTS = {
    "install=bash": _BASH,
    "install=zsh": f"autoload -Uz bashcompinit && bashcompinit\n{_BASH}",
    "uninstall=bash": "complete -r ntdlab",
    "uninstall=zsh": "compdef -d ntdlab",
}
REQUESTS = (*_SCRIPTS, "query=bash")


def answer(request: str, fixed: Iterable[str]) -> str:
    """Return a script for the shell, or the candidates for COMP_LINE; ``fixed`` are among those."""
    if request in _SCRIPTS:
        return _SCRIPTS[request]
    *before, word = (os.environ.get("COMP_LINE", "") or " ").split(" ")
    with suppress(ValueError):
        before = shlex.split(" ".join(before))
    composer = Composer(_config_dir(before))
    key, equals, typed = word.partition("=")
    if not equals:
        settings = (f"{key}=" for key in _keys(composer, before))
        found = [*(f"{text} " for text in fixed), *settings]
        return "\n".join(sorted({text for text in found if text.startswith(word)}))
    # Bash replaces only what follows the equals sign.
    earlier, comma, last = typed.rpartition(",")
    values = _values(composer, key.lstrip("+"), last)
    return "\n".join(earlier + comma + value for value in values if value.startswith(last))


def _config_dir(words: list[str]) -> Path | None:
    for word, following in zip(words, [*words[1:], ""], strict=True):
        flag, _, value = word.partition("=")
        if flag in ("-cd", "--config-dir") and Path(value or following).is_dir():
            return Path(value or following)
    return None


def _keys(composer: Composer, words: list[str]) -> list[str]:
    chosen = [word for word in words if word.partition("=")[0] in composer.groups]
    try:
        settings = composer.settings(chosen)
    except ValueError:
        settings = composer.settings([])
    keys = [*composer.groups - {"hydra"}, "hydra/launcher", "hydra/sweeper", *flattened(settings)]
    keys += [f"dataset.{field.name}" for field in fields(dataset_class(settings))]
    for group in COMPONENTS:
        target = settings[group].get("_target_")
        keys += [f"{group}.{name}" for name in (target and parameter_names(target)) or ()]
    return [key for key in keys if not key.endswith(("_target_", ".name", ".problem", ".rng"))]


def _values(composer: Composer, key: str, typed: str) -> list[str]:
    if key in composer.groups or key.startswith("hydra/"):
        return composer.options(key)
    if key.endswith(("path", "mask", "clean")):
        return [name + "/" * Path(name).is_dir() for name in sorted(glob(f"{escape(typed)}*"))]  # noqa: PTH207
    return ["true", "false"] if Config.__annotations__.get(key) in (bool, bool | None) else []
