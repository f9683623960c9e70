"""The pictures of a sweep or a search, drawn from its table."""

import math
from collections.abc import Iterable, Sequence

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from ntdlab.plots import PALETTE, figure, plain, style

from ..config.words import label
from ..reporting.convergence import CLOCKS, draw_convergence
from ..tracking.runs import Run

WIDTH = 7.0
MOST_CURVES = 12


def against_setting(
    table: pd.DataFrame, key: str, others: Sequence[str], metrics: Sequence[str]
) -> Figure:
    """Draw a panel per metric against ``key``: the mean over seeds, and their range as a bar."""
    numbers = pd.to_numeric(table[key], errors="coerce")
    codes, names = pd.factorize(table[key])
    numeric = numbers.notna().all()
    table = table.assign(position=numbers if numeric else codes)
    lines = list(table.groupby(list(others), sort=False)) if others else [((), table)]
    columns = min(3, len(metrics))
    rows = math.ceil(len(metrics) / columns)
    with style():
        page = figure(WIDTH, 1.9 * rows + 0.7)
        for panel, metric in enumerate(metrics, 1):
            ax = page.add_subplot(rows, columns, panel, title=metric, xlabel=plain(key))
            for number, (values, part) in enumerate(lines):
                spread = part.groupby("position")[metric].agg(["mean", "min", "max"])
                marker = "os^Dv"[number // len(PALETTE) % 5]
                ax.errorbar(
                    spread.index + (0 if numeric else 0.4 * ((number + 0.5) / len(lines) - 0.5)),
                    spread["mean"],
                    spread[["min", "max"]].sub(spread["mean"], axis=0).abs().T,
                    fmt=marker + "-" * bool(numeric),
                    capsize=2,
                    label=plain(_label(others, values)),
                )
            if not numeric:
                ax.set_xticks(range(len(names)), [plain(name or "none", 16) for name in names])
                ax.tick_params(axis="x", labelrotation=30 * (len(names) > 2))
            elif (numbers % 1 == 0).all():
                ax.locator_params(axis="x", integer=True)
            if metric == "core_consistency" and table[metric].min() < -100:
                ax.set_ylim(-100, 110)
            if metric == "holdout_error" and table[metric].min() < 1 < table[metric].max():
                ax.set_ylim(0.9 * table[metric].min(), 1)  # a model of zeros scores 1
        if len(lines) > 1:
            page.legend(*ax.get_legend_handles_labels(), loc="outside lower center", ncols=3)
        page.suptitle("Means over seeds; bars span the lowest to the highest")
    return page


@style()
def convergence(table: pd.DataFrame, axes: Sequence[str], runs: Sequence[Run]) -> Figure:
    """Draw error against time and against iterations: a row for each dataset, a curve per method.

    Past `MOST_CURVES` methods, those with the least mean error are drawn.
    """
    datasets = [key for key in axes if key.startswith("dataset")]
    methods = [key for key in axes if key not in datasets]
    rows = list(table.groupby(datasets, sort=False)) if datasets else [((), table)]
    page = figure(WIDTH, 2.7 * len(rows) + 0.6)
    panels = page.subplots(len(rows), 2, sharey="row", squeeze=False)
    for pair, (values, part) in zip(panels, rows, strict=True):
        groups = part.groupby(methods, sort=False)
        kept = np.sort(np.argsort(groups.relative_error.mean().to_numpy())[:MOST_CURVES])
        histories = {
            _label(methods, method): [
                pd.read_csv(runs[n].folder / "history.csv") for n in own.index
            ]
            for method, own in (list(groups)[n] for n in kept)
        }
        for ax, clock in zip(pair, CLOCKS, strict=True):
            draw_convergence(ax, histories, clock)
        pair[0].set_title(plain(_label(datasets, values)))
        pair[1].set_ylabel("")
        pair[1].legend(loc="center left", bbox_to_anchor=(1, 0.5))
    page.suptitle("The least error so far: median and range over seeds")
    return page


@style()
def trials(table: pd.DataFrame, axes: Sequence[str], metric: str, maximize: bool) -> Figure:
    """Draw a search: each trial's mean score in order, and against each setting."""
    means = table.groupby(list(axes), sort=False, as_index=False)[metric].mean()
    rows, scores = math.ceil((len(axes) + 1) / 3), means[metric]
    page = figure(WIDTH, 2.3 * rows + 0.3)
    first, *rest = (
        page.add_subplot(rows, min(3, len(axes) + 1), n + 1) for n in range(len(axes) + 1)
    )
    first.plot(means.index + 1, scores, "o")
    first.step(means.index + 1, scores.cummax() if maximize else scores.cummin(), where="post")
    first.set(xlabel="trial", ylabel=metric)
    first.locator_params(axis="x", integer=True)
    for ax, key in zip(rest, axes, strict=True):
        numbers = pd.to_numeric(means[key], errors="coerce")
        numeric = numbers.notna().any()
        ax.plot(numbers if numeric else [plain(text, 16) for text in means[key]], scores, "o")
        ax.set(xlabel=plain(key), ylim=first.get_ylim())
        if numeric and numbers.max() > 100 * numbers.min() > 0:
            ax.set_xscale("log")
    page.suptitle("Each trial's mean over seeds; the line is the best so far")
    return page


def _label(keys: Sequence[str], values: Iterable[str]) -> str:
    return label([f"{key}={value}" for key, value in zip(keys, values, strict=True) if value])
