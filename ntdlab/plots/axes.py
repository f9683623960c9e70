"""Laying a mode's slices along an axis."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import ConciseDateFormatter

from .styling import plain

SHORTEST_LINE = 10
MOST_TICKS = 12


def coordinates(index: pd.Index) -> pd.Index | None:
    """Return the labels as ordered numbers or dates, such as wavelengths; None for categories."""
    if index.nlevels > 1 or len(index) < SHORTEST_LINE:
        return None
    if index.dtype.kind not in "iufM":  # a file's header holds its numbers as text
        index = pd.Index(pd.to_numeric(index.map(str), errors="coerce"))
    ordered = index.is_monotonic_increasing or index.is_monotonic_decreasing
    return index if ordered and index.is_unique and not index.hasnans else None


def lay_out(ax: Axes, index: pd.Index, most_ticks: int = MOST_TICKS) -> np.ndarray:
    """Put ticks for these labels on the x axis, and return the position of each slice."""
    if (places := coordinates(index)) is None:
        ticks = np.arange(0, len(index), -(-len(index) // most_ticks))
        labels = [plain(label, 14) for label in index[ticks]]
        ax.set_xticks(ticks, labels, rotation=90 * (max(map(len, labels)) > 3))
        return np.arange(len(index))
    if places.dtype.kind == "M":
        ax.xaxis_date()
        ax.xaxis.set_major_formatter(ConciseDateFormatter(ax.xaxis.get_major_locator()))
    else:
        ax.locator_params(axis="x", nbins=5, integer=places.dtype.kind != "f")
    return places.to_numpy()
