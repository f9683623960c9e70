"""Pictures of how far components vary: across restarts, halves of the data, or resamples."""

from collections.abc import Iterator, Sequence

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from .axes import coordinates, lay_out
from .styling import PALETTE, figure, heading, plain, style

MOST_COMPONENTS = 8
Tables = Sequence[pd.DataFrame]
"""A (size, components) table for each mode."""


@style()
def plot_overlay(tables: Tables, others: Sequence[Tables], title: str) -> Figure:
    """Draw the largest components, a row each, with those of the other fits behind them."""
    page = _page(tables, title)
    for ax, mode, component, places, line in _panels(page, tables):
        for other in others:
            values = other[mode].iloc[:, component]
            ax.plot(places, values, line, color=PALETTE[1], lw=2.2, alpha=0.3)
        ax.plot(places, tables[mode].iloc[:, component], line, color=PALETTE[0], lw=1, ms=2.5)
    return page


@style()
def plot_bands(tables: Tables, lower: Tables, upper: Tables, title: str) -> Figure:
    """Draw the largest components, a row each, between their lower and upper limits."""
    page = _page(tables, title)
    for ax, mode, component, places, line in _panels(page, tables):
        limits = lower[mode].iloc[:, component], upper[mode].iloc[:, component]
        if line == "-":
            ax.fill_between(places, *limits, color=PALETTE[1], alpha=0.4, lw=0)
        else:
            ax.vlines(places, *limits, color=PALETTE[1])
        ax.plot(places, tables[mode].iloc[:, component], line, color=PALETTE[0], lw=0.8, ms=2.5)
    return page


def _page(tables: Tables, title: str) -> Figure:
    rank = max(table.shape[1] for table in tables)
    rows = min(rank, MOST_COMPONENTS)
    page = figure(max(3.2 * len(tables), 7), 1.1 * rows + 1.2)
    heading(page, title + f"; the largest {rows} of {rank} components" * (rank > rows))
    return page


def _panels(page: Figure, tables: Tables) -> Iterator[tuple[Axes, int, int, np.ndarray, str]]:
    """Yield each panel with its table, its component, its slices' places and its line style."""
    rows = min(max(table.shape[1] for table in tables), MOST_COMPONENTS)
    for mode, table in enumerate(tables):
        count = min(table.shape[1], rows)
        line = "o" if coordinates(table.index) is None else "-"
        for component in range(count):
            ax = page.add_subplot(rows, len(tables), component * len(tables) + mode + 1)
            yield ax, mode, component, lay_out(ax, table.index), line
            ax.set(ylim=(0, None), ylabel=f"component {component}")
            ax.tick_params(labelbottom=component == count - 1)
            if not component:
                ax.set_title(plain(tuple(table.index.names), 36))
