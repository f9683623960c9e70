"""The picture of a fit: a panel per mode, the core and the convergence."""

from math import ceil
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.dates import ConciseDateFormatter
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ..algebra.products import unfold
from ..fit import Fit
from ..solvers.loop import SOLVE
from .styling import PALETTE, figure, plain, style

SHORTEST_LINE = 10
MOST_BARS = 48
MOST_LABELS = 24
MOST_POINTS = 500


@style()
def plot_fit(fit: Fit) -> Figure:
    """Draw the normalised factors, the weights or the core, and the convergence by phase.

    A mode left whole shows the core instead, summed over every mode but it and the first with a
    factor. A tensor train shows a component for each pair of a carriage's two bond indices.
    """
    normal, order = fit.normalized(), len(fit.modes)
    factored = [n for n, factor in enumerate(normal.factors) if factor is not None]
    with_core = normal.core is not None and len(factored) == order
    panels = order + with_core + 1
    columns = 2 if panels == 4 else min(3, panels)
    page = figure(4.2 * columns, 3.4 * ceil(panels / columns) + 0.4)
    axes = (page.add_subplot(ceil(panels / columns), columns, n + 1) for n in range(panels))
    for mode, (name, labels) in enumerate(fit.modes):
        if mode in factored:
            _draw_table(next(axes), fit.factor_table(mode), name, "loading")
        else:
            sums = np.einsum(normal.core, list(range(order)), [mode, factored[0]])
            _draw_table(next(axes), pd.DataFrame(sums, labels), name, "core, summed")
    if with_core:
        _draw_core(next(axes), normal.core, fit.modes[0].name)
    _draw_convergence(next(axes), fit)
    heading = (plain(line, 25 * columns + 45) for line in str(fit).splitlines()[:2])
    page.suptitle("\n".join(heading))
    return page


def _draw_table(ax: Axes, table: pd.DataFrame, name: str, quantity: str) -> None:
    """Draw a (size, components) table in the way that suits its labels and its shape."""
    index = table.index
    ordered = index.is_monotonic_increasing or index.is_monotonic_decreasing
    if index.dtype.kind in "iufM" and ordered and index.is_unique and len(index) >= SHORTEST_LINE:
        note = _draw_along_axis(ax, table, quantity)
        ax.set_xlabel(plain(name, 40))
    else:
        note = _draw_categories(ax, table, quantity)
    ax.set_title(plain(name, 36) + f"\n{note}" * bool(note))
    if len(ax.get_legend_handles_labels()[1]) > 1:
        ax.legend(title="component", loc="upper left", bbox_to_anchor=(1, 1), handlelength=1)


def _draw_along_axis(ax: Axes, table: pd.DataFrame, quantity: str) -> str:
    values, step = _pooled(table.to_numpy())
    positions, rank = table.index[::step], values.shape[1]
    if rank <= len(PALETTE):
        for component, column in enumerate(values.T):
            ax.plot(positions, column, label=str(component), lw=1.4 if len(values) < 150 else 0.8)
        ax.set(ylabel=quantity, ylim=(0, None))
    else:
        _heat_map(ax, positions, np.arange(rank), values.T, quantity)
        ax.set_ylabel("component")
    if positions.dtype.kind == "M":
        ax.xaxis.set_major_formatter(ConciseDateFormatter(ax.xaxis.get_major_locator()))
    else:
        ax.locator_params(axis="x", nbins=5, integer=positions.dtype.kind != "f")
    return f"the largest in every {step:,} rows" * (step > 1)


def _draw_categories(ax: Axes, table: pd.DataFrame, quantity: str) -> str:
    size, rank = table.shape
    if size > MOST_LABELS:
        table = table.iloc[_strongest(table.to_numpy())]
    values, rows = table.to_numpy(), np.arange(len(table))
    if rank <= len(PALETTE) and values.size <= MOST_BARS:
        for component, column in enumerate(values.T):
            offset = 0.8 * ((component + 0.5) / rank - 0.5)
            ax.barh(rows + offset, column, 0.8 / rank, label=str(component))
        ax.set(xlabel=quantity, ylim=(len(rows) - 0.5, -0.5))
    else:
        _heat_map(ax, np.arange(rank), rows, values, quantity)
        ax.set_xlabel("component")
        ax.xaxis.set_major_locator(_whole_ticks())
    labels = [plain(label, 22) for label in table.index]
    ax.set_yticks(rows, labels, fontsize=8 if len(rows) < 16 else 6.5)
    return f"the strongest {len(rows)} of {size:,}" * (size > len(rows))


def _strongest(values: np.ndarray) -> np.ndarray:
    """Return the rows that the components pick in turn, each its best, grouped by component."""
    values = np.nan_to_num(values)
    best = np.argsort(-values, axis=0, kind="stable")[:MOST_LABELS]
    rows = pd.unique(best.ravel())[:MOST_LABELS]
    return rows[np.lexsort((-values[rows].max(1), values[rows].argmax(1)))]


def _draw_core(ax: Axes, core: np.ndarray, first: str) -> None:
    if core.ndim == 1:
        components = np.arange(len(core))
        ax.bar(components, core, color=PALETTE if len(core) <= len(PALETTE) else PALETTE[0])
        ax.set(title="weights", xlabel="component", ylabel="weight")
    else:
        values, step = _pooled(unfold(core, 0).T)
        _heat_map(ax, np.arange(len(values)) * step, np.arange(len(core)), values.T, "value")
        ax.set(title="core, unfolded", ylabel=f"component of {plain(first, 24)}")
        ax.set_xlabel("components of the other modes")
    ax.xaxis.set_major_locator(_whole_ticks())


def _draw_convergence(ax: Axes, fit: Fit) -> None:
    history, loss = fit.history, fit.settings["loss"]
    known = history.relative_error[history.phase == SOLVE].notna().all()
    column = "relative_error" if loss == "ls" and known else "loss"
    stages = history.groupby(history.phase.str.partition(":")[0], sort=False)
    others = iter(PALETTE[1:])
    for phase, rows in stages:
        colour = PALETTE[0] if phase == SOLVE else next(others, PALETTE[-1])
        first, last = rows.iteration.iloc[[0, -1]]
        if phase != SOLVE:
            ax.axvspan(first - 0.5, last + 0.5, color=colour, alpha=0.1, lw=0)
        ax.plot(rows.iteration, rows[column], ".-", color=colour, label=phase, markevery=[-1])
    if history[column].max() > 10 * history[column].min() > 0:
        ax.set_yscale("log")
    ax.set(title=f"convergence (status: {fit.status})", xlabel="iteration")
    ax.set_ylabel(f"loss ({loss})" if column == "loss" else "relative error")
    ax.xaxis.set_major_locator(_whole_ticks())
    ax.legend(loc="upper right")


def _heat_map(ax: Axes, across: Any, down: np.ndarray, values: np.ndarray, quantity: str) -> None:
    # Given centres alone, pcolormesh leaves a lone row or column no width.
    edges = np.arange(len(down) + 1) - 0.5
    mesh = ax.pcolormesh(_edges(across), edges, values, vmin=0, rasterized=True)
    ax.figure.colorbar(mesh, ax=ax, label=quantity, aspect=30, pad=0.02)
    ax.set_ylim(edges[-1], edges[0])
    ax.yaxis.set_major_locator(_whole_ticks())


def _edges(centres: Any) -> Any:
    """Return the borders of cells around these positions, which may be dates."""
    if len(centres) == 1:
        return centres[0] + np.array([-0.5, 0.5])
    centres = pd.Index(centres, float) if centres.dtype.kind != "M" else centres
    halves = (centres[1:] - centres[:-1]) / 2
    return (centres[:1] - halves[:1]).append([centres[:-1] + halves, centres[-1:] + halves[-1:]])


def _pooled(values: np.ndarray) -> tuple[np.ndarray, int]:
    """Return the maxima of runs of rows, and the runs' length: dropping rows would hide peaks."""
    step = ceil(len(values) / MOST_POINTS) if len(values) > 2 * MOST_POINTS else 1
    return np.fmax.reduceat(values, np.arange(0, len(values), step)), step


def _whole_ticks() -> MaxNLocator:
    return MaxNLocator(6, integer=True, min_n_ticks=1)
