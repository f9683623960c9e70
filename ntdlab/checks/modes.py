"""Taking a mode's name wherever its number is taken."""

from collections.abc import Sequence
from typing import Any

from .arguments import as_mode


def mode_number(mode: int | str, modes: Sequence[Any]) -> int:
    """Return the number of the mode with this name or number; each of ``modes`` has a ``name``."""
    names = [own.name for own in modes]
    if not isinstance(mode, str):
        return as_mode(mode, len(names))
    if mode not in names:
        raise ValueError(f"no mode is named {mode!r}; the modes are {names}")
    if names.count(mode) > 1:
        raise ValueError(f"several modes are named {mode!r}; give the mode's number")
    return names.index(mode)


def block_key(key: Any, modes: Sequence[Any]) -> Any:
    """Return a mode's name as its number, and any other key, such as ``"core"``, as it is."""
    is_name = isinstance(key, str) and key != "core" and any(own.name == key for own in modes)
    return mode_number(key, modes) if is_name else key
