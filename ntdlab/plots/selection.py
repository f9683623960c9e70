"""Pictures of a rank choice, of stability across restarts, and of residuals by slice."""

from typing import TYPE_CHECKING

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from .styling import PALETTE, figure, plain, style

if TYPE_CHECKING:
    import pandas as pd

    from ..selection import RankChoice, SliceResiduals, Stability, StabilityByRank

MOST_COMPONENTS = 8
MOST_NAMED = 8
MOST_TICKS = 30


@style()
def plot_choice(choice: "RankChoice") -> Figure:
    """Draw the error by rank, beside its curvature or the held-out loss near its least."""
    table, page = choice.table, figure(9, 3.8)
    left, right = page.subplots(1, 2, sharex=True)
    ranks = _rank_axis(table["rank"], left, right)
    # A search per mode visits ranks that lie on no one curve.
    line = "o" if choice.method == "holdout" and table["rank"].dtype == object else "o-"
    left.plot(ranks, table["relative_error"], line, label="fitted cells")
    left.set(title="error", ylabel="relative error")
    if choice.method == "curvature":
        right.plot(ranks, np.degrees(table["curvature"]), line)
        right.set(title="curvature", ylabel="turn of the curve (degrees)")
    else:
        left.plot(ranks, table["holdout_error"], line, label="hidden cells")
        left.legend()
        excess = table["holdout_loss"] - (least := table["holdout_loss"].min())
        percent = 100 / (least or 1)
        spread = 2 * percent * table["standard_error"]
        right.errorbar(ranks, percent * excess, spread, fmt=line, color=PALETTE[1], lw=1)
        right.axhline(0, color=PALETTE[-1], lw=0.7)
        right.set_yscale("symlog", linthresh=10)
        right.yaxis.set_major_formatter("{x:g}")
        right.set(title="held-out loss, with two standard errors", ylabel="% above the least")
    left.set_ylim(0, min(left.get_ylim()[1], 1.2))  # surplus components can blow up in hidden cells
    for ax in (left, right):
        ax.axvline(ranks[list(table["rank"]).index(choice.rank)], color=PALETTE[2], ls=":")
    page.suptitle(str(choice).partition("\n")[0])
    return page


@style()
def plot_stability(stability: "Stability") -> Figure:
    """Draw the largest components, a row each, with the other restarts behind the best one."""
    modes, best = stability.matched_modes, stability.best
    aligned = [stability.aligned(mode) for mode in modes]
    rank = max(factors.shape[2] for factors in aligned)
    rows, first = min(rank, MOST_COMPONENTS), list(stability.fits).index(best)
    page = figure(max(3.2 * len(modes), 7), 1.1 * rows + 1)
    grid = page.subplots(rows, len(modes), sharex="col", squeeze=False)
    for mode, factors, column in zip(modes, aligned, grid.T, strict=True):
        factors[:, best.empty_slices.get(mode, [])] = np.nan
        for component, ax in enumerate(column[: factors.shape[2]]):
            ax.plot(factors[:, :, component].T, color=PALETTE[1], lw=0.7, alpha=0.5)
            ax.plot(factors[first, :, component], color=PALETTE[0])
            ax.set(ylim=(0, None), ylabel=f"component {component}")
            ax.xaxis.set_major_locator(MaxNLocator(6, integer=True))
        for ax in column[factors.shape[2] :]:
            ax.remove()
        column[0].set_title(plain(best.modes[mode].name, 36))
        last = column[: factors.shape[2]][-1]
        if (labels := best.modes[mode].labels) is not None:
            ticks = np.arange(0, len(labels), -(-len(labels) // 12))
            last.set_xticks(ticks, [plain(label, 12) for label in labels[ticks]], rotation=90)
        last.tick_params(labelbottom=True)
    shown = f"; the largest {rows} of {rank} components" * (rank > rows)
    page.suptitle(f"{stability}\nthe best fit is blue, the others orange{shown}")
    return page


@style()
def plot_stability_by_rank(scan: "StabilityByRank") -> Figure:
    """Draw each restart's error and its match with the best, against the rank."""
    table, page = scan.table, figure(9, 3.6)
    left, right = page.subplots(1, 2, sharex=True)
    ranks = _rank_axis(table["rank"], left, right)
    for rank, own in zip(ranks, scan.by_rank.values(), strict=True):
        others = own.table.drop(own.table["loss"].idxmin())
        for ax, column in ((left, "relative_error"), (right, "match")):
            ax.plot(np.full(len(others), rank), others[column], ".", color=PALETTE[-1])
    left.plot(ranks, table["relative_error"], "o-")
    left.set(title="error: the best, and the other restarts", ylabel="relative error")
    left.set_ylim(bottom=0)
    right.plot(ranks, table["stability"], "o-", color=PALETTE[1])
    right.set(title="stability: the mean, and each restart", ylim=(0, 1.03))
    right.set_ylabel("factor match score with the best")
    return page


@style()
def plot_residuals(residuals: "SliceResiduals") -> Figure:
    """Draw each slice's root mean square error, and name the worst."""
    table, page = residuals.table, figure(9, 3.8)
    ax, rmse, index = page.add_subplot(), table["rmse"].to_numpy(), table.index
    outliers = np.flatnonzero(table["outlier"])
    ax.plot(rmse, "o" if len(rmse) < 200 else ".", rasterized=len(rmse) > 1000)
    ax.plot(outliers, rmse[outliers], "o", color=PALETTE[1])
    for n in np.argsort(-rmse)[: min(max(len(outliers), 3), MOST_NAMED)]:
        ax.annotate(plain(index[n], 24), (n, rmse[n]), (4, 2), textcoords="offset points")
    ticks = np.arange(0, len(index), -(-len(index) // MOST_TICKS))
    labels = [plain(label, 20) for label in index[ticks]]
    ax.set_xticks(ticks, labels, rotation=90 * (max(map(len, labels)) > 3))
    ax.set(xlabel=plain(tuple(index.names)), ylabel="root mean square error", ylim=(0, None))
    ax.set_title(f"outliers, in orange: {len(outliers):,} of {len(index):,} slices")
    return page


def _rank_axis(ranks: "pd.Series", *axes: Axes) -> np.ndarray:
    """Label the axes, and return where each rank lies; tuples stand evenly in their order."""
    for ax in axes:
        ax.set_xlabel("rank")
        if ranks.dtype == object:
            labels = [str(rank).strip("()").replace("None", "all") for rank in ranks]
            ax.set_xticks(range(len(ranks)), labels, rotation=90, size=min(8, 240 / len(ranks)))
        else:
            ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    return np.arange(len(ranks)) if ranks.dtype == object else ranks.to_numpy()
