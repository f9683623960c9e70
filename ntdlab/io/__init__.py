"""Read data files. A format's module is imported when it is first used."""

from importlib import import_module
from typing import Any

_HOMES = {
    "read": "formats",
    "from_long": "long",
    "OptionError": "errors",
    "taking_notes": "report",
    "describe": "report",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f".{_HOMES[name]}", __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
