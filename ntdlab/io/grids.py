"""The cells of a table: PyArrow parses delimited text a block at a time, and openpyxl a sheet."""

import io
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ntdlab.checks.memory import require_memory
from ntdlab.io.coordinates import text_size
from ntdlab.io.errors import OptionError
from ntdlab.io.layout import Row, extent, find_separator, find_top, split_lines
from ntdlab.io.numerals import parse_numbers

Batch = Sequence[pa.Array]
"""Some rows of a table, as columns of text."""

_HEAD_ROWS = 60
_HEAD_BYTES = 1 << 15
"""The layout is judged on that many rows and this many further bytes, to get past a preamble."""
_RAGGED = (
    "if the file is not truncated, correct that row, or give {separator}=, or {skip_rows}= for "
    "the lines above the table"
)


@dataclass(frozen=True)
class Grid:
    """A table from its top row down, without empty rows.

    Attributes:
        head: The first rows, trimmed.
        batches: Yields all the rows anew on each call.
        typed: All the cells of a sheet, which keep their types.
    """

    head: list[Row]
    batches: Callable[[], Iterable[Batch]]
    separator: str | None = None
    typed: Any = None

    def text(self, columns: Sequence[int], first: int) -> Iterator[pa.Array]:
        """Yield blocks of the cells of ``columns``, row by row, from the row ``first``."""
        for batch in self.batches():
            cells, filled = _trimmed([batch[position] for position in columns])
            filled = filled if filled.any(axis=0).all() else _trimmed(batch)[1]
            rows = np.flatnonzero(filled.any(axis=0))
            rows, first = rows[first:], max(first - len(rows), 0)
            yield cells.take(np.add.outer(rows, np.arange(0, len(cells), len(batch[0]))).ravel())

    def used_columns(self) -> list[int]:
        """Return the positions of the columns that are not empty."""
        used = np.array([any(c != "" for c in column) for column in zip(*self.head, strict=True)])
        empty = np.flatnonzero(~used).tolist()
        for cells in self.text(empty, 0) if empty else ():
            used[empty] |= pc.binary_length(cells).to_numpy().reshape(-1, len(empty)).any(axis=0)
        return np.flatnonzero(used).tolist()

    def labels(self, columns: Sequence[int], first: int) -> list[tuple[np.ndarray, list[Any]]]:
        """Return, for each column, every row's position among its distinct cells, and those."""
        found: list[tuple[list[np.ndarray], dict[Any, int]]] = [([], {}) for _ in columns]
        for block in self.text(columns, first):
            for n, (codes, known) in enumerate(found):
                encoded = block.take(np.arange(n, len(block), len(columns))).dictionary_encode()
                cells, indices = encoded.dictionary.to_pylist(), encoded.indices.to_numpy()
                if self.typed is not None:
                    cells = self.typed[first:, columns[n]][np.unique(indices, return_index=True)[1]]
                places = [known.setdefault(cell, len(known)) for cell in cells]
                codes.append(np.array(places, np.min_scalar_type(-len(known) - 1))[indices])
        return [(np.concatenate(codes), list(known)) for codes, known in found]

    def numbers(
        self, columns: dict[int, Any], first: int, decimal: str | None
    ) -> tuple[np.ndarray, str | None]:
        """Return the values in ``columns``, which are names by position, and their decimal mark."""
        positions, names = list(columns), list(columns.values())
        cells = np.empty(0) if self.typed is None else self.typed[first:, positions].ravel()
        typed = np.array([isinstance(cell, int | float) for cell in cells], bool)

        def blocks() -> Iterator[pa.Array]:
            texts = self.text(positions, first)
            return (pc.if_else(typed, "", text) for text in texts) if typed.any() else texts

        def where(cell: int) -> str:
            return f"data row {cell // len(names) + 1:,} of column {names[cell % len(names)]!r}"

        numbers, mark = parse_numbers(blocks, decimal, self.separator == ";", where)
        numbers[np.flatnonzero(typed)] = cells[typed]
        return numbers.reshape(-1, len(names)), mark


def text_grid(
    path: Path, names: Sequence[Any], skip_rows: int | None, separator: str | None, encoding: str
) -> Grid:
    """Open a text table whose header holds ``names``."""
    require_memory(3 * text_size(path), "the table")
    with _open(path, encoding) as file:
        lines = [*islice(file, _HEAD_ROWS + (skip_rows or 0)), *file.readlines(_HEAD_BYTES)]
    lines[:1] = [re.sub(r"^\ufeff?(sep=.(?=\s*$))?", "", line) for line in lines[:1]]
    separator = separator or find_separator(lines[skip_rows:])
    reader = split_lines(lines, separator)
    ends, rows = zip(*((reader.line_num, [*map(str.strip, row)]) for row in reader), strict=True)
    start = find_top(rows, names, skip_rows, separator)
    top, *below = (row for row in rows[start:] if any(row))
    width = Counter(map(len, below)).most_common(1)[0][0]
    if len(top) == width - 1 and any(row[-1] for row in below):
        top = ["", *top]  # R writes no header cell above its row names.
    top = _padded(top, max(width, extent(top)))

    def batches() -> Iterator[Batch]:
        yield _columns([top])
        yield from _parsed(path, ends[start], len(top), separator, encoding, max(map(len, lines)))

    below = [row for row in below if len(row) == len(top)][:_HEAD_ROWS] or below[:1]
    return Grid([top, *(_padded(row, len(top)) for row in below)], batches, separator)


def sheet_grid(rows: list[Row], names: Sequence[Any], skip_rows: int | None) -> Grid:
    """Return the table among the ``rows`` of a sheet, whose header holds ``names``."""
    start = find_top(rows[: 10 * _HEAD_ROWS + (skip_rows or 0)], names, skip_rows)
    rows = [row for row in rows[start:] if extent(row)]
    text = _columns(rows)
    return Grid(rows[:_HEAD_ROWS], lambda: [text], typed=np.array(rows, object))


def _parsed(
    path: Path, skip: int, width: int, separator: str, encoding: str, line_length: int
) -> Iterator[Batch]:
    def is_note(line: str) -> bool:
        return line.strip(f"{separator} \t\x1a")[:1] in ("", "#")

    if separator == " ":  # PyArrow cannot take a run of spaces as one separator.
        with _open(path, encoding) as file:
            rows = split_lines(islice(file, skip, None), " ")
            while block := list(islice(rows, 1 + (1 << 16) // width)):
                for row in block:
                    if len(row) != width and not is_note(text := " ".join(row)):
                        problem = f"the row {text[:80]!r} has {len(row)} cells, not {width}"
                        raise OptionError(problem, _RAGGED)
                if block := [row for row in block if len(row) == width and row[0] != "#"]:
                    yield _columns(block)
        return
    keys = [str(position) for position in range(width)]
    # With threads, an error would not know its row.
    reading = {"use_threads": False, "block_size": min(max(1 << 18, 128 * line_length), 1 << 30)}
    try:
        with pyarrow.csv.open_csv(
            path,
            pyarrow.csv.ReadOptions(
                column_names=keys, skip_rows=skip, encoding=encoding, **reading
            ),
            pyarrow.csv.ParseOptions(
                delimiter=separator,
                newlines_in_values=True,
                invalid_row_handler=lambda row: "skip" if is_note(row.text) else "error",
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(keys, pa.string())),
        ) as reader:
            yield from (batch.columns for batch in reader if len(batch))
        pa.default_memory_pool().release_unused()
    except pa.ArrowInvalid as error:
        remedy = "give {encoding}=" if "UTF8" in str(error) else _RAGGED
        raise OptionError(str(error)[:300], remedy) from error


def _open(path: Path, encoding: str) -> io.TextIOWrapper:
    return io.TextIOWrapper(pa.input_stream(path), encoding, newline="")


def _trimmed(columns: Batch) -> tuple[pa.Array, np.ndarray]:
    """Return the cells column by column, and a (columns, rows) array of which are filled."""
    cells = pc.utf8_trim_whitespace(pa.concat_arrays(columns))
    return cells, pc.binary_length(cells).to_numpy().reshape(len(columns), -1) > 0


def _padded(row: Row, width: int) -> Row:
    return (row + [""] * width)[:width]


def _columns(rows: Sequence[Row]) -> Batch:
    return [pa.array(list(map(str, column)), pa.string()) for column in zip(*rows, strict=True)]
