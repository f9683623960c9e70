"""A long table, with a row per cell or per event, as a labelled tensor."""

import math
from collections.abc import Sequence
from typing import Any
from unicodedata import normalize

import numpy as np
import pandas as pd
import xarray as xr

from ntdlab.io.coordinates import sort_cells, sorted_tensor
from ntdlab.io.errors import OptionError
from ntdlab.io.labels import as_list, find_column, sort_labels, typed_labels
from ntdlab.io.report import note

Columns = str | int | Sequence[str | int]

_CHOICES = {
    "repeated": ("sum", "mean", "count"),
    "similar": ("merge", "keep"),
    "absent": ("zero", "missing"),
}


def from_long(
    frame: pd.DataFrame,
    index: Columns,
    value: Columns | None = None,
    *,
    repeated: str | None = None,
    similar: str | None = None,
    absent: str | None = None,
) -> xr.DataArray:
    """Turn a long table into a DataArray with one labelled mode per ``index`` column.

    Labels are sorted: numbers and dates by value, text naturally, an ordered categorical as it
    says. The result is dense if every cell has a row, and otherwise wraps a ``sparse.COO``.

    Args:
        frame: The table.
        index: The columns that say which cell a row belongs to.
        value: The column of values, in which NaN is a missing cell. Several columns add a last
            mode named "variable". Without any, each cell counts its rows.
        repeated: For rows that name the same cell: "sum" (missing if any row is), "mean" (of
            the rows present) or "count". By default repeated values are an error.
        similar: For labels that differ only in letter case, width or a final full stop: "merge"
            them under the commonest spelling, or "keep" them apart. By default they are an error.
        absent: Whether a cell without a row is "zero" or "missing". By default it is zero, with a
            warning if the table has a ``value`` column.
    """
    for name, given in {"repeated": repeated, "similar": similar, "absent": absent}.items():
        if given is not None and given not in _CHOICES[name]:
            remedy = f"{{{name}}} is {' or '.join(map(repr, _CHOICES[name]))}"
            raise OptionError(f"{given!r} is no choice", remedy)
    if any(name is not None for name in frame.index.names):
        frame = frame.reset_index(allow_duplicates=True)
    keys = [find_column(frame.columns, name) for name in as_list(index)]
    measures = [find_column(frame.columns, name) for name in as_list(value)]
    if len(set(keys + measures)) < len(keys + measures):
        raise OptionError("a column is named twice", "name each once in {index}= and {value}=")
    if len(keys) + (len(measures) > 1) < 2:
        raise OptionError("there is one mode", "{index}= needs at least two columns, one for each")
    if repeated is not None and (repeated == "count") == bool(measures):
        remedy = f"{{repeated}}={repeated!r} {'takes no' if measures else 'needs'} {{value}}="
        raise OptionError("the options disagree", remedy)
    if frame.empty:
        raise ValueError("the table has no rows")

    codes, labels = zip(*(_encode(frame.iloc[:, key], similar) for key in keys), strict=True)
    modes = {str(frame.columns[key]): each for key, each in zip(keys, labels, strict=True)}
    order, starts = sort_cells(codes, tuple(map(len, labels)))
    distinct = len(starts) == len(order)
    codes = tuple(code[order[starts]] for code in codes)
    if not measures:
        others = frame.iloc[:0].drop(columns=frame.columns[keys]).select_dtypes("number").columns
        if repeated is None and distinct and len(others):
            raise OptionError(
                "no cell has two rows, so this does not look like an event log",
                "count the rows with {repeated}='count', or name the values with {value}=",
                f"one of {list(others)}",
            )
        values, name = _run_lengths(starts, len(order)), "count"
    elif repeated is None and not distinct:
        counts = _run_lengths(starts, len(order))
        row = counts.argmax()
        cell = ", ".join(f"{m}={modes[m][code[row]]}" for m, code in zip(modes, codes, strict=True))
        raise OptionError(
            f"{counts.max():.0f} rows name the cell ({cell})",
            "add the column that tells them apart to {index}=, or combine them with "
            "{repeated}='sum' or {repeated}='mean'",
        )
    else:
        columns = [_values(frame.iloc[:, measure])[order] for measure in measures]
        columns = columns if distinct else [_combine(each, starts, repeated) for each in columns]
        values, name = columns[0], str(frame.columns[measures[0]])
    del order, starts  # Together they are as large as the cells.
    cells = np.stack(codes, dtype=np.int32)
    if len(measures) > 1:
        last = np.tile(np.arange(len(measures), dtype=np.int32), len(values))
        cells = np.vstack([cells.repeat(len(measures), axis=1), last])
        modes["variable_" if "variable" in modes else "variable"] = frame.columns[measures].map(str)
        values, name = np.column_stack(columns).ravel(), "value"
    return _labelled(cells, values, modes, name, absent or (None if measures else "zero"))


def _encode(column: pd.Series, similar: str | None) -> tuple[np.ndarray, pd.Index]:
    """Return each row's position among the column's sorted labels, and those labels."""
    ordered = isinstance(column.dtype, pd.CategoricalDtype) and column.dtype.ordered
    codes, distinct = _factorized(column, ordered)
    labels = pd.Index(distinct.tolist())
    blank = codes < 0
    if labels.inferred_type == "string" and not ordered:
        texts = [label.strip() for label in labels]
        blank |= np.array([not text for text in texts])[codes]
        labels = pd.Index(typed_labels(texts))
        if labels.inferred_type == "string" and similar != "keep":
            labels = _one_spelling(labels, codes, similar, column.name)
    if blank.any():
        raise ValueError(
            f"the index column {column.name!r} is empty in {blank.sum():,} of the rows, first in "
            f"data row {blank.argmax() + 1:,}; label those rows or remove them"
        )
    if ordered:
        return codes, labels
    unique = sort_labels(labels.unique())
    return unique.get_indexer(labels).astype(codes.dtype)[codes], unique


def _factorized(column: pd.Series, ordered: bool) -> tuple[np.ndarray, Any]:
    """Like ``pd.factorize``, but in small integers, and with no hash table for a categorical."""
    if not isinstance(column.dtype, pd.CategoricalDtype):
        codes, distinct = pd.factorize(column)
        return codes.astype(np.min_scalar_type(-len(distinct) - 1)), distinct
    codes, used = column.array.codes, column.array.unique().dropna().codes
    used = np.sort(used) if ordered else used
    places = np.full(len(column.cat.categories) + 1, -1, codes.dtype)
    places[used] = np.arange(len(used))
    return places[codes], column.cat.categories[used]


def _one_spelling(labels: pd.Index, codes: np.ndarray, similar: str | None, name: Any) -> pd.Index:
    """Return ``labels``, each in its commonest spelling, given each row's position in them."""
    keys = [normalize("NFKC", label).casefold().removesuffix(".") for label in labels]
    if len(set(keys)) == len(keys):
        return labels
    order = np.argsort(np.bincount(codes[codes >= 0]), kind="stable")
    commonest = dict(zip((keys[n] for n in order), labels[order], strict=True))
    merged = pd.Index([commonest[key] for key in keys])
    if similar is None and len(odd := np.flatnonzero(merged != labels)):
        raise OptionError(
            f"the index column {name!r} has both {merged[odd[0]]!r} and {labels[odd[0]]!r}",
            "give {similar}='merge' if such labels mean the same, or {similar}='keep' if not",
        )
    return merged


def _values(column: pd.Series) -> np.ndarray:
    if column.dtype.kind in "cmM":
        raise ValueError(f"the value column {column.name!r} holds {column.dtype}, not real numbers")
    try:
        return column.to_numpy(dtype=float, na_value=np.nan)
    except (TypeError, ValueError) as error:
        raise ValueError(f"the value column {column.name!r} is not numeric: {error}") from error


def _run_lengths(starts: np.ndarray, total: int) -> np.ndarray:
    lengths = np.full(len(starts), float(total))
    lengths[:-1] = starts[1:]
    lengths -= starts
    return lengths


def _combine(values: np.ndarray, starts: np.ndarray, repeated: str | None) -> np.ndarray:
    if repeated != "mean":
        return np.add.reduceat(values, starts)
    present = ~np.isnan(values)
    totals = np.add.reduceat(np.where(present, values, 0), starts)
    with np.errstate(invalid="ignore"):
        return totals / np.add.reduceat(present, starts, dtype=float)


def _labelled(
    cells: np.ndarray,
    values: np.ndarray,
    modes: dict[str, Any],
    name: str,
    absent: str | None,
) -> xr.DataArray:
    shape = tuple(map(len, modes.values()))
    if not (unlisted := math.prod(shape) - len(values)):
        return xr.DataArray(values.reshape(shape), dims=list(modes), coords=modes, name=name)
    if absent is None:
        note(
            f"{unlisted:,} of the {math.prod(shape):,} cells have no row, and count as zeros. Give "
            "absent='missing' if they were not measured, or absent='zero' if they are zeros.",
            warn=True,
        )
    fill = np.nan if absent == "missing" else 0.0
    data = sorted_tensor(cells, values, shape, fill)
    return xr.DataArray(data, dims=list(modes), coords=modes, name=name)
