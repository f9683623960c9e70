"""The sheets of a workbook, as rows of typed cells."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from functools import cache, partial
from pathlib import Path
from typing import Any

import openpyxl

from ntdlab.checks.memory import require_memory
from ntdlab.io.errors import OptionError
from ntdlab.io.report import listed, note

Rows = list[list[Any]]


@contextmanager
def open_sheets(path: Path, hidden: bool = True) -> Iterator[dict[str, Callable[..., Rows]]]:
    """Yield, by title, a function that returns a sheet's cells, with "" for the empty ones."""
    require_memory(50 * path.stat().st_size, "the workbook")
    with path.open("rb") as file, closing(openpyxl.load_workbook(file, read_only=True)) as book:
        results = cache(partial(openpyxl.load_workbook, file, read_only=True, data_only=True))
        pages = [page for page in book.worksheets if hidden or page.sheet_state == "visible"]
        yield {page.title: partial(_rows, page, results) for page in pages}


def read_sheet(path: Path, sheet: str | None) -> Rows:
    """Return the sheet asked for, or the only visible one that holds a table."""
    with open_sheets(path, hidden=sheet is not None) as sheets:
        if sheet is not None:
            for title, load in sheets.items():
                if title.lower() == str(sheet).lower():
                    return load()
        elif len(sheets) == 1:
            return sheets.popitem()[1]()
        shapes = {title: _shape(load(stored=False)) for title, load in sheets.items()}
        tables = [title for title, shape in shapes.items() if shape[1] > 1]
        if sheet is None and len(tables) < 2:
            title = (tables or list(sheets))[0]
            if others := [other for other in sheets if other != title and shapes[other][0]]:
                note(f"Read the sheet {title!r}, and left out {listed(others)}.")
            return sheets[title]()
    problem = "it holds several sheets" if sheet is None else f"it has no sheet {sheet!r}"
    listing = ", ".join(f"{title!r} {shapes[title]}" for title in tables)
    raise OptionError(problem, "choose one with {sheet}=", listing)


def _rows(page: Any, results: Callable[[], Any], stored: bool = True) -> Rows:
    """Return a sheet's cells; with ``stored``, each formula as the result saved with it."""
    cells = _cells(page)
    formulas = [cell for row in cells for cell in row if stored and cell.data_type == "f"]
    cells = _cells(results()[page.title]) if formulas else cells
    for formula in formulas:
        result = cells[formula.row - 1][formula.column - 1]
        if result.value is None and result.data_type == "n":
            raise ValueError(
                f"the formula in {formula.coordinate} has no stored result; "
                "open the workbook in a spreadsheet program and save it"
            )
    width = max(map(len, cells), default=0)
    return [[_value(cell.value) for cell in row] + [""] * (width - len(row)) for row in cells]


def _cells(page: Any) -> list[tuple[Any, ...]]:
    page.reset_dimensions()  # Some programs record a wrong size, which would cut rows off.
    return list(page.iter_rows())


def _value(value: Any) -> Any:
    return "" if value is None else value.strip() if isinstance(value, str) else value


def _shape(rows: Rows) -> tuple[int, int]:
    widths = [width for row in rows if (width := sum(cell != "" for cell in row))]
    return len(widths), max(widths, default=0)
