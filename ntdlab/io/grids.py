"""The cells of a text table or a worksheet, as text, from the table's first row down."""

import csv
import datetime
import io
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import reduce
from itertools import islice
from pathlib import Path
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.csv

from ntdlab.checks.memory import require_memory
from ntdlab.io.coordinates import text_size
from ntdlab.io.labels import folded
from ntdlab.io.numerals import is_text

_HEAD_ROWS = 60
_SEPARATORS = "\t;|,"


@dataclass(frozen=True)
class Grid:
    """Trimmed cells without empty rows or columns: the first row, and the columns below it."""

    top: list[str]
    columns: list[pa.ChunkedArray]
    separator: str | None = None

    def select(self, positions: Sequence[int]) -> "Grid":
        """Return these columns, in this order."""
        top = [self.top[i] for i in positions]
        return Grid(top, [self.columns[i] for i in positions], self.separator)


def text_grid(
    path: Path, names: Sequence[Any], skip_rows: int | None, separator: str | None, encoding: str
) -> Grid:
    """Split a delimited text file, whose header holds ``names``, into cells."""
    require_memory(6 * text_size(path), "the table")
    try:
        with io.TextIOWrapper(pa.input_stream(path), encoding, newline="") as file:
            lines = list(islice(file, _HEAD_ROWS + (skip_rows or 0)))
    except UnicodeError as error:
        raise ValueError(
            f"it is not {encoding} text; save it as UTF-8, or name its encoding, such as "
            "encoding='cp1252' or encoding='utf-16'"
        ) from error
    lines = [line.removeprefix("\ufeff") for line in lines]
    separator = separator or _find_separator(lines[skip_rows:])
    reader = csv.reader(lines, delimiter=separator, skipinitialspace=separator != " ")
    head = [([cell.strip() for cell in row], reader.line_num) for row in reader]
    if head and re.fullmatch(r"sep=.\s*", lines[0]):
        head[0] = ([], 1)
    start = _first_row([row for row, _ in head], names, skip_rows, separator)
    top, top_line = head[start]
    below = [row for row, _ in head[start + 1 :] if any(row)]
    if not below:
        raise ValueError(f"it has no rows below {separator.join(top)[:80]!r}")
    width = Counter(map(len, below)).most_common(1)[0][0]
    if len(top) == width - 1 and not names and any(row[-1] for row in below):
        top = ["", *top]  # R writes no header cell above its row names.
    width = max(width, _extent(top))

    def skip_if_blank(row: Any) -> str:
        return "error" if row.text.strip(f"{separator} \t\x1a")[:1] not in ("", "#") else "skip"

    keys = [str(position) for position in range(width)]
    try:
        table = pyarrow.csv.read_csv(
            path,
            pyarrow.csv.ReadOptions(
                column_names=keys,
                skip_rows=top_line,
                encoding=encoding,
                block_size=1 << 24,
                use_threads=False,  # With threads, an error does not know its row.
            ),
            pyarrow.csv.ParseOptions(
                delimiter=separator, newlines_in_values=True, invalid_row_handler=skip_if_blank
            ),
            pyarrow.csv.ConvertOptions(column_types=dict.fromkeys(keys, pa.string())),
        )
    except pa.ArrowInvalid as error:
        advice = "Give encoding=" if "UTF8" in str(error) else "Is it truncated, or a comment?"
        raise ValueError(f"{str(error)[:300]}. {advice}") from error
    return _trimmed((top + [""] * width)[:width], table.columns, separator)


def sheet_grid(path: Path, names: Sequence[Any], skip_rows: int | None, sheet: str | None) -> Grid:
    """Return the cells of a worksheet whose header holds ``names``."""
    import openpyxl

    require_memory(50 * path.stat().st_size, "the workbook")
    with path.open("rb") as file:
        book = openpyxl.load_workbook(file, read_only=True)
        title = _choose_sheet(book, sheet)
        cells = _sheet_cells(book[title])
        if formulas := [cell for row in cells for cell in row if cell.data_type == "f"]:
            cells = _sheet_cells(openpyxl.load_workbook(file, True, data_only=True)[title])
    for formula in formulas:
        result = cells[formula.row - 1][formula.column - 1]
        if result.value is None and result.data_type == "n":
            raise ValueError(
                f"the formula in {formula.coordinate} has no stored result; "
                "open the workbook in a spreadsheet program and save it"
            )
    width = max(map(len, cells), default=0)
    rows = [[_text(cell.value) for cell in row] + [""] * (width - len(row)) for row in cells]
    start = _first_row(rows[: _HEAD_ROWS + (skip_rows or 0)], names, skip_rows)
    body = rows[start + 1 :]
    columns = [pa.chunked_array([[row[i] for row in body]], pa.string()) for i in range(width)]
    return _trimmed(rows[start], columns)


def _find_separator(lines: list[str]) -> str:
    """Return the separator that splits the most rows into the same number of cells."""

    def agreement(separator: str) -> int:
        widths = Counter(len(row) for row in csv.reader(lines, delimiter=separator) if row[1:])
        return max(widths.values(), default=0)

    best = max(_SEPARATORS, key=agreement)
    if 2 * agreement(best) < agreement(" "):
        return " "
    if not agreement(best):
        raise ValueError("it has a single column; if it has more, give separator=")
    return best


def _extent(row: list[str]) -> int:
    return max((position + 1 for position, cell in enumerate(row) if cell), default=0)


def _first_row(
    rows: list[list[str]], names: Sequence[Any], skip_rows: int | None, separator: str = ""
) -> int:
    """Return the position of the first row that is not empty, a title or a comment."""
    filled = [i for i in range(skip_rows or 0, len(rows)) if any(rows[i])]
    if not filled:
        raise ValueError("it holds no table")
    if skip_rows is not None:
        return filled[0]
    wanted = {folded(name) for name in names if isinstance(name, str)}
    for position in filled:
        if wanted and wanted <= set(map(folded, rows[position])):
            return position
    for position in filled:
        first, *others = (cell for cell in rows[position] if cell)
        ragged = len(rows[position]) != len(rows[filled[-1]])
        comment = first.startswith("#") and (ragged or (first == "#" and separator == " "))
        if not comment and (others or not is_text(first)):
            return position
    return filled[0]


def _trimmed(top: list[str], columns: list[Any], separator: str | None = None) -> Grid:
    columns = [pc.utf8_trim_whitespace(column) for column in columns]
    filled = [pc.not_equal(column, "") for column in columns]
    used_rows = reduce(pc.or_, filled)
    if not pc.any(used_rows).as_py():
        raise ValueError(f"it has no rows below {top[:8]}")
    if not pc.all(used_rows).as_py():
        columns = [column.filter(used_rows) for column in columns]
    used = [i for i, name in enumerate(top) if name or pc.any(filled[i]).as_py()]
    return Grid(top, columns, separator).select(used)


def _choose_sheet(book: Any, sheet: str | None) -> str:
    """Return the title asked for, or that of the only visible sheet that holds a table."""
    pages = book.worksheets
    if sheet is not None:
        chosen = [page for page in pages if page.title.lower() == str(sheet).lower()]
    else:
        pages = [page for page in pages if page.sheet_state == "visible" and _has_table(page)]
        chosen = pages or book.worksheets[:1]
    if len(chosen) == 1:
        return chosen[0].title
    listing = ", ".join(f"{page.title!r} {_sheet_shape(page)}" for page in pages)
    problem = "it holds several sheets" if sheet is None else f"it has no sheet {sheet!r}"
    raise ValueError(f"{problem}; choose one with sheet=: {listing}")


def _filled_widths(page: Any) -> Iterator[int]:
    page.reset_dimensions()
    return (sum(value is not None for value in row) for row in page.values)


def _has_table(page: Any) -> bool:
    return any(width > 1 for width in _filled_widths(page))


def _sheet_shape(page: Any) -> tuple[int, int]:
    widths = [width for width in _filled_widths(page) if width]
    return len(widths), max(widths, default=0)


def _sheet_cells(page: Any) -> list[tuple[Any, ...]]:
    page.reset_dimensions()  # Some programs record a wrong size, which would cut rows off.
    return list(page.iter_rows())


def _text(value: Any) -> str:
    if isinstance(value, datetime.datetime):
        return value.isoformat(" ").removesuffix(" 00:00:00")
    return "" if value is None else str(int(value) if isinstance(value, bool) else value).strip()
