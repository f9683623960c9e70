"""Labels as people write them: their type, their order, and finding a column by its name."""

import re
from collections.abc import Sequence
from typing import Any
from unicodedata import normalize

import pandas as pd
import pyarrow as pa

from ntdlab.io.errors import OptionError
from ntdlab.io.numerals import is_number, parse_numbers

_WHOLE = re.compile(r"-?(0|[1-9]\d{0,17})")
_CODE = re.compile(r"^-?0\d|^\+|^\d+[eE]\d|^-?\d{16}|(?i:inf)")
_CALENDARS = (
    *("%d/%m/%Y", "%m/%d/%Y", "%d/%m/%y", "%m/%d/%y", "%d.%m.%Y", "%d-%m-%Y"),
    *("%d %b %Y", "%d-%b-%Y", "%d-%b-%y", "%b %Y", "%b"),
)
_MONTH = re.compile(
    r"(?i)\b(jan|feb|mar|apr|jun|jul|aug|sep|oct|nov|dec)"
    r"(?:uary|ruary|ch|il|e|y|ust|t|tember|ober|ember)\b"
)


def natural_key(label: Any) -> tuple[list[Any], str]:
    """Sort text with its runs of digits as numbers, so that "s2" comes before "s10"."""
    parts = re.split(r"(\d+)", str(label).casefold())
    return [int(part) if odd % 2 else part for odd, part in enumerate(parts)], str(label)


def typed_labels(
    labels: Sequence[Any], decimal: str | None = None, doubt_points: bool = False
) -> list[Any]:
    """Return numbers if every label is one and none is lost ("007", "1.1" beside "1.10").

    They take the ``decimal`` mark of their table's values if they can. A sheet's typed cells are
    kept, unless they stand among text.
    """
    if not any(isinstance(label, str) for label in labels):
        return list(labels)
    texts = [
        normalize("NFC", label) if isinstance(label, str) else str(label).removesuffix(" 00:00:00")
        for label in labels
    ]
    numbers: list[Any] = []
    if all(map(_WHOLE.fullmatch, texts)):
        numbers = [int(text) for text in texts]
    elif all(is_number(text) and not _CODE.search(text) for text in texts):
        for mark in dict.fromkeys([decimal, None]):
            try:
                parsed, _ = parse_numbers(lambda: [pa.array(texts)], mark, doubt_points, _in_labels)
            except ValueError as error:  # "1,200" could be two numbers; a label can stay text.
                if doubt_points and isinstance(error, OptionError):
                    raise
            else:
                numbers = parsed.tolist()
                break
    return numbers if len(set(numbers)) == len(set(texts)) else texts


def _in_labels(_: int) -> str:
    return "the labels"


def sort_labels(labels: pd.Index) -> pd.Index:
    """Sort distinct labels: numbers and dates by value, and other text naturally.

    Dates that could be day first or month first keep the order in which they came.
    """
    if labels.inferred_type not in ("string", "mixed", "mixed-integer"):
        return labels.sort_values()
    texts = labels.astype(str).str.replace(_MONTH, r"\1", regex=True)  # "Sept" beside "July"
    orders = set()
    for layout in _CALENDARS:
        if pd.to_datetime(texts[:1], format=layout, errors="coerce").notna().all():
            dates = pd.to_datetime(texts, format=layout, errors="coerce")
            if dates.notna().all():
                orders.add(tuple(dates.argsort()))
    if orders:
        return labels[list(orders.pop())] if len(orders) == 1 else labels
    natural = pd.Index(sorted(labels.tolist(), key=natural_key))
    return natural[pd.to_numeric(natural, errors="coerce").to_numpy(float).argsort(kind="stable")]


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
