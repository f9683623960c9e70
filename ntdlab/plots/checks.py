"""Pictures of the checks on a fit: residuals, leverage, hidden cells and the consensus."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from .axes import lay_out
from .styling import PALETTE, figure, heading, plain, style

MOST_NAMED = 8
MOST_POINTS = 20_000


@style()
def plot_residuals(table: pd.DataFrame, limit: float) -> Figure:
    """Draw each slice's misfit, and that against its leverage if it has one; name the worst."""
    page, misfit, label = figure(9, 3.8), table["misfit"], "root mean square Pearson residual"
    ax, *beside = page.subplots(1, 1 + ("leverage" in table), squeeze=False, sharey=True)[0]
    _draw_flagged(ax, lay_out(ax, table.index, 20), misfit, limit)
    ax.set(xlabel=plain(tuple(table.index.names)), ylabel=label)
    for influence in beside:
        _draw_flagged(influence, table["leverage"].to_numpy(), misfit, limit)
        influence.set(xlabel="leverage", xlim=(0, None))
    ax.set_ylim(0, 1.1 * max(misfit.max(), limit))
    heading(page, f"outliers, in orange: {table['outlier'].sum():,} of {len(table):,} slices")
    return page


@style()
def plot_leverage(leverage: pd.Series, limit: float) -> Figure:
    """Draw each slice's leverage, and name the highest."""
    page = figure(7, 3.6)
    ax = page.add_subplot()
    _draw_flagged(ax, lay_out(ax, leverage.index, 30), leverage, limit)
    ax.set(xlabel=plain(tuple(leverage.index.names)), ylabel="leverage")
    ax.set_ylim(0, 1.1 * max(leverage.max(), min(limit, 1)))
    ax.set_title(f"high leverage, in orange: {(leverage > limit).sum():,} of {len(leverage):,}")
    return page


@style()
def plot_predictions(
    values: np.ndarray, predictions: Mapping[str, np.ndarray], title: str
) -> Figure:
    """Draw each set of predictions against the hidden values."""
    page, some = figure(4 * len(predictions), 4), slice(None, None, -(-len(values) // MOST_POINTS))
    axes = page.subplots(1, len(predictions), sharex=True, sharey=True)
    for ax, (name, predicted) in zip(axes, predictions.items(), strict=True):
        ax.plot(values[some], predicted[some], ".", ms=3, alpha=0.4, mew=0, rasterized=True)
        ax.axline((0, 0), slope=1, color=PALETTE[-1], lw=0.7)
        ax.set(title=plain(name), xlabel="hidden value", ylabel="prediction")
    heading(page, title)
    return page


@style()
def plot_consensus(similarity: np.ndarray, table: pd.DataFrame, title: str) -> Figure:
    """Draw the similarity of every pair of components, cluster by cluster, and their scores."""
    page, rank = figure(9, 4.2), len(table)
    left, right = page.subplots(1, 2)
    extent = (-0.5, rank - 0.5, rank - 0.5, -0.5)
    image = left.imshow(similarity, vmin=0, vmax=1, extent=extent)
    page.colorbar(image, ax=left, label="factor match score")
    left.set(title="every start's components", xlabel="cluster", ylabel="cluster")
    for offset, column in ((-0.2, "support"), (0.2, "silhouette")):
        right.bar(table.index + offset, table[column], 0.4, label=column)
    right.set(xlabel="component", ylim=(min(0, table["silhouette"].min()), 1.15))
    right.legend(ncols=2, loc="upper right")
    for axis in (left.xaxis, left.yaxis, right.xaxis):
        axis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1))
    heading(page, title)
    return page


def _draw_flagged(ax: Axes, places: np.ndarray, series: pd.Series, limit: float) -> None:
    """Draw points, with those above ``limit`` in orange, and name the highest."""
    values = series.to_numpy()
    flagged, marker = values > limit, "o" if len(values) < 200 else "."
    ax.plot(places, values, marker, rasterized=len(values) > 1000)
    ax.plot(places[flagged], values[flagged], marker, color=PALETTE[1])
    ax.axhline(limit, color=PALETTE[1], lw=0.7, ls="--")
    for n in np.argsort(-values)[: np.clip(flagged.sum(), 1, MOST_NAMED)]:
        if np.isfinite(values[n]):
            label = plain(series.index[n], 24)
            ax.annotate(label, (places[n], values[n]), (4, 2), textcoords="offset points", size=8)
