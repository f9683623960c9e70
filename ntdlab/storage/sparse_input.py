"""From SciPy's and pydata's sparse arrays, and their masks, to `Entries`."""

from typing import Any

import numpy as np

from ..algebra.arrays import Array
from ..checks.arguments import nonnegative_array
from .entries import Entries, ranked

LONGEST_MODE = 2**31 - 1


def is_sparse(x: Any) -> bool:
    """Whether ``x`` is a sparse array of SciPy or of the ``sparse`` package."""
    return hasattr(x, "nnz") and hasattr(x, "todense")


def listing(x: Any) -> tuple[Array, Array, float]:
    """Return the (order, n) cells of a sparse array, their values, and the value elsewhere."""
    if max(x.shape) > LONGEST_MODE:
        raise ValueError(f"a mode may have at most {LONGEST_MODE:,} indices, got shape {x.shape}")
    if hasattr(x, "fill_value"):
        x = x.asformat("coo")
        return x.coords.astype(np.int32), x.data, float(x.fill_value)
    if x.ndim == 2 and not getattr(x, "has_canonical_format", False):
        x = x.tocsr(copy=True)  # sums repeated cells in linear time
    elif x.ndim != 2:
        x = x.tocoo(copy=True)
    x.sum_duplicates()
    x = x.tocoo()
    return np.array(x.coords, np.int32), x.data, 0.0


def as_entries(x: Any, mask: Any, absent: str) -> Entries:
    """Return sparse ``x``, whose absent cells are ``"zero"`` or ``"missing"``, under ``mask``."""
    cells, values, fill = listing(x)
    if fill != 0 and not np.isnan(fill):
        raise ValueError(f"sparse data must have fill value 0, or NaN for missing; got {fill}")
    values = np.asarray(values, float)
    background = float(absent == "zero" and fill == 0)
    weights = None
    if mask is not None:
        cells, values, weights, background = _masked(x.shape, cells, values, background, mask)
    if (missing := np.isnan(values)).any():
        weights = ~missing * (1.0 if weights is None else weights)
    if weights is not None:
        values = np.where(weights > 0, values, 0)
        needed = (weights != background) | (values != 0)
        cells, values, weights = cells[:, needed], values[needed], weights[needed]
    return Entries(tuple(x.shape), cells, values, weights, background)


def _masked(
    shape: tuple[int, ...], cells: Array, values: Array, background: float, mask: Any
) -> tuple[Array, Array, Array, float]:
    """Merge the listed cells with those whose weight is not the mask's usual one."""
    if is_sparse(mask):
        marked, marks, usual = listing(mask)
    else:
        mask = np.asarray(mask)
        usual = float(mask.max()) if 2 * np.count_nonzero(mask) > mask.size else 0.0
        where = np.nonzero(mask != usual)
        marked, marks = np.array(where, np.int32), mask[where]
    marks = nonnegative_array(np.append(marks, usual), "mask")[:-1]
    both, listed = np.hstack([cells, marked]), len(values)
    ranks, count = ranked(both, shape)
    merged = np.empty((len(shape), count), np.int32)
    merged[:, ranks] = both
    merged_values = np.full(count, 0.0 if background else np.nan)
    merged_values[ranks[:listed]] = values
    weights = np.full(count, usual)
    weights[ranks[listed:]] = marks
    return merged, merged_values, weights, background * usual
