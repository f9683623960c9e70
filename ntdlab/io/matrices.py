"""Tell a table's labels from its values, and a matrix from a long table."""

import math
from collections.abc import Sequence

import numpy as np
import pandas as pd

from ntdlab.io.numerals import is_number, is_text

LONG_ADVICE = "If it is a long table, name its columns with index=[...] and value="
_TOTALS = ("total", "totals", "grand total", "sum", "all")
_WIDEST_LONG_TABLE = 8


def has_header(top: Sequence[str], below: Sequence[Sequence[str]]) -> bool:
    """Whether ``top`` labels the columns of a matrix whose next rows are ``below``."""
    corner, *others = top
    if any(map(is_text, others)):
        if sum(map(is_number, top)) < sum(map(is_text, top)):
            return True
    elif is_text(corner) and not any(is_text(row[0]) for row in below):
        return True
    else:
        axis = _is_axis(others) and not any(_is_axis(row[1:]) for row in below)
        if not corner and all(others) and (axis or all(is_text(row[0]) for row in below)):
            return True
        if not corner and others == [str(position) for position in range(len(others))]:
            return True  # pandas' default labels
        if is_text(corner) and axis:
            return True
        if not is_text(corner) and not axis and (corner or not all(others)):
            return False
    raise ValueError(
        f"its first row, {list(top[:6])}, could be labels or data; "
        "give header=True or header=False (or skip_rows= for a title)"
    )


def has_row_labels(frame: pd.DataFrame) -> bool:
    """Whether the first column of an all-numeric table is labels; raises unless it is clear."""
    refuse_long(frame)
    first, names = frame.iloc[:, 0], [str(name) for name in frame.columns]
    if is_text(names[0]) and all(map(is_number, names[1:])):
        return True
    steady = first.is_monotonic_increasing or first.is_monotonic_decreasing
    named = is_text(names[0])
    if first.is_unique and ((named and _is_whole(first)) or (steady and (named or len(first) > 5))):
        raise ValueError(
            f"its first column ({names[0]!r}: {', '.join(f'{x:g}' for x in first[:3])}, ...) could "
            "be labels or data; give row_labels=True or row_labels=False"
        )
    return False


def refuse_long(frame: pd.DataFrame) -> None:
    """Raise if some numeric columns look like the indices of a long table."""
    rows, width = frame.shape
    if width < 3 or rows < 4:
        return
    leading = frame.iloc[:, :_WIDEST_LONG_TABLE]
    sizes = leading.nunique().tolist()
    keys = [
        position
        for position, (_, column) in enumerate(leading.items())
        if 1 < sizes[position] < rows
        and column.notna().all()
        and (_is_whole(column) or 10 * sizes[position] <= rows or rows % sizes[position] == 0)
    ]
    narrow = width <= _WIDEST_LONG_TABLE and rows >= width and len(keys) > 1
    grid = any(
        min(sizes[:count]) > 1
        and math.prod(sizes[:count]) == rows
        and not leading.iloc[:, :count].duplicated().any()
        for count in range(2, len(sizes))
    )
    if narrow or grid:
        raise ValueError(
            f"the columns {leading.columns[keys].tolist()} repeat their values, as indices do. "
            f"{LONG_ADVICE}; if it is a matrix, give row_labels=False (or True)"
        )


def finish_matrix(frame: pd.DataFrame, row_labels: bool | None) -> pd.DataFrame:
    """Check the row labels, and drop a last row or column that is labelled as a total and is."""
    if row_labels is None:
        if frame.index.has_duplicates:
            label = frame.index[frame.index.duplicated()].tolist()[0]
            raise ValueError(
                f"the row label {label!r} is repeated. {LONG_ADVICE}; if it is a matrix, give "
                "row_labels=True"
            )
        if frame.index.name is None and frame.index.equals(pd.RangeIndex(len(frame))):
            refuse_long(frame)
    if not frame.size:
        raise ValueError("it holds no values")
    if _is_total(frame.index[-1], frame.to_numpy()):
        frame = frame.iloc[:-1]
    if _is_total(frame.columns[-1], frame.to_numpy().T):
        frame = frame.iloc[:, :-1]
    return frame


def _is_total(label: object, values: np.ndarray) -> bool:
    if str(label).lower().rstrip(":") not in _TOTALS:
        return False
    summed = np.isclose(np.nansum(values[:-1], axis=0), values[-1], rtol=1e-2)
    return bool((summed | np.isnan(values[-1])).all())


def _is_whole(column: pd.Series) -> bool:
    return bool((column == column.round()).all())


def _is_axis(cells: Sequence[str]) -> bool:
    """Whether cells run like wavelengths or years: in even steps, or at length in one direction."""
    numbers = pd.to_numeric([cell.replace(",", ".") for cell in cells], errors="coerce")
    steps = np.diff(numbers)
    if len(steps) < 2 or not ((steps > 0).all() or (steps < 0).all()):
        return False
    return len(steps) >= 8 or bool(np.allclose(steps, steps[0]))
