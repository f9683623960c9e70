"""Labelled tables with a row per slice of one mode."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from ..algebra.arrays import Array
from ..storage.labels import Mode, modes_of, transposed

if TYPE_CHECKING:
    import pandas as pd


def index_of(mode: Mode, size: int) -> "pd.Index":
    """Return the mode's labels, or else the numbers of its slices, under its name."""
    import pandas as pd

    index = pd.RangeIndex(size) if mode.labels is None else mode.labels
    return index.rename(mode.name) if index.nlevels == 1 else index


def labelled(rows: Array, mode: Mode, unseen: Array = None, names: Any = None) -> "pd.DataFrame":
    """Return a (size, components) matrix as a table, with NaN in the ``unseen`` rows."""
    import pandas as pd

    if unseen is not None:
        rows = rows.copy()
        rows[unseen] = np.nan
    columns = pd.RangeIndex(rows.shape[1]) if names is None else names.to_flat_index()
    return pd.DataFrame(rows, index_of(mode, len(rows)), columns.rename("component"))


def labelled_like(rows: Array, x: Any, modes: tuple[Mode, ...], mode: int, names: Any) -> Any:
    """Return the coefficients of the slices of ``x`` as a table, if ``x`` has labels."""
    own = modes_of(transposed(x, modes))
    return (
        rows
        if own is None
        else labelled(rows, Mode(modes[mode].name, own[mode].labels), names=names)
    )


def name_some(labels: Sequence[Any], most: int = 10) -> str:
    """Return the first few labels, and how many more there are."""
    more = len(labels) - most
    return ", ".join(map(str, labels[:most])) + f" and {more:,} more" * (more > 0)
