"""Text tables, sheets and Parquet files, as a labelled matrix or as a long table."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from ntdlab.checks.memory import require_memory
from ntdlab.io import layout
from ntdlab.io.errors import OptionError
from ntdlab.io.grids import Grid, sheet_grid, text_grid
from ntdlab.io.labels import as_list, find_column, typed_labels
from ntdlab.io.numerals import is_number, is_text
from ntdlab.io.report import listed, note


@dataclass(frozen=True)
class Request:
    """The options of `read` that say what a table's columns are."""

    index: Any = None
    value: Any = None
    repeated: str | None = None
    similar: str | None = None
    absent: str | None = None
    row_labels: Any = None
    drop: Any = None

    def __post_init__(self) -> None:
        long = self.value, self.repeated, self.similar, self.absent
        if not as_list(self.index) and any(given is not None for given in long):
            raise OptionError(
                "a matrix was asked for", "{value}=, {repeated}=, {similar}= and {absent}= "
                "describe a long table, and need {index}=",
            )  # fmt: skip
        if as_list(self.index) and (self.row_labels is not None or self.drop is not None):
            raise OptionError(
                "the options disagree",
                "{row_labels}= and {drop}= describe a matrix, but {index}= a long table",
            )

    @property
    def names(self) -> list[Any]:
        """The columns of a long table, or none for a matrix."""
        return as_list(self.index) + as_list(self.value)

    def matrix_columns(self, names: Sequence[Any]) -> tuple[list[int], int | None]:
        """Return the positions to keep, with the labels first, and how many those are if stated."""
        flag = self.row_labels is None or isinstance(self.row_labels, int)
        first = [] if flag else [find_column(names, name) for name in as_list(self.row_labels)]
        if dropped := [find_column(names, name) for name in as_list(self.drop)]:
            note(f"Left out the columns {listed(names[position] for position in dropped)}.")
        others = [position for position in range(len(names)) if position not in first + dropped]
        return first + others, self.row_labels if flag else len(first)

    def tensor(self, frame: pd.DataFrame, names: Sequence[Any]) -> Any:
        """Return the tensor in ``frame``, which was taken from the columns ``names``."""
        from ntdlab.io.long import from_long

        used = [names[find_column(names, name)] for name in self.names]
        if others := [name for name in names if name not in [*used, ""]]:
            note(f"Left out the columns {listed(others)}.")
        index, value = used[: len(as_list(self.index))], used[len(as_list(self.index)) :]
        return from_long(
            frame, index, value, repeated=self.repeated, similar=self.similar, absent=self.absent
        )


def read_text(
    path: Path,
    header: int | None = None,
    skip_rows: int | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8",
    **columns: Any,
) -> Any:
    """Read a text table; ``columns`` make a `Request`."""
    request = Request(**columns)
    try:
        grid = text_grid(path, request.names, skip_rows, separator, encoding)
        return (_long_table if request.names else _matrix)(grid, request, header, decimal)
    except UnicodeError as error:
        raise OptionError(
            f"it is not {encoding} text",
            "save it as UTF-8, or name its encoding, such as {encoding}=cp1252 or utf-16",
        ) from error


def read_xlsx(
    path: Path,
    header: int | None = None,
    skip_rows: int | None = None,
    sheet: str | None = None,
    decimal: str | None = None,
    **columns: Any,
) -> Any:
    """Read one sheet of a workbook; ``columns`` make a `Request`."""
    from ntdlab.io.sheets import read_sheet

    request = Request(**columns)
    grid = sheet_grid(read_sheet(path, sheet), request.names, skip_rows)
    return (_long_table if request.names else _matrix)(grid, request, header, decimal)


def read_parquet(path: Path, **columns: Any) -> Any:
    """Read a Parquet file, or a folder of them; ``columns`` make a `Request`."""
    import pyarrow.dataset

    request = Request(**columns)
    dataset = pyarrow.dataset.dataset(path, format="parquet", partitioning="hive")
    names = wanted = dataset.schema.names
    if as_list(request.value):
        wanted = list(dict.fromkeys(names[find_column(names, name)] for name in request.names))
    rows = dataset.count_rows()
    require_memory(16 * rows * len(wanted), f"a table of {rows:,} rows")
    frame = dataset.to_table(columns=wanted).to_pandas(ignore_metadata=bool(request.names))
    if request.names:
        return request.tensor(frame, names)
    if frame.index.nlevels > 1 and frame.shape[1] == 1 and request.row_labels is None:
        remedy = layout.LONG + "; if it is a matrix, give {row_labels}=True"
        raise OptionError(f"its rows are indexed by {list(frame.index.names)}", remedy)
    kept, labels = request.matrix_columns(frame.columns)
    frame = frame.iloc[:, kept]
    numeric = [dtype.kind in "biuf" for dtype in frame.dtypes]
    indexed = frame.index.name is not None or not isinstance(frame.index, pd.RangeIndex)
    if indexed and isinstance(request.row_labels, bool | None):
        labels = 0
    elif labels is None:
        labels = not all(numeric) or layout.has_row_labels(frame.astype(float))
    if not all(numeric[labels:]):
        name = frame.columns[numeric.index(False, labels)]
        raise OptionError(f"the column {name!r} is not numeric", layout.TEXT)
    frame = (frame.set_index(list(frame.columns[:labels])) if labels else frame).astype(float)
    if frame.columns.nlevels == 1:
        frame.columns = pd.Index(typed_labels(list(map(str, frame.columns))))
    return layout.finish_matrix(frame, request.row_labels is not None)


def _long_table(grid: Grid, request: Request, header: int | None, decimal: str | None) -> Any:
    used = grid.used_columns()
    top, *body = ([row[position] for position in used] for row in grid.head)
    samples = list(zip(*body, strict=True))
    if header is None:
        header = any(isinstance(name, str) for name in request.names) or any(
            is_text(name) and all(map(is_number, sample))
            for name, sample in zip(top, samples, strict=True)
        )
        if not header and all(map(is_text, top)):
            raise OptionError(
                f"{top[:6]} could be a header", "give {header}=True or {header}=False"
            )
    names: list[Any] = list(map(str, top)) if header else list(range(len(top)))
    keys = [find_column(names, name) for name in as_list(request.index)]
    series: dict[int, Any] = {}
    if measures := [find_column(names, name) for name in as_list(request.value)]:
        values, decimal = grid.numbers({used[m]: names[m] for m in measures}, header, decimal)
        series |= dict(zip(measures, values.T, strict=False))
    else:  # from_long looks only at the names and types of the columns that could be values.
        numeric = (n for n, sample in enumerate(samples) if not any(map(is_text, sample)))
        series |= {n: np.int8(0) for n in numeric if names[n] != ""}
    for key, (codes, cells) in zip(keys, grid.labels([used[k] for k in keys], header), strict=True):
        merged, labels = pd.factorize(pd.Index(typed_labels(cells, decimal, grid.separator == ";")))
        series[key] = pd.Categorical.from_codes(merged.astype(codes.dtype)[codes], labels)
    frame = pd.DataFrame(series, copy=False)
    frame.columns = pd.Index([names[position] for position in series])
    return request.tensor(frame, names)


def _matrix(grid: Grid, request: Request, header: int | None, decimal: str | None) -> pd.DataFrame:
    used = grid.used_columns()
    kept, labels = request.matrix_columns([grid.head[0][position] for position in used])
    used = [used[position] for position in kept]
    head = [[row[position] for position in used] for row in grid.head]
    if len(used) < 2:
        raise ValueError("it has a single column")
    width = layout.count_label_columns(head, labels, header)
    first = header = layout.count_header_rows(head, width) if header is None else int(header)
    if header >= len(head):
        raise OptionError(f"it has no rows below {header} header rows", "lower {header}=")
    names = head[header - 1] if header else list(range(len(used)))
    corner = names[:width]
    if header > 1 and not layout.extent(head[header][width:]):  # pandas names its index here
        corner, first = head[header][:width], header + 1
    cells = grid.labels(used[:width], first)
    if labels is None:
        labels = width if width > 1 or layout.holds_labels(corner[0], cells[0][1]) else 0
    if header == 1 and "" in names[width:]:
        raise OptionError(
            f"column {names.index('', width) + 1} has no label in the row {names[:6]}",
            "if that row is a title, give {skip_rows}=, or {header}=2 if more labels follow",
        )
    columns = dict(zip(used[labels:], names[labels:], strict=True))
    values, decimal = grid.numbers(columns, first, decimal)
    frame = pd.DataFrame(values, columns=names[labels:], copy=False)
    if not labels and request.row_labels is None and layout.has_row_labels(frame):
        labels, frame = 1, frame.iloc[:, 1:]
    marks = decimal, grid.separator == ";"
    if labels:
        levels = np.array([np.array(each, object)[codes] for codes, each in cells])
        rows = (levels != "").any(axis=0) | frame.notna().any(axis=1)  # not a row of dashes
        frame = frame if rows.all() else frame[rows]
        frame.index = _axis(levels[:, rows].tolist(), corner if header else [""] * labels, marks)
    if header:
        titles = [row[0] if labels and first > header else "" for row in head[:header]]
        frame.columns = _axis([row[labels:] for row in head[:header]], titles, marks)
    return layout.finish_matrix(frame, request.row_labels is not None)


def _axis(levels: list[list[Any]], names: Sequence[Any], marks: tuple[Any, bool]) -> pd.Index:
    """Return one or more levels of labels. A blank in an outer level is a merged cell."""
    for level in levels[:-1]:
        for n in range(1, len(level)):
            level[n] = level[n - 1] if level[n] == "" else level[n]
    typed, names = [typed_labels(level, *marks) for level in levels], [n or None for n in names]
    if len(typed) == 1:
        return pd.Index(typed[0], name=names[0])
    return pd.MultiIndex.from_arrays(typed, names=names)
