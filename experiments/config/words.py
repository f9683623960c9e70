"""The words of a command: how each is read, and how they make a run's name."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from hydra.core.override_parser.overrides_parser import OverridesParser
from hydra.core.override_parser.types import Override, Quote, QuotedString
from hydra.errors import HydraException

_PLAIN_PATH = re.compile(r"(?!\d)[\w./-]+", re.ASCII)
_FILE_KEYS = ("path", "mask", "clean")
_TEXT_KEYS = ("repeat", "redraw", "name")
_NOT_IN_NAMES = ("project", "pictures", "progress", "resume", "repeat", "best_by", "maximize")


def key_of(word: str) -> str:
    """Return the setting that a word sets."""
    return word.partition("=")[0].lstrip("+~")


def text_of(word: str) -> str:
    """Return a word's value as it was typed, without quotes."""
    return word.partition("=")[2].strip("'\"")


def names_a_file(key: str, value: Any) -> bool:
    """Say whether a setting holds the name of a file or folder that exists."""
    is_name = key.endswith(_FILE_KEYS) and isinstance(value, str)
    return is_name and os.path.exists(value)  # noqa: PTH110


def parse(word: str) -> Override:
    """Parse ``key=value``, taking a file's name, and text that Hydra cannot read, as it is."""
    key, equals, value = word.partition("=")
    if not equals and not key.startswith("~"):
        raise ValueError(f"{word!r} is not a setting: write key=value, or see ntdlab --help")
    readings = [value]
    is_text = key in _TEXT_KEYS and value != "null" and value[:1] not in ("'", '"')
    if is_text or (names_a_file(key, value) and not _PLAIN_PATH.fullmatch(value)):
        readings = [_quoted(value)]
    elif (items := list_items(value)) is not None:
        readable = (item if _read(f"key={item}") else _quoted(item) for item in items)
        readings.append(f"[{','.join(readable)}]")
    elif not value.startswith(("[", "{", "(")):
        readings.append(_quoted(value))
    for reading in readings:
        if override := _read(f"{key}{equals}{reading}"):
            return override
    raise ValueError(f"cannot read {word!r}: a list is written [1,2,3] and a mapping {{a:1,b:2}}")


def list_items(value: str) -> list[str] | None:
    """Return the items of a flat list without quotes, as they were typed; None for all else."""
    flat = re.fullmatch(r"""\[([^\[\]{}'"]+)\]""", value)
    return flat and [item.strip() for item in flat[1].split(",")]  # type: ignore[return-value]


def swept_words(override: Override) -> list[str]:
    """Return a word for each value of a discrete sweep; a plain list's are as they were typed."""
    values = list(override.sweep_string_iterator())
    typed = list_items(f"[{(override.input_line or '').partition('=')[2]}]") or []
    if len(typed) == len(values) and "(" not in "".join(typed):
        values = typed
    return [f"{override.get_key_element()}={value}" for value in dict.fromkeys(values)]


def label(words: Sequence[str]) -> str:
    """Return a run's name, such as ``orl nsntd theta=0.5``; paths lose their folders."""
    parts = []
    for key, value in zip(map(key_of, words), map(text_of, words), strict=True):
        value = Path(value).name if key.endswith(_FILE_KEYS) else value
        value = re.sub(r"(?<=path:)[^,}]*/", "", value)
        if key in ("dataset", "model", "dataset.path"):
            parts.append(value)
        elif not key.startswith(("hydra", "metrics.")) and key not in _NOT_IN_NAMES:
            parts.append(f"{key.removeprefix('model.')}={value}")
    return " ".join(parts)


def differences(commands: Sequence[Sequence[str]]) -> list[str]:
    """Return a name for each command from what sets it apart, with the seed last."""
    shared = set(commands[0]).intersection(*commands)
    own = ([word for word in words if word not in shared] for words in commands)
    return [label(sorted(words, key=lambda word: key_of(word).endswith("seed"))) for words in own]


def _quoted(text: str) -> str:
    return QuotedString(text, Quote.single).with_quotes()


@cache
def _parser() -> OverridesParser:
    return OverridesParser.create()


def _read(word: str) -> Override | None:
    with suppress(HydraException):
        return _parser().parse_overrides([word])[0]
    return None
