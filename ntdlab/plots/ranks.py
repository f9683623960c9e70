"""Pictures against the rank: the evidence behind a choice, and stability across restarts."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ..result.decomposition import Decomposition
from .styling import PALETTE, figure, heading, plain, style


@style()
def plot_choice(
    table: pd.DataFrame, rank: Any, candidates: Sequence[Any], fit: Decomposition, title: str
) -> Figure:
    """Draw the loss by rank, beside whichever evidence, curvature or held-out loss is tabled."""
    page = figure(9, 3.9)
    left, right = page.subplots(1, 2, sharex=True)
    ranks = _rank_axis(table["rank"], left, right)
    # A search per mode visits ranks that lie on no one curve.
    line = "o" if table["rank"].dtype == object and "curvature" not in table else "o-"
    column, label = _measure(fit)
    left.plot(ranks, table[column], line, label="fitted cells")
    left.set(title="fit", ylabel=label)
    if "evidence" in table:
        _draw_evidence(right, ranks, table)
    elif "curvature" in table:
        right.plot(ranks, np.degrees(table["curvature"]), line)
        right.set(title="curvature", ylabel="turn of the curve (degrees)")
    else:
        _draw_held_out(right, ranks, table, line)
        if column == "relative_error":
            left.plot(ranks, table["holdout_error"].clip(upper=2), line, label="hidden cells")
            left.plot(ranks, table["baseline_error"], "--", color=PALETTE[-1], label="plain means")
            left.legend()
    if table[column].max() > 10 * table[column].min() > 0:
        left.set_yscale("log")
    for ax in (left, right):
        for place, candidate in zip(ranks, table["rank"], strict=True):
            if candidate in candidates:
                ax.axvline(place, color=PALETTE[2], ls="-" if candidate == rank else ":", zorder=0)
    heading(page, title)
    return page


@style()
def plot_stability_by_rank(
    table: pd.DataFrame, starts: Sequence[pd.DataFrame], fit: Decomposition
) -> Figure:
    """Draw each start's loss and its match with the best, against the rank."""
    page = figure(9, 3.6)
    left, right = page.subplots(1, 2, sharex=True)
    ranks, (measure, label) = _rank_axis(table["rank"], left, right), _measure(fit)
    for rank, own in zip(ranks, starts, strict=True):
        others = own.drop(own["loss"].idxmin())
        for ax, column in ((left, measure), (right, "match")):
            ax.plot(np.full(len(others), rank), others[column], ".", color=PALETTE[-1])
    left.plot(ranks, table[measure], "o-")
    left.set(title="fit: the best, and the other restarts", ylabel=label, ylim=(0, None))
    right.plot(ranks, table["stability"], "o-", color=PALETTE[1])
    right.set(title="stability: the mean, and each restart", ylim=(0, 1.03))
    right.set_ylabel("factor match score with the best")
    return page


def _measure(fit: Decomposition) -> tuple[str, str]:
    """Return the column that shows what the fit minimised, and its label."""
    if fit.settings["loss"] == "ls":
        return "relative_error", "relative error"
    return "loss", f"loss ({plain(fit.settings['loss'], 30)})"


def _draw_evidence(ax: Axes, ranks: np.ndarray, table: pd.DataFrame) -> None:
    evidence = table["evidence"].clip(0.1, 1e8)
    colours = np.where(evidence > 1, PALETTE[0], PALETTE[-1])
    ax.bar(ranks, evidence - 1, 0.6, bottom=1, color=colours)
    ax.axhline(1, color="black", lw=0.7)
    ax.set(yscale="log", ylabel="gain in likelihood over that of noise")
    ax.set_title("evidence for the last component")
    for rank, top, stability in zip(ranks, evidence.fillna(1), table["stability"], strict=True):
        if not np.isnan(stability):
            words: Any = {"textcoords": "offset points", "ha": "center", "size": 7}
            ax.annotate(f"stability\n{stability:.2f}", (rank, max(top, 1)), (0, 3), **words)
    ax.set_ylim(0.1, 10 * max(evidence.fillna(1).max(), 1))


def _draw_held_out(ax: Axes, ranks: np.ndarray, table: pd.DataFrame, line: str) -> None:
    excess = table["holdout_loss"] - (least := table["holdout_loss"].min())
    percent = 100 / (least or 1)
    spread = 2 * percent * table["standard_error"]
    ax.errorbar(ranks, percent * excess, spread, fmt=line, color=PALETTE[1], lw=1)
    ax.axhline(0, color=PALETTE[-1], lw=0.7)
    ax.set_yscale("symlog", linthresh=10)
    ax.yaxis.set_major_formatter("{x:g}")
    ax.set(title="held-out loss, with two standard errors", ylabel="% above the least")


def _rank_axis(ranks: pd.Series, *axes: Axes) -> np.ndarray:
    """Label the axes, and return where each rank lies; tuples stand evenly in their order."""
    for ax in axes:
        ax.set_xlabel("rank")
        if ranks.dtype == object:
            labels = [str(rank).strip("()").replace("None", "all") for rank in ranks]
            ax.set_xticks(range(len(ranks)), labels, rotation=90, size=min(8, 240 / len(ranks)))
        else:
            ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    return np.arange(len(ranks)) if ranks.dtype == object else ranks.to_numpy()
