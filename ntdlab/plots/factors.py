"""The picture of a fit: a panel per mode, the core and the convergence."""

from math import ceil
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ..algebra.products import unfold
from ..result.decomposition import Decomposition
from ..result.record import SOLVE
from ..result.tables import index_of
from .axes import coordinates, lay_out
from .styling import PALETTE, figure, plain, style

MOST_BARS = 48
MOST_LABELS = 24
MOST_POINTS = 500
MOST_MAPS = 12
MANY_ROWS = 300
SMOOTH = 0.5
"""The correlation of neighbouring rows above which their order means something."""


@style()
def plot_fit(fit: Decomposition) -> Figure:
    """Draw the normalised factors, the weights or the core, and the convergence by phase.

    A mode left whole shows the core instead, summed over every mode but it and the first with a
    factor. Pixels are drawn as a map per component: two modes left whole, or one whose labels
    form a grid. A tensor train shows a component for each pair of a core's two bond indices.
    """
    normal, order = fit.as_tabled(), len(fit.modes)
    factored = [n for n, factor in enumerate(normal.factors) if factor is not None]
    with_core = normal.core is not None and len(factored) == order
    maps = _maps(normal, factored)
    mapped = {mode for modes, _ in maps for mode in modes}
    panels = order - len(mapped) + len(maps) + with_core + 1
    columns = 2 if panels == 4 else min(3, panels)
    page = figure(4.2 * columns, 3.4 * ceil(panels / columns) + 0.4)
    axes = (page.add_subplot(ceil(panels / columns), columns, n + 1) for n in range(panels))
    for mode, (name, labels) in enumerate(fit.modes):
        if mode in mapped:
            continue
        if mode in factored:
            _draw_table(next(axes), fit.factor_table(mode), name, "loading")
        else:
            sums = np.einsum(normal.core, list(range(order)), [mode, factored[0]])
            _draw_table(next(axes), pd.DataFrame(sums, labels), name, "core, summed")
    for _, table in maps:
        _draw_map(next(axes), table)
    if with_core:
        ax, weighted = next(axes), normal.core.ndim == 1
        _draw_core(ax, _sizes(normal) if weighted else normal.core, fit.modes[0].name)
        _name_ticks(ax.xaxis if weighted else ax.yaxis, fit.component_names.get(0))
    _draw_convergence(next(axes), fit)
    lines = filter(None, [*str(fit).splitlines()[:2], fit.describe_ambiguity()])
    heading = (plain(line, 30 * columns + 65) for line in lines)
    page.suptitle("\n".join(heading))
    return page


def _sizes(fit: Decomposition) -> np.ndarray:
    """Return the norm of each CP component; a constrained factor holds part of it."""
    return fit.core * np.prod([np.linalg.norm(factor, axis=0) for factor in fit.factors], axis=0)


def _maps(fit: Decomposition, factored: list[int]) -> list[tuple[tuple[int, ...], pd.DataFrame]]:
    """Return a map of each of the largest components, if any, with the modes that it shows."""
    whole = [n for n in range(len(fit.modes)) if n not in factored]
    if len(whole) == 2 and len(factored) == 1:
        down, across = (index_of(fit.modes[n], fit.model.shape[n]) for n in whole)
        if coordinates(down) is not None and coordinates(across) is not None:
            images = np.moveaxis(fit.core, factored[0], 0)[:MOST_MAPS]
            tables = [pd.DataFrame(image, down, across) for image in images]
            return [(tuple(whole), _titled(table, n)) for n, table in enumerate(tables)]
    for mode in factored:
        labels = fit.modes[mode].labels
        if labels is None or labels.nlevels != 2 or not labels.is_unique:
            continue
        levels = labels.remove_unused_levels().levels
        is_grid = all(coordinates(level) is not None for level in levels)
        if is_grid and len(levels[0]) * len(levels[1]) <= 4 * len(labels):
            columns = list(fit.factor_table(mode).items())[:MOST_MAPS]
            return [((mode,), _titled(column.unstack(), n)) for n, column in columns]
    return []


def _titled(table: pd.DataFrame, component: Any) -> pd.DataFrame:
    table.attrs["title"] = f"component {plain(component, 24)}"
    return table


def _draw_map(ax: Axes, table: pd.DataFrame) -> None:
    down, across = (_edges(coordinates(index)) for index in table.axes)
    mesh = ax.pcolormesh(across, down, table.to_numpy(), vmin=0, cmap="viridis", rasterized=True)
    ax.figure.colorbar(mesh, ax=ax, label="loading", aspect=30, pad=0.02)
    ax.set(xlabel=plain(table.columns.name, 30), ylabel=plain(table.index.name, 30))
    ax.set_title(table.attrs["title"])
    if isinstance(table.index, pd.RangeIndex):  # the rows of an image run downwards
        ax.invert_yaxis()


def _draw_table(ax: Axes, table: pd.DataFrame, name: str, quantity: str) -> None:
    """Draw a (size, components) table in the way that suits its labels and its shape."""
    if _are_many_unordered(table):
        note = _draw_sorted(ax, table, quantity)
    elif coordinates(table.index) is not None:
        note = _draw_along_axis(ax, table, quantity)
        ax.set_xlabel(plain(name, 40))
    else:
        note = _draw_categories(ax, table, quantity)
    ax.set_title(plain(name, 36) + f"\n{note}" * bool(note))
    if len(ax.get_legend_handles_labels()[1]) > 1:
        ax.legend(title="component", loc="upper left", bbox_to_anchor=(1, 1), handlelength=1)


def _are_many_unordered(table: pd.DataFrame) -> bool:
    """Whether these are hundreds of numbered rows, such as cells, that a line would only blur."""
    if (
        len(table) < MANY_ROWS
        or table.shape[1] < 2
        or not table.index.equals(pd.RangeIndex(len(table)))
    ):
        return False
    centred = np.nan_to_num((table - table.mean()).to_numpy(float))
    return bool(np.sum(centred[1:] * centred[:-1]) < SMOOTH * np.sum(centred**2))


def _draw_sorted(ax: Axes, table: pd.DataFrame, quantity: str) -> str:
    """Draw each row's shares of the components, with the rows grouped by their largest."""
    values = table.dropna().to_numpy(float)
    shares = values / values.sum(1, keepdims=True).clip(1e-300)
    shares = shares[np.lexsort((-shares.max(1), shares.argmax(1)))]
    starts = np.arange(0, len(shares), ceil(len(shares) / MOST_POINTS))
    shares = np.add.reduceat(shares, starts) / np.diff(starts, append=len(shares))[:, None]
    if (rank := table.shape[1]) <= len(PALETTE):
        ax.stackplot(starts, shares.T, labels=list(map(str, table.columns)), lw=0)
        ax.set(xlim=(0, starts[-1]), ylim=(0, 1), ylabel=f"share of the row's {quantity}")
    else:
        _heat_map(ax, starts, np.arange(rank), shares.T, "share")
        ax.set_ylabel("component")
    ax.set_xlabel("rows, sorted")
    return f"{len(table):,} rows, grouped by their largest component"


def _draw_along_axis(ax: Axes, table: pd.DataFrame, quantity: str) -> str:
    values, step = _pooled(table.to_numpy())
    positions, rank = pd.Index(lay_out(ax, table.index)[::step]), values.shape[1]
    if rank <= len(PALETTE):
        for component, column in enumerate(values.T):
            ax.plot(
                positions,
                column,
                label=plain(table.columns[component], 24),
                lw=1.4 if len(values) < 150 else 0.8,
            )
        ax.set(ylabel=quantity, ylim=(0, None))
    else:
        _heat_map(ax, positions, np.arange(rank), values.T, quantity)
        ax.set_ylabel("component")
        _name_ticks(ax.yaxis, table.columns)
    return f"the largest in every {step:,} rows" * (step > 1)


def _draw_categories(ax: Axes, table: pd.DataFrame, quantity: str) -> str:
    size, rank = table.shape
    if size > MOST_LABELS:
        table = table.iloc[_strongest(table.to_numpy())]
    values, rows = table.to_numpy(), np.arange(len(table))
    if rank <= len(PALETTE) and values.size <= MOST_BARS:
        for component, column in enumerate(values.T):
            offset = 0.8 * ((component + 0.5) / rank - 0.5)
            ax.barh(rows + offset, column, 0.8 / rank, label=plain(table.columns[component], 24))
        ax.set(xlabel=quantity, ylim=(len(rows) - 0.5, -0.5))
    else:
        _heat_map(ax, np.arange(rank), rows, values, quantity)
        ax.set_xlabel("component")
        ax.xaxis.set_major_locator(_whole_ticks())
        _name_ticks(ax.xaxis, table.columns)
    labels = [plain(label, 22) for label in table.index]
    ax.set_yticks(rows, labels, fontsize=8 if len(rows) < 16 else 6.5)
    return f"the strongest {len(rows)} of {size:,}" * (size > len(rows))


def _name_ticks(axis: Any, components: Any) -> None:
    """Mark each component with its name, if they have names and are few enough to read."""
    if not isinstance(components, pd.RangeIndex | None) and len(components) <= MOST_LABELS:
        names, upright = [plain(name, 16) for name in components], axis.axis_name == "x"
        axis.set_ticks(range(len(names)), names, rotation=90 * upright, fontsize=8)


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
        ax.set(title="weights", xlabel="component", ylabel="norm of the component")
    else:
        values, step = _pooled(unfold(core, 0).T)
        _heat_map(ax, np.arange(len(values)) * step, np.arange(len(core)), values.T, "value")
        ax.set(title="core, unfolded", ylabel=f"component of {plain(first, 24)}")
        ax.set_xlabel("components of the other modes")
    ax.xaxis.set_major_locator(_whole_ticks())


def _draw_convergence(ax: Axes, fit: Decomposition) -> None:
    history, loss = fit.history, fit.settings["loss"]
    known = history.relative_error[history.phase == SOLVE].notna().all()
    column = "relative_error" if loss == "ls" and known else "loss"
    phases = history.phase.str.partition(":")[0]
    others = iter(PALETTE[1:])
    colours = {p: PALETTE[0] if p == SOLVE else next(others, PALETTE[-1]) for p in phases.unique()}
    named = set()
    for _, rows in history.groupby((phases != phases.shift()).cumsum()):  # a phase can come again
        phase = phases[rows.index[0]]
        colour, label = colours[phase], None if phase in named else phase
        named.add(phase)
        first, last = rows.iteration.iloc[[0, -1]]
        if phase != SOLVE:
            ax.axvspan(first - 0.5, last + 0.5, color=colour, alpha=0.1, lw=0)
        ax.plot(rows.iteration, rows[column], ".-", color=colour, label=label, markevery=[-1])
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
