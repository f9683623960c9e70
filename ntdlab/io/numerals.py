"""Numbers as spreadsheets write them: decimal commas, grouped digits and marks for gaps."""

import re
from collections.abc import Callable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

_MISSING = ["", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "-", "\u2013", "\u2014", "."]
_SPACES = " '\u00a0\u202f\u2019"
_GROUPING = {".": "," + _SPACES, ",": "." + _SPACES}
_GRAMMAR = {
    mark: rf"^[+\-{chr(0x2212)}]?((\d+|[1-9]\d{{0,2}}([{grouping}]\d{{3}})+)([{mark}]\d*)?"
    rf"|[{mark}]\d+|(?i:inf(inity)?))([eE][+-]?\d+)?$"
    for mark, grouping in _GROUPING.items()
}


def is_missing(cell: str) -> bool:
    """Whether a value cell marks a gap."""
    return cell.lower() in _MISSING


def is_number(cell: str) -> bool:
    """Whether a cell is a number under either decimal mark."""
    return any(re.match(grammar, cell, re.ASCII) for grammar in _GRAMMAR.values())


def is_text(cell: str) -> bool:
    """Whether a cell is neither a number nor a gap."""
    return not is_missing(cell) and not is_number(cell)


def parse_numbers(
    cells: pa.ChunkedArray, decimal: str | None, doubt_points: bool, where: Callable[[int], str]
) -> np.ndarray:
    """Return trimmed text cells as floats, with NaN for gaps.

    Args:
        cells: All the values of one table, which share a decimal mark.
        decimal: That mark, or None to use the only one under which every cell is a number.
        doubt_points: Whether "1.234" may be a thousand, as in a file with semicolons.
        where: Names a cell's place, given its position.
    """
    if decimal not in (None, ".", ","):
        raise ValueError(f"decimal is '.' or ',', not {decimal!r}")
    missing = pc.is_in(pc.ascii_lower(cells), pa.array(_MISSING))
    cells = pc.if_else(missing, None, cells)
    if decimal == "." or (decimal is None and not doubt_points):
        try:
            return pc.cast(cells, pa.float64()).to_numpy()
        except pa.ArrowInvalid:
            pass  # Not plain numbers: the grammar below reads them or finds the culprit.
    failures = {
        mark: pc.index(pc.match_substring_regex(cells, _GRAMMAR[mark]), False).as_py()
        for mark in ([decimal] if decimal else _GRAMMAR)
    }
    marks = [mark for mark, position in failures.items() if position < 0]
    if not marks:
        position = max(failures.values())
        cell = cells[position].as_py()
        problem = "has another decimal mark than the table" if is_number(cell) else "is no number"
        raise ValueError(f"{cell!r} in {where(position)} {problem}")
    if len(marks) > 1:
        position = pc.index(pc.match_substring_regex(cells, "[.,]"), True).as_py()
        if position >= 0:
            raise ValueError(
                f"{cells[position].as_py()!r} in {where(position)} could be a fraction or "
                "thousands; give the decimal mark as decimal='.' or decimal=','"
            )
    cells = pc.replace_substring_regex(cells, f"[{_GROUPING[marks[0]]}]", "")
    cells = pc.replace_substring(pc.replace_substring(cells, ",", "."), "\u2212", "-")
    return pc.cast(cells, pa.float64()).to_numpy()
