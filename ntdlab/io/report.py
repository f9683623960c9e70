"""An account of how a file was read: its shape, its labels and what was left out."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from ntdlab.storage.labels import Mode, modes_of

_NOTES: ContextVar[list[str] | None] = ContextVar("notes", default=None)


def note(text: str, warn: bool = False) -> None:
    """Add to the account. With ``warn``, a caller who is not `taking_notes` gets a warning."""
    if (notes := _NOTES.get()) is None:
        if warn:
            warnings.warn(text, stacklevel=2)
    elif text not in notes:
        notes.append(text)


@contextmanager
def taking_notes() -> Iterator[list[str]]:
    """Yield a list that gains a sentence for all that the readers leave out or convert."""
    notes: list[str] = []
    token = _NOTES.set(notes)
    try:
        yield notes
    finally:
        _NOTES.reset(token)


def listed(items: Iterable[Any], most: int = 5) -> str:
    """Return the first few ``items``, and how many more there are."""
    shown = [repr(str(item)[:60]) for item in items]
    return ", ".join(shown[:most]) + f" and {len(shown) - most:,} more" * (len(shown) > most)


def describe(x: Any, notes: Iterable[str] = ()) -> str:
    """Return a line for the shape of ``x``, one for each mode's labels, and then ``notes``."""
    lines = [" x ".join(f"{size:,}" for size in x.shape)]
    modes = modes_of(x)
    lines += [_labels(mode) for mode in modes] if modes else ["no labels"]
    return "\n  ".join([*lines, *notes])


def _labels(mode: Mode) -> str:
    if mode.labels is None:
        return f"{mode.name}: no labels"
    shown = mode.labels if len(mode.labels) < 4 else mode.labels[[0, 1, -1]]
    words = [f"{label:.7g}" if isinstance(label, float) else str(label) for label in shown]
    words[2:2] = ["..."] * (len(mode.labels) > 3)
    return f"{mode.name}: {', '.join(words)}"
