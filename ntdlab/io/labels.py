"""Labels as people write them: their type, their order, and finding a column by its name."""

import re
from collections.abc import Sequence
from typing import Any

_WHOLE = re.compile(r"-?(0|[1-9]\d{0,17})")
_FRACTION = re.compile(r"-?(0|[1-9]\d{0,14})([.,]\d+)?([eE][+-]\d+)?")
_GROUPED = re.compile(r"-?[1-9]\d{0,2},\d{3}")


def natural_key(label: Any) -> tuple[list[Any], str]:
    """Sort text with its runs of digits as numbers, so that "s2" comes before "s10"."""
    parts = re.split(r"(\d+)", str(label).casefold())
    return [int(part) if odd % 2 else part for odd, part in enumerate(parts)], str(label)


def typed_labels(labels: Sequence[str]) -> list[Any]:
    """Return numbers if every label is one and none is lost ("007", "1.1" beside "1.10")."""
    if all(map(_WHOLE.fullmatch, labels)):
        numbers: list[Any] = [int(label) for label in labels]
    elif all(map(_FRACTION.fullmatch, labels)):
        with_comma = [label for label in labels if "," in label]
        if with_comma and all(map(_GROUPED.fullmatch, with_comma)):
            return list(labels)
        numbers = [float(label.replace(",", ".")) for label in labels]
    else:
        return list(labels)
    return numbers if len(set(numbers)) == len(set(labels)) else list(labels)


def as_list(columns: Any) -> list[Any]:
    """Return none, one or several column names as a list."""
    if columns is None:
        return []
    return [columns] if isinstance(columns, str | int) else list(columns)


def folded(name: Any) -> str:
    """Return a column name without its letter case, spaces and underscores."""
    return re.sub(r"[\s_]+", "", str(name)).casefold()


def find_column(columns: Sequence[Any], wanted: Any) -> int:
    """Return the position of a column given by name, in any letter case, or by position."""
    found = [place for place, name in enumerate(columns) if name == wanted]
    if not found and isinstance(wanted, int) and 0 <= wanted < len(columns):
        return wanted
    found = found or [place for place, name in enumerate(columns) if folded(name) == folded(wanted)]
    if len(found) != 1:
        problem = "several columns are named" if found else "there is no column"
        raise ValueError(f"{problem} {wanted!r}; the columns are {list(columns)[:50]}")
    return found[0]
