"""A long table, with a row per cell or per event, as a labelled tensor."""

import math
from collections.abc import Sequence
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd
import xarray as xr

from ntdlab.io.coordinates import sort_cells, sorted_tensor
from ntdlab.io.labels import as_list, find_column, sort_labels, typed_labels

Columns = str | int | Sequence[str | int]


def from_long(
    frame: pd.DataFrame,
    index: Columns,
    value: Columns | None = None,
    *,
    repeated: str | None = None,
    similar: str | None = None,
) -> xr.DataArray:
    """Turn a long table into a DataArray with one labelled mode per ``index`` column.

    Labels are sorted: numbers and dates by value, text naturally, an ordered categorical as it
    says. The result is dense if every cell has a row, and otherwise wraps a ``sparse.COO``,
    whose absent cells `decompose` takes as zeros unless it is given ``absent="missing"``.

    Args:
        frame: The table.
        index: The columns that say which cell a row belongs to.
        value: The column of values, in which NaN is a missing cell. Several columns add a last
            mode named "variable". Without any, each cell counts its rows.
        repeated: For rows that name the same cell: "sum" (missing if any row is), "mean" (of
            the rows present) or "count". By default repeated values are an error.
        similar: For labels that differ only in letter case, width or a final full stop: "merge"
            them under the commonest spelling, or "keep" them apart. By default they are an error.
    """
    if similar not in (None, "merge", "keep"):
        raise ValueError(f"similar is 'merge' or 'keep', not {similar!r}")
    if repeated not in (None, "sum", "mean", "count"):
        raise ValueError(f"repeated is 'sum', 'mean' or 'count', not {repeated!r}")
    if any(name is not None for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    keys = [find_column(frame.columns, name) for name in as_list(index)]
    measures = [find_column(frame.columns, name) for name in as_list(value)]
    if len(set(keys + measures)) < len(keys + measures):
        raise ValueError("index= and value= name the same column twice")
    if len(keys) + (len(measures) > 1) < 2:
        raise ValueError("index= needs at least two columns, one for each mode")
    if repeated is not None and (repeated == "count") == bool(measures):
        raise ValueError(f"repeated={repeated!r} {'takes no' if measures else 'needs'} value=")
    if frame.empty:
        raise ValueError("the table has no rows")

    codes, labels = zip(*(_encode(frame.iloc[:, key], similar) for key in keys), strict=True)
    modes = {str(frame.columns[key]): each for key, each in zip(keys, labels, strict=True)}
    cells, shape = np.stack(codes), tuple(map(len, labels))
    order, starts = sort_cells(cells, shape)
    cells, counts = cells.take(order[starts], axis=1), np.diff(starts, append=len(order))
    if not measures:
        others = frame.iloc[:0].drop(columns=frame.columns[keys]).select_dtypes("number").columns
        if repeated is None and counts.max() == 1 and len(others):
            raise ValueError(
                f"no cell has two rows, so this does not look like an event log. Name the values "
                f"with value= (one of {list(others)}), or count the rows with repeated='count'"
            )
        return _labelled(cells, counts.astype(float), modes, "count")
    if repeated is None and counts.max() > 1:
        worst = cells[:, counts.argmax()]
        cell = ", ".join(f"{mode}={modes[mode][i]}" for mode, i in zip(modes, worst, strict=True))
        raise ValueError(
            f"{counts.max()} rows name the cell ({cell}). Add the column that tells them apart "
            "to index=, or combine them with repeated='sum' or repeated='mean'"
        )
    values = [_combine(_values(frame.iloc[:, m])[order], starts, repeated) for m in measures]
    names = [str(frame.columns[measure]) for measure in measures]
    if len(names) == 1:
        return _labelled(cells, values[0], modes, names[0])
    last = np.tile(np.arange(len(names)), len(starts))
    cells = np.vstack([cells.repeat(len(names), axis=1), last])
    modes["variable_" if "variable" in modes else "variable"] = pd.Index(names)
    return _labelled(cells, np.column_stack(values).ravel(), modes, "value")


def _encode(column: pd.Series, similar: str | None) -> tuple[np.ndarray, pd.Index]:
    """Return each row's position among the column's sorted labels, and those labels."""
    ordered = isinstance(column.dtype, pd.CategoricalDtype) and column.dtype.ordered
    codes, distinct = pd.factorize(column, sort=ordered)
    labels = pd.Index(distinct.tolist())
    blank = codes < 0
    if labels.inferred_type == "string" and not ordered:
        texts = [normalize("NFC", label.strip()) for label in labels]
        blank |= np.array([not text for text in texts])[codes]
        labels = pd.Index(typed_labels(texts))
        if labels.inferred_type == "string" and similar != "keep":
            labels = _one_spelling(labels, np.bincount(codes[codes >= 0]), similar, column.name)
    if blank.any():
        raise ValueError(
            f"the index column {column.name!r} is empty in {blank.sum():,} of the rows, first in "
            f"data row {blank.argmax() + 1:,}; label those rows or remove them"
        )
    if ordered:
        return codes, labels
    unique = sort_labels(labels.unique())
    return unique.get_indexer(labels)[codes], unique


def _one_spelling(labels: pd.Index, rows: np.ndarray, similar: str | None, name: Any) -> pd.Index:
    """Return ``labels``, each in its commonest spelling, given how many ``rows`` have each."""
    keys = [normalize("NFKC", label).casefold().removesuffix(".") for label in labels]
    if len(set(keys)) == len(keys):
        return labels
    order = np.argsort(rows, kind="stable")
    commonest = dict(zip((keys[n] for n in order), labels[order], strict=True))
    merged = pd.Index([commonest[key] for key in keys])
    if similar is None and len(odd := np.flatnonzero(merged != labels)):
        raise ValueError(
            f"the index column {name!r} has both {merged[odd[0]]!r} and {labels[odd[0]]!r}; give "
            "similar='merge' if such labels mean the same, or similar='keep' if they do not"
        )
    return merged


def _values(column: pd.Series) -> np.ndarray:
    if column.dtype.kind in "cmM":
        raise ValueError(f"the value column {column.name!r} holds {column.dtype}, not real numbers")
    try:
        return column.to_numpy(dtype=float, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise ValueError(f"the value column {column.name!r} is not numeric: {error}") from error


def _combine(values: np.ndarray, starts: np.ndarray, repeated: str | None) -> np.ndarray:
    if repeated != "mean":
        return np.add.reduceat(values, starts)
    present = ~np.isnan(values)
    totals = np.add.reduceat(np.where(present, values, 0), starts)
    with np.errstate(invalid="ignore"):
        return totals / np.add.reduceat(present, starts, dtype=float)


def _labelled(
    cells: np.ndarray, values: np.ndarray, modes: dict[str, Any], name: str
) -> xr.DataArray:
    shape = tuple(map(len, modes.values()))
    complete = len(values) == math.prod(shape)
    data = values.reshape(shape) if complete else sorted_tensor(cells, values, shape)
    return xr.DataArray(data, dims=list(modes), coords=modes, name=name)
