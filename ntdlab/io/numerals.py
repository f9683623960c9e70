"""Numbers as spreadsheets write them: decimal commas, grouped digits and marks for gaps."""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from ntdlab.io.errors import OptionError

_MISSING = ["", "na", "n/a", "#n/a", "<na>", "nan", "null", "none", "-", "\u2013", "\u2014", "."]
_SAMPLE = 1 << 16
_SPACES = " '\u00a0\u202f\u2019"
_GROUPING = {".": "," + _SPACES, ",": "." + _SPACES}
_GRAMMAR = {
    mark: rf"^[+\-{chr(0x2212)}]?((\d+|[1-9]\d{{0,2}}([{grouping}]\d{{3}})+)([{mark}]\d*)?"
    rf"|[{mark}]\d+|(?i:inf(inity)?))([eE][+-]?\d+)?$"
    for mark, grouping in _GROUPING.items()
}
_NUMBER = re.compile("|".join(_GRAMMAR.values()), re.ASCII)


def is_missing(cell: Any) -> bool:
    """Whether a value cell marks a gap."""
    return isinstance(cell, str) and cell.lower() in _MISSING


def is_number(cell: Any) -> bool:
    """Whether a cell is typed as a number, or is text that spells one under either decimal mark."""
    return bool(_NUMBER.match(cell)) if isinstance(cell, str) else isinstance(cell, int | float)


def is_text(cell: Any) -> bool:
    """Whether a cell is neither a number nor a gap."""
    return not is_missing(cell) and not is_number(cell)


def parse_numbers(
    blocks: Callable[[], Iterable[pa.Array]],
    decimal: str | None,
    doubt_points: bool,
    where: Callable[[int], str],
) -> tuple[np.ndarray, str | None]:
    """Return text cells as floats, with NaN for gaps, and the decimal mark if they show it.

    Args:
        blocks: Yields, on each call, all the values of one table, which share a decimal mark.
        decimal: That mark, or None to use the only one under which every cell is a number.
        doubt_points: Whether "1.234" may be a thousand, as in a file with semicolons.
        where: Names a cell's place, given its position.
    """
    if decimal not in (None, ".", ","):
        raise OptionError(f"{decimal!r} is no decimal mark", "{decimal} is '.' or ','")
    if decimal == "." or (decimal is None and not doubt_points):
        with suppress(pa.ArrowInvalid):  # Unless they are plain, the grammar reads them.
            numbers = _floats(map(_present, blocks()))
            return numbers, "." if (np.modf(numbers[:_SAMPLE])[0] > 0).any() else decimal
    mark = _decimal_mark(map(_present, blocks()), [decimal] if decimal else list(_GRAMMAR), where)
    return _floats(_plain(_present(cells), mark or ".") for cells in blocks()), mark


def _decimal_mark(
    blocks: Iterable[pa.Array], marks: list[str], where: Callable[[int], str]
) -> str | None:
    start, doubtful = 0, None
    for cells in blocks:
        failures = {m: pc.index(pc.match_substring_regex(cells, _GRAMMAR[m]), False) for m in marks}
        if not (marks := [mark for mark in marks if failures[mark].as_py() < 0]):
            position = max(failure.as_py() for failure in failures.values())
            cell = cells[position].as_py()
            fault = "has another decimal mark than the table" if is_number(cell) else "is no number"
            raise ValueError(f"{cell!r} in {where(start + position)} {fault}")
        if (position := pc.index(pc.match_substring_regex(cells, "[.,]"), True).as_py()) >= 0:
            doubtful = doubtful or f"{cells[position].as_py()!r} in {where(start + position)}"
        start += len(cells)
    if len(marks) > 1 and doubtful:
        raise OptionError(
            f"{doubtful} could be a fraction or thousands",
            "give the decimal mark as {decimal}='.' or {decimal}=','",
        )
    return marks[0] if len(marks) == 1 else None


def _present(cells: pa.Array) -> pa.Array:
    return pc.if_else(pc.is_in(pc.ascii_lower(cells), pa.array(_MISSING)), None, cells)


def _plain(cells: pa.Array, mark: str) -> pa.Array:
    cells = pc.replace_substring_regex(cells, f"[{_GROUPING[mark]}]", "")
    return pc.replace_substring(pc.replace_substring(cells, ",", "."), "\u2212", "-")


def _floats(blocks: Iterable[pa.Array]) -> np.ndarray:
    joined = bytearray()  # grows in place, where joining a list of arrays would double the memory
    for cells in blocks:
        joined += pc.cast(cells, pa.float64()).to_numpy(zero_copy_only=False).tobytes()
    return np.frombuffer(joined)
