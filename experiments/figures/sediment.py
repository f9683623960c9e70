"""Sediment sources: from grains to densities, a rank, proportions, sources and grain labels."""

from math import ceil
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure, SubFigure
from matplotlib.lines import Line2D

from ntdlab import datasets
from ntdlab.plots import PALETTE, figure, plain

from ..running.study import Stored, Study
from .claims import Claim, Tables
from .constraints import DISTRIBUTIONS
from .paper import WIDTH, method, named
from .rank import draw_curve, picks, scan, verdict

TITLE = "Richardson: sediment sources, synthetic basin"


def run(study: Study) -> dict[str, Any]:
    """Analyse the workbook at ``path``, or the synthetic basin."""
    settings = study.settings
    if settings.path is None:
        basin = datasets.synthetic_basin()
        return analyse(study, "synthetic basin", basin.grains, basin.densities, basin)
    features = settings.features and list(settings.features)
    grains = datasets.read_workbook(settings.path, features, settings.header)
    densities = datasets.density_tensor(grains, settings.points, settings.keep)
    return analyse(study, Path(settings.path).name, grains, densities)


def analyse(
    study: Study, origin: str, grains: xr.DataArray, densities: xr.DataArray, truth: Any = None
) -> dict[str, Any]:
    """Choose the rank, fit, and tabulate. Sources count from 1, in the order of a known `Basin`."""
    settings = study.settings
    if len(densities) < 3:
        raise ValueError(f"choosing sources needs at least three sinks, not {len(densities)}")
    top = min(settings.top, len(densities))
    solving = f"{DISTRIBUTIONS} {method(settings)} max_iter={settings.max_iter}"
    options = study.options(solving)
    shared = {key: options[key] for key in ("constraints", "loss", "solver", "max_iter")}
    curve = scan(densities, "ntd", top, **shared)
    rank = picks(curve)[0] if settings.rank is None else settings.rank
    fit = study.fit(
        f"{study.dataset('densities', densities)} model=ntd model.rank=[{rank},null,null] "
        f"{solving} restarts={settings.restarts} {named('sources', pictures=True)}"
    ).fit
    order = np.argsort(-fit.factors[0].sum(axis=0))
    if truth:
        match = datasets.match_proportions(fit.factors[0], truth.proportions)
        order = match.order[match.order >= 0]
    proportions, sources = fit.factors[0][:, order], fit.core[order]
    labels = datasets.label_grains(grains, densities, sources)

    residuals = np.linalg.norm(densities - fit.reconstruct(), axis=2)
    summary = {
        "origin": origin,
        "rank": rank,
        "relative_error": fit.relative_error,
        "mean_fibre_error": np.nanmean(residuals / np.linalg.norm(densities, axis=2)),
    }
    names = [f"source {n + 1}" for n in range(rank)]
    found = {
        "ranks": curve,
        "proportions": pd.DataFrame(proportions, densities.sink.to_index(), names).reset_index(),
        "sources": _density_table(sources, densities),
        "labels": _label_table(labels, grains),
    }
    if truth:
        as_true = np.flatnonzero(match.order >= 0)[labels]
        summary["true_rank"] = truth.proportions.shape[1]
        summary["proportion_error"] = match.error
        summary["labels_correct"] = (as_true == truth.labels).mean()
        if rank == summary["true_rank"]:
            found["true_proportions"] = truth.proportions
            if truth.sources is not None:
                found["_true_sources"] = _density_table(truth.sources.values, densities)
    return {"summary": pd.DataFrame([summary]), **found}


def _density_table(sources: np.ndarray, like: xr.DataArray) -> pd.DataFrame:
    """Return a row per feature and grid point, with each source's density per unit of value."""
    grids = like.value.values
    per_unit = sources / (grids[:, 1:2] - grids[:, :1])
    table = {"feature": np.repeat(like.feature.values, grids.shape[1]), "value": grids.ravel()}
    return pd.DataFrame(table | {f"source {n + 1}": own.ravel() for n, own in enumerate(per_unit)})


def _label_table(labels: np.ndarray, grains: xr.DataArray) -> pd.DataFrame:
    index = pd.MultiIndex.from_product([grains.sink.to_index(), grains.grain.to_index()])
    table = pd.DataFrame({"source": labels.ravel() + 1}, index)
    return table[table.source > 0].reset_index()


def draw(stored: Stored) -> Figure:
    """Draw the choice of rank, the proportions and the labels, above the sources' densities."""
    (summary,), sources = stored["summary"].itertuples(), stored.get("sources")
    sources = stored["_sources"] if sources is None else sources
    colours = [PALETTE[n % len(PALETTE)] for n in range(summary.rank)]
    rows = ceil((sources.feature.nunique() + 1) / 4)
    picture = figure(WIDTH, 3.6 + 1.3 * rows)
    picture.suptitle(f"Sediment sources: {plain(summary.origin)}")
    above, below = picture.subfigures(2, height_ratios=[3.6, 1.3 * rows], squeeze=False).flat
    layout = [["error", "shares", "labels"], ["curvature", "shares", "labels"]]
    axes = above.subplot_mosaic(layout, width_ratios=[1, 1.2, 1.4])
    axes["error"].sharex(axes["curvature"])
    draw_curve(axes["error"], axes["curvature"], stored["ranks"])
    axes["error"].set_title(f"(a) Curvature\n{verdict(stored['ranks'])}")

    proportions = stored["proportions"].set_index("sink")
    _draw_proportions(axes["shares"], proportions, stored.get("true_proportions"), colours)
    labels = stored["labels"].assign(position=lambda table: table.groupby("sink").cumcount())
    cells = labels.pivot(index="sink", columns="position", values="source")
    shading = {"cmap": ListedColormap(colours), "vmin": 0.5, "vmax": summary.rank + 0.5}
    axes["labels"].imshow(cells.reindex(proportions.index), aspect="auto", **shading)
    axes["labels"].set(xlabel="grain", yticks=[], ylim=axes["shares"].get_ylim())
    titles = ["(b) Mixing proportions", "(c) Source of each grain"]
    if hasattr(summary, "proportion_error"):
        titles[0] += f"\nmean error {summary.proportion_error:.3f}"
        titles[1] += f"\n{summary.labels_correct:.0%} correct"
    axes["shares"].set_title(titles[0])
    axes["labels"].set_title(titles[1])
    _draw_sources(below, rows, sources, stored.get("_true_sources"), colours)
    return picture


def _draw_proportions(ax: Axes, shares: pd.DataFrame, true: Any, colours: list[str]) -> None:
    sinks, starts = np.arange(len(shares)), shares.cumsum(axis=1) - shares
    for source, colour in zip(shares, colours, strict=True):
        ax.barh(sinks, shares[source], 0.85, starts[source], color=colour)
    ax.set(xlabel="share of the sink", xlim=(0, 1), ylim=(len(sinks) - 0.5, -0.5))
    if true is not None:
        ax.plot(true.cumsum(axis=1)[:, :-1], sinks, "|", color="black", markersize=7, mew=1.3)
    every = ceil(len(sinks) / 25)
    ax.set_yticks(sinks[::every], [plain(name, 18) for name in shares.index[::every]], fontsize=7)


def _draw_sources(
    panel: SubFigure, rows: int, sources: pd.DataFrame, true: Any, colours: list[str]
) -> None:
    features = sources.groupby("feature", sort=False)
    axes, names = panel.subplots(rows, 4).ravel(), sources.columns[2:]
    for ax, (feature, own) in zip(axes, features, strict=False):
        for name, colour in zip(names, colours, strict=True):
            ax.plot(own.value, own[name], color=colour)
            if true is not None:
                ax.plot(own.value, true[name][own.index], ":", color=colour, linewidth=1.1)
        ax.set(xlabel=plain(feature, 30), yticks=[], ylim=(0, None))
    for ax in axes[len(features) :]:
        ax.set_axis_off()
    axes[0].set_title("(d) Densities of the sources")
    keys = [Line2D([], [], color=c, label=name) for name, c in zip(names, colours, strict=True)]
    if true is not None:
        keys.append(Line2D([], [], color="0.3", linestyle=":", label="sampled there"))
    axes[len(features)].legend(handles=keys, loc="center", ncols=ceil(len(keys) / 5))


def caption(stored: Stored) -> str:
    known = " Ticks in (b) mark the true boundaries." * ("true_proportions" in stored)
    return f"Each row of (b) and (c) is a sink, and each colour a source.{known}"


def claims(tables: Tables) -> list[Claim]:
    """Score the synthetic basin; a user's workbook has no truth to be held against."""
    (summary,) = tables["summary"].itertuples()
    if not hasattr(summary, "true_rank"):
        return []
    return [
        Claim(
            "Tucker-1 splits the sinks' densities into mixtures of latent sources",
            "A picture at rank 3, of other data: see `sundell`.",
            f"{verdict(tables['ranks'])}; proportions off by {summary.proportion_error:.3f} on "
            f"average; {summary.labels_correct:.1%} of the grains traced to their source",
            "The basin is synthetic, of the size of the authors'. The factor's rows and the core's "
            "fibres lie on the simplex. A grain goes to the source under which it is likeliest.",
            {
                "curvature finds the number of sources": summary.true_rank
                == picks(tables["ranks"])[0],
                "the proportions are within 0.055 on average, as asked of the real data": (
                    summary.proportion_error <= 0.055
                ),
                "nine grains in ten get the right source": summary.labels_correct >= 0.9,
            },
            "illustration",
        )
    ]
