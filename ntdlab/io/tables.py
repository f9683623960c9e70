"""CSV, TSV, xlsx and Parquet, as a labelled matrix or as a long table."""

import re
from collections.abc import Sequence
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import pyarrow as pa

from ntdlab.checks.memory import require_memory
from ntdlab.io.grids import Grid, sheet_grid, text_grid
from ntdlab.io.labels import as_list, find_column, typed_labels
from ntdlab.io.matrices import LONG_ADVICE, finish_matrix, has_header, has_row_labels
from ntdlab.io.numerals import is_number, is_text, parse_numbers

_SAMPLE_ROWS = 20
_TEXT_ADVICE = f"{LONG_ADVICE}; if it is a matrix, give that name as row_labels= or drop="


def read_text(
    path: Path,
    index: Any = None,
    value: Any = None,
    repeated: str | None = None,
    similar: str | None = None,
    header: bool | None = None,
    row_labels: bool | str | None = None,
    drop: Any = None,
    skip_rows: int | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str = "utf-8",
) -> Any:
    """Read a delimited text file."""
    names = _wanted(index, value, repeated, similar, row_labels, drop)
    grid = text_grid(path, names, skip_rows, separator, encoding)
    if names:
        return _long_table(grid, as_list(index), as_list(value), repeated, similar, header, decimal)
    grid = grid.select(_matrix_columns(grid.top, row_labels, drop))
    return _matrix(grid, header, None if row_labels is None else bool(row_labels), decimal)


def read_xlsx(
    path: Path,
    index: Any = None,
    value: Any = None,
    repeated: str | None = None,
    similar: str | None = None,
    header: bool | None = None,
    row_labels: bool | str | None = None,
    drop: Any = None,
    skip_rows: int | None = None,
    sheet: str | None = None,
    decimal: str | None = None,
) -> Any:
    """Read one sheet of a workbook."""
    names = _wanted(index, value, repeated, similar, row_labels, drop)
    grid = sheet_grid(path, names, skip_rows, sheet)
    if names:
        return _long_table(grid, as_list(index), as_list(value), repeated, similar, header, decimal)
    grid = grid.select(_matrix_columns(grid.top, row_labels, drop))
    return _matrix(grid, header, None if row_labels is None else bool(row_labels), decimal)


def read_parquet(
    path: Path,
    index: Any = None,
    value: Any = None,
    repeated: str | None = None,
    similar: str | None = None,
    row_labels: bool | str | None = None,
    drop: Any = None,
) -> Any:
    """Read a Parquet file, or a folder of them."""
    import pyarrow.dataset

    is_long = bool(_wanted(index, value, repeated, similar, row_labels, drop))
    dataset = pyarrow.dataset.dataset(path, format="parquet", partitioning="hive")
    names, columns = dataset.schema.names, None
    if is_long:
        wanted = [names[find_column(names, name)] for name in as_list(index) + as_list(value)]
        index, value = wanted[: len(as_list(index))], wanted[len(as_list(index)) :]
        columns = list(dict.fromkeys(wanted)) if value else None
    rows = dataset.count_rows()
    require_memory(16 * rows * len(columns or names), f"a table of {rows:,} rows")
    frame = dataset.to_table(columns=columns).to_pandas(ignore_metadata=is_long)
    if is_long:
        from ntdlab.io.long import from_long

        return from_long(frame, index, value, repeated=repeated, similar=similar)
    if frame.index.nlevels > 1:
        raise ValueError(f"its rows are indexed by {list(frame.index.names)}. {LONG_ADVICE}")
    frame = frame.iloc[:, _matrix_columns(frame.columns, row_labels, drop)]
    numeric = [dtype.kind in "biuf" for dtype in frame.dtypes]
    labelled = stated = None if row_labels is None else bool(row_labels)
    indexed = frame.index.name is not None or not isinstance(frame.index, pd.RangeIndex)
    if indexed and not isinstance(row_labels, str):
        labelled = False
    elif labelled is None:
        labelled = not all(numeric) or has_row_labels(frame.astype(float))
    if not all(numeric[labelled:]):
        name = frame.columns[numeric.index(False, labelled)]
        raise ValueError(f"the column {name!r} is not numeric. {_TEXT_ADVICE}")
    if labelled:
        frame = frame.set_index(frame.columns[0])
    frame = frame.astype(float).set_axis(typed_labels(list(map(str, frame.columns))), axis=1)
    return finish_matrix(frame, stated)


def _wanted(
    index: Any, value: Any, repeated: str | None, similar: str | None, row_labels: Any, drop: Any
) -> list[Any]:
    """Return the columns of a long table, or none for a matrix."""
    if not as_list(index) and any(given is not None for given in (value, repeated, similar)):
        raise ValueError("value=, repeated= and similar= describe a long table, and need index=")
    if as_list(index) and (row_labels is not None or drop is not None):
        raise ValueError("row_labels= and drop= describe a matrix, but index= a long table")
    return as_list(index) + as_list(value)


def _matrix_columns(names: Sequence[Any], row_labels: Any, drop: Any) -> list[int]:
    """Return the positions of the columns to keep, with that of the row labels first."""
    first = [find_column(names, row_labels)] if isinstance(row_labels, str) else []
    taken = first + [find_column(names, name) for name in as_list(drop)]
    return first + [position for position in range(len(names)) if position not in taken]


def _split_header(grid: Grid, header: bool) -> tuple[list[Any], list[pa.ChunkedArray]]:
    if header:
        return list(grid.top), grid.columns
    columns = [
        pa.chunked_array([[first], *column.chunks], pa.string())
        for first, column in zip(grid.top, grid.columns, strict=True)
    ]
    return list(range(len(columns))), columns


def _numbers(
    grid: Grid, names: Sequence[Any], columns: Sequence[pa.ChunkedArray], decimal: str | None
) -> np.ndarray:
    """Parse value columns together, so that they share one decimal mark; (rows, columns)."""
    rows = len(columns[0])
    cells = pa.chunked_array([chunk for column in columns for chunk in column.chunks], pa.string())

    def where(position: int) -> str:
        return f"data row {position % rows + 1:,} of column {names[position // rows]!r}"

    numbers = parse_numbers(cells, decimal, grid.separator == ";", where)
    return numbers.reshape(len(columns), rows).T


def _sample(column: pa.ChunkedArray) -> list[str]:
    return column[:_SAMPLE_ROWS].to_pylist()


def _long_table(
    grid: Grid,
    index: list[Any],
    value: list[Any],
    repeated: str | None,
    similar: str | None,
    header: bool | None,
    decimal: str | None,
) -> Any:
    from ntdlab.io.long import from_long

    if header is None:
        header = any(isinstance(name, str) for name in index + value) or any(
            is_text(first) and all(map(is_number, _sample(column)))
            for first, column in zip(grid.top, grid.columns, strict=True)
        )
        if not header and all(map(is_text, grid.top)):
            raise ValueError(f"is {grid.top[:6]} a header? Give header=True or header=False")
    names, columns = _split_header(grid, header)
    keys, measures = ([find_column(names, name) for name in part] for part in (index, value))
    series = {key: columns[key].dictionary_encode().to_pandas() for key in keys}
    if measures:
        picked = [names[m] for m in measures], [columns[m] for m in measures]
        series |= dict(zip(measures, _numbers(grid, *picked, decimal).T, strict=True))
    else:  # from_long looks only at the names and types of the columns that could be values.
        numeric = (i for i, each in enumerate(columns) if not any(map(is_text, _sample(each))))
        series |= {i: np.int8(0) for i in numeric if i not in keys and names[i] != ""}
    frame = pd.DataFrame(series).set_axis([names[position] for position in series], axis=1)
    modes, values = [names[key] for key in keys], [names[measure] for measure in measures]
    return from_long(frame, modes, values, repeated=repeated, similar=similar)


def _matrix(
    grid: Grid, header: bool | None, row_labels: bool | None, decimal: str | None
) -> pd.DataFrame:
    if len(grid.top) < 2:
        raise ValueError("it has a single column")
    samples = [_sample(column) for column in grid.columns]
    texts = [
        name
        for name, sample in zip(grid.top[1:], samples[1:], strict=True)
        if any(map(is_text, sample)) and not any(map(is_number, sample))
    ]
    if texts:
        others = f", as do {texts[1:20]}" * (len(texts) > 1)
        raise ValueError(f"the column {texts[0]!r} holds text{others}. {_TEXT_ADVICE}")
    if header is None:
        header = has_header(grid.top, list(zip(*samples, strict=True)))
    names, columns = _split_header(grid, header)
    if "" in names[1:]:
        raise ValueError(
            f"column {names.index('', 1) + 1} has no label in the row {names[:6]}; "
            "if that row is a title, give skip_rows="
        )
    labels = columns[0].to_pylist()
    labelled = row_labels
    if labelled is None:
        words = sum(is_text(label) or bool(re.fullmatch(r"0\d+", label)) for label in labels)
        labelled = names[0] == "" or words > 0
        if labelled and names[0] != "" and 2 * sum(map(is_text, labels)) < len(labels):
            stray = next(filter(is_text, labels), "Total")
            if stray.lower() != "total":
                raise ValueError(
                    f"the first column has {stray!r} among numbers; correct it, or give "
                    "row_labels=True if the column holds labels"
                )
    values = _numbers(grid, names[labelled:], columns[labelled:], decimal)
    frame = pd.DataFrame(values, columns=names[labelled:], copy=True)
    if not labelled and row_labels is None and has_row_labels(frame):
        labelled, frame = True, frame.iloc[:, 1:]
    if labelled:
        kept = (np.array(labels) != "") | frame.notna().any(axis=1)  # Not a row of dashes.
        labels = typed_labels(list(compress(labels, kept)))
        frame = frame[kept].set_axis(pd.Index(labels, name=names[0] or None))
    if header:
        frame.columns = pd.Index(typed_labels(names[labelled:]))
    return finish_matrix(frame, row_labels)
