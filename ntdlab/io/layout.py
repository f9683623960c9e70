"""Every decision about a table's layout: where it starts, and which rows and columns are labels.

Each function returns what the cells make clear, and otherwise asks for an option.
"""

import csv
import math
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
import pandas as pd

from ntdlab.io.errors import OptionError
from ntdlab.io.labels import folded
from ntdlab.io.numerals import is_missing, is_number, is_text
from ntdlab.io.report import listed, note

Row = list[Any]

LONG = "if it is a long table, name its columns with {index}=[...] and {value}="
TEXT = (
    LONG + "; if it is a matrix, give that name as {row_labels}= or {drop}=, or several in a list"
)
_TOTALS = ("total", "totals", "grand total", "sum", "all")
_NO_READING = re.compile(r"(?i)[<>~#?].*|n\W?[dq]\W?|b\W?d\W?l\W?|lo[dq]|err(or)?")
"""What laboratories write for a value that they could not measure, and never as a heading."""
_WIDEST_LONG_TABLE = 8
_FEWEST_BESIDE_LEVELS = 3
"""With fewer columns of values, several columns of labels are as likely a long table."""


def split_lines(lines: Iterable[str], separator: str) -> Any:
    """Return a reader of the rows in ``lines``; a space as ``separator`` stands for any run."""
    if separator == " ":
        lines = (line.replace("\t", " ").strip() for line in lines)
    return csv.reader(lines, delimiter=separator, skipinitialspace=True)


def find_separator(lines: list[str]) -> str:
    """Return the separator that splits the most rows into the same number of cells."""
    lines = [line for line in lines if not re.match(r"#|[^,;\t]*:\s", line)] or lines

    def agreement(separator: str) -> int:
        widths = Counter(len(row) for row in split_lines(lines, separator) if row[1:])
        return max(widths.values(), default=0)

    best = max("\t;|,", key=agreement)
    if 2 * agreement(best) < agreement(" "):
        return " "
    if not agreement(best):
        raise OptionError("it has a single column", "if it has more, give {separator}=")
    return best


def extent(row: Row) -> int:
    """Return the length of a row without its last empty cells."""
    return next((n for n in range(len(row), 0, -1) if row[n - 1] != ""), 0)


def find_top(
    rows: Sequence[Row], names: Sequence[Any], skip_rows: int | None, separator: str = ""
) -> int:
    """Return the position of the first row below any titles, comments and instrument settings."""
    filled = [n for n in range(skip_rows or 0, len(rows)) if extent(rows[n])]
    if not filled:
        raise ValueError("it holds no table")
    wanted = {folded(name) for name in names if isinstance(name, str)}
    named = (n for n in filled if wanted and wanted <= set(map(folded, rows[n])))
    last = [rows[n] for n in filled[len(filled) // 2 :][-20:]]
    unnamed = (n for n in filled if not _is_preamble(rows[n], rows[n + 1 : n + 9], last, separator))
    top = filled[0] if skip_rows is not None else next(named, next(unnamed, filled[0]))
    if top == filled[-1]:
        raise ValueError(f"it has no rows below {rows[top][:8]}")
    if above := [" ".join(map(str, row)).strip() for row in rows[:top] if extent(row)]:
        note(f"Left out above the table: {listed(above, 2)}.")
    return top


def _is_preamble(row: Row, below: Sequence[Row], last: list[Row], separator: str) -> bool:
    """Whether ``row`` is no part of a table whose ``last`` rows are known."""
    cells, spaced = [cell for cell in row if cell != ""], separator == " "
    length, width = Counter(map(len, last)).most_common(1)[0][0], max(map(extent, last))
    if str(cells[0]).startswith("#") and (len(row) != length or (spaced and cells[0] == "#")):
        return True
    if not is_text(cells[0]):
        return False
    if any(str(cell).endswith(":") for cell in cells) and (spaced or len(cells) < max(width, 3)):
        return True
    first = [line[0] for line in below if extent(line)]
    numbers = [str(cell) for cell in first if is_number(cell)]
    counted = len(cells) > 1 and "".join(numbers).isdigit() and not is_text(first[0])
    # R has no cell above its row names.
    from_r = len(row) == length - 1 and (not numbers or counted or _is_axis(first))
    if len(cells) == 1:  # A title, unless it heads the only column of values.
        heads = extent(row) == width or (from_r and length == 2 and separator in " \t")
        return not (heads and not any(is_text(line[-1]) for line in below[:1] if line))
    if spaced:
        return len(row) != length and not from_r
    set_apart = 2 * len(cells) <= width and row[0] != "" and not any(map(extent, below[:1]))
    return len(row) < width - 1 or (set_apart and all(map(is_text, cells)))


def count_header_rows(head: Sequence[Row], labels: int) -> int:
    """Return how many rows label the columns of a matrix, whose first ``labels`` may be labels."""
    if not _has_header(*(row[:1] + row[labels:] for row in head)):
        return 0
    count, labelled = (
        1,
        head[0][0] == "" or is_text(head[-1][0]) or _is_axis([r[0] for r in head[-5:]]),
    )
    while count < len(head) - 1:
        row, below = head[count], head[count + 1 :]
        above = list(zip(*(line[labels:] for line in head[:count]), strict=True))
        values, unnamed = row[labels:], row[0] == "" and below[0][0] != "" and labelled
        unfinished = len(set(above)) < len(above) or any("" in label for label in above)
        words = any(map(is_text, values)) and not any(map(is_number, values))
        if not extent(values) or all(map(is_missing, values)):
            break
        if not (unfinished and (unnamed or not extent(below[0][labels:]))) and not (
            words and (unnamed or (unfinished and "" not in head[0][labels:]))
        ):
            if unnamed or words or (unfinished and _is_unlike(values, below, labels)):
                raise OptionError(
                    f"the row {row[:6]} could be more labels or data",
                    f"give {{header}}={count + 1} or {{header}}={count} "
                    "(or {skip_rows}= for a title)",
                )
            break
        count += 1
    return count


def _has_header(top: Row, *below: Row) -> bool:
    corner, *others = top
    first = [row[0] for row in below]
    if any(map(is_text, others)):
        if sum(map(is_number, top)) < sum(map(is_text, top)):
            return True
    else:
        axis = _is_axis(others) and not any(_is_axis(row[1:]) for row in below)
        if is_text(corner):
            numbered = _is_whole(_numbers(others)) and len(set(others)) == len(others)
            hints = numbered or _is_axis(others) or _is_axis(first)
            hints = hints and not _NO_READING.fullmatch(str(corner))
            if axis or (hints and not any(map(is_text, first))):
                return True
        elif corner == "" and "" not in others:
            counted = list(map(str, others)) == list(map(str, range(len(others))))  # by pandas
            if axis or counted or all(map(is_text, first)) or _is_unlike(others, below, 1):
                return True
        elif not axis:
            return False
    raise OptionError(
        f"its first row, {top[:6]}, could be labels or data",
        "correct any cell that should be a number, or give {header}=True or {header}=False "
        "(or {skip_rows}= for a title)",
    )


def count_label_columns(head: Sequence[Row], stated: int | None, header: int | None) -> int:
    """Return how many leading columns may be labels, and refuse a column of text further on."""
    top, body = head[0], head[header or 1 :]
    texts = [
        position
        for position, column in enumerate(zip(*body, strict=True))
        if any(map(is_text, column)) and not any(map(is_number, column))
    ]
    count = next(n for n in range(len(top) + 1) if n not in texts)
    blanks = next(n for n, cell in enumerate([*top, None]) if cell != "")
    known = stated or (blanks if header != 0 and (blanks <= count or any(map(is_text, top))) else 0)
    count = known or max(1, count if len(top) - count >= _FEWEST_BESIDE_LEVELS else 0)
    if strays := [top[position] for position in texts if position >= count]:
        others = f", as do {strays[1:20]}" * (len(strays) > 1)
        raise OptionError(f"the column {strays[0]!r} holds text{others}", TEXT)
    return count


def holds_labels(name: Any, cells: Sequence[Any]) -> bool:
    """Whether the name or the distinct cells of a matrix's first column show it to be labels."""
    texts = [cell for cell in cells if is_text(cell)]
    if name != "" and 0 < 2 * len(texts) < len(cells) and str(texts[0]).lower() != "total":
        raise OptionError(
            f"the first column has {texts[0]!r} among numbers",
            "correct it, or give {row_labels}=True if the column holds labels",
        )
    return name == "" or bool(texts) or any(re.fullmatch(r"0\d+", str(cell)) for cell in cells)


def has_row_labels(frame: pd.DataFrame) -> bool:
    """Whether the first column of an all-numeric table is labels; raises unless it is clear."""
    _refuse_long(frame)
    first, names = frame.iloc[:, 0], [str(name) for name in frame.columns]
    if (named := is_text(names[0])) and all(map(is_number, names[1:])):
        return True
    steady = first.is_monotonic_increasing or first.is_monotonic_decreasing
    counted = len(first) > 2 and first.tolist() == list(range(1, len(first) + 1))
    ordered = steady and (named or len(first) > 5 or (counted and len(names) == 2))
    if first.is_unique and (ordered or (named and _is_whole(first))):
        raise OptionError(
            f"its first column ({names[0]!r}: {', '.join(f'{x:g}' for x in first[:3])}, ...) could "
            "be labels or data",
            "give {row_labels}=True or {row_labels}=False",
        )
    return False


def _refuse_long(frame: pd.DataFrame, lenient: bool = False) -> None:
    """Raise if numeric columns repeat as indices do; if ``lenient``, only if they name each row."""
    rows, width = frame.shape
    if width < 3 or rows < 4:
        return
    leading = frame.iloc[:, :_WIDEST_LONG_TABLE]
    sizes = leading.nunique().tolist()
    keys = [
        position
        for position, (_, column) in enumerate(leading.items())
        if 1 < sizes[position] <= (rows // 2 if lenient else rows - 1)
        and column.notna().all()
        and (_is_whole(column) or 10 * sizes[position] <= rows or rows % sizes[position] == 0)
    ]
    narrow = width <= _WIDEST_LONG_TABLE and rows >= width and len(keys) > 1
    if narrow and lenient:
        narrow = keys[:2] == [0, 1] and not leading.iloc[:, keys[: width - 1]].duplicated().any()
    grid = any(
        min(sizes[:count]) > 1
        and math.prod(sizes[:count]) == rows
        and not leading.iloc[:, :count].duplicated().any()
        for count in range(2, len(sizes))
    )
    if narrow or grid:
        raise OptionError(
            f"the columns {leading.columns[keys].tolist()} repeat their values, as indices do",
            LONG + "; if it is a matrix, give {row_labels}=False (or True)",
        )


def finish_matrix(frame: pd.DataFrame, stated: bool) -> pd.DataFrame:
    """Check row labels that were not ``stated``, and drop a last row or column of totals."""
    index = frame.index
    if not stated and index.has_duplicates:
        raise OptionError(
            f"the row label {index[index.duplicated()].tolist()[0]!r} is repeated",
            LONG + "; if it is a matrix, give {row_labels}=True, or a list of the label columns",
        )
    if not stated and index.name is None and index.dtype.kind == "i":  # as pandas and R number rows
        _refuse_long(frame, lenient=not index.equals(pd.RangeIndex(len(frame))))
    if not frame.size:
        raise ValueError("it holds no values")
    if _is_total(index[-1], frame.to_numpy(), "row"):
        frame = frame.iloc[:-1]
    if _is_total(frame.columns[-1], frame.to_numpy().T, "column"):
        frame = frame.iloc[:, :-1]
    return frame


def _is_total(label: Any, values: np.ndarray, line: str) -> bool:
    label = label[0] if isinstance(label, tuple) else label
    if str(label).lower().rstrip(":") not in _TOTALS:
        return False
    summed = np.isclose(np.nansum(values[:-1], axis=0), values[-1], rtol=1e-2)
    if total := bool((summed | np.isnan(values[-1])).all()):
        note(f"Left out the {line} {label!r}, which is the sum of the others.")
    return total


def _numbers(cells: Iterable[Any]) -> np.ndarray:
    return pd.to_numeric([str(cell).replace(",", ".") for cell in cells], errors="coerce")


def _is_whole(numbers: Any) -> bool:
    return bool((numbers == numbers.round()).all())


def _is_unlike(cells: Row, below: Sequence[Row], first: int) -> bool:
    """Whether several ``cells`` are whole numbers, above rows that each hold a fraction."""
    rows = (np.nan_to_num(_numbers(row[first:])) for row in below)
    return len(cells) > 1 and _is_whole(_numbers(cells)) and not any(map(_is_whole, rows))


def _is_axis(cells: Sequence[Any]) -> bool:
    """Whether cells run like wavelengths or years: in even steps, or at length in one direction."""
    steps = np.diff(_numbers(cells))
    if len(steps) < 2 or not ((steps > 0).all() or (steps < 0).all()):
        return False
    return len(steps) >= 8 or bool(np.allclose(steps, steps[0]))
