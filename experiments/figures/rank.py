"""Error and curvature against rank, on data whose rank is known and on data that has none."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

import ntdlab
from ntdlab.plots import PALETTE, figure, style

from ..running.study import Stored, Study
from .claims import Claim, Tables
from .paper import method, named

TITLE = "Richardson: selecting the rank"

CASES = {
    "toy": "Toy tensor, CP",
    "basin": "Synthetic basin, Tucker-1",
    "bass": "Synthetic bass lines, CP",
    "orl": "ORL faces, CP",
}


def slides_curvature(errors: np.ndarray) -> np.ndarray:
    """Return ``F'' / (1 + F'^2)^(3/2)`` by three-point differences; NaN at the ends.

    As in the authors' code, the ranks are scaled to [0, 1] and F to a maximum of 1.
    """
    scaled, step = errors / errors.max(), 1 / (len(errors) - 1)
    slope, bend = (scaled[2:] - scaled[:-2]) / (2 * step), np.diff(scaled, 2) / step**2
    return np.pad(bend / (1 + slope**2) ** 1.5, 1, constant_values=np.nan)


def scan(x: Any, model: str, top: int, **options: Any) -> pd.DataFrame:
    """Return a row for each rank from 1 to ``top``. A Tucker model is Tucker-1 along mode 0."""
    ranks = range(1, top + 1)
    tried = [(rank, None, None) for rank in ranks] if model == "ntd" else list(ranks)
    choice = ntdlab.select_rank(x, model, tried, "curvature", **options)
    errors = choice.table.relative_error.to_numpy()
    return pd.DataFrame(
        {
            "rank": ranks,
            "relative_error": errors,
            "frobenius_error": errors * np.sqrt(np.nansum(np.square(np.asarray(x)))),
            "curvature": choice.table.curvature,
            "slides_curvature": slides_curvature(errors),
            "chosen": [rank == choice.rank for rank in tried],
            "clear": choice.clear,
        }
    )


def picks(curve: pd.DataFrame) -> tuple[int, int]:
    """Return the ranks that `ntdlab.select_rank` and the slides' formula take from a `scan`."""
    by_rank = curve.set_index("rank")
    return int(by_rank.chosen.idxmax()), int(by_rank.slides_curvature.idxmax())


def verdict(curve: pd.DataFrame) -> str:
    """Return the choice of a `scan` in words."""
    return f"rank {picks(curve)[0]}, {'a' if curve.clear.all() else 'no'} clear knee"


def run(study: Study) -> dict[str, Any]:
    """Scan the ranks of each case, and track the fit at the chosen one."""
    settings, curves = study.settings, []
    for name, case in settings.cases.items():
        model = "ntd" if name == "basin" else "ntf"
        command = f"dataset={name} model={model} {method(settings)} max_iter={settings.max_iter}"
        options = study.options(command)
        shared = {key: options[key] for key in ("loss", "solver", "max_iter")}
        curve = scan(study.data(command).x, model, case.top, **shared)
        chosen = picks(curve)[0]
        rank = f"[{chosen},null,null]" if model == "ntd" else chosen
        study.fit(f"{command} model.rank={rank} {named(CASES.get(name, name), pictures=True)}")
        curves.append(curve.assign(data=name, planted=case.planted or np.nan))
    return {"curves": pd.concat(curves)}


def draw_curve(upper: Axes, lower: Axes, curve: pd.DataFrame) -> None:
    """Draw a `scan`: the error, and the angle through which it turns, with the choice marked."""
    chosen = curve[curve.chosen]
    upper.plot(curve["rank"], curve.relative_error, "o-")
    upper.plot(chosen["rank"], chosen.relative_error, "o", color=PALETTE[1], markersize=7)
    upper.set(ylabel="relative error", ylim=(0, None))
    colours = np.where(curve.chosen, PALETTE[1], PALETTE[0])
    lower.bar(curve["rank"], np.degrees(curve.curvature.fillna(0)), 0.6, color=colours)
    lower.axhline(0, color="black", linewidth=0.5)
    lower.set(xlabel="rank", ylabel="curvature (degrees)")
    lower.xaxis.set_major_locator(MaxNLocator(integer=True))


@style()
def draw(stored: Stored) -> Figure:
    """Draw each case's error above its curvature."""
    cases = stored["curves"].groupby("data", sort=False)
    picture = figure(2.5 * len(cases), 4.2)
    columns = picture.subplots(2, len(cases), sharex="col", squeeze=False).T
    for (upper, lower), (name, curve) in zip(columns, cases, strict=True):
        draw_curve(upper, lower, curve)
        upper.set_title(f"{CASES.get(name, name)}\n{verdict(curve)}")
        if pd.notna(planted := curve.planted.iloc[0]):
            upper.axvline(planted, color="0.6", linestyle=":", label="planted rank", zorder=0)
            upper.legend(loc="lower left" if planted > len(curve) / 2 else "upper right")
    return picture


def claims(tables: Tables) -> list[Claim]:
    """Hold the chosen ranks against the planted ones."""
    lines, checks = [], {}
    for name, curve in tables["curves"].groupby("data", sort=False):
        (ours, slides), planted = picks(curve), curve.planted.iloc[0]
        title = CASES.get(name, name)
        truth = f"planted {planted:.0f}" if pd.notna(planted) else "no true rank"
        lines.append(f"{title} ({truth}): {verdict(curve)}; the slides' formula gives {slides}")
        if pd.notna(planted):
            checks[f"{title}: `select_rank` finds the planted rank"] = ours == planted
            checks[f"{title}: the slides' formula finds it"] = slides == planted
    return [
        Claim(
            "The rank lies where the error curve has its greatest curvature",
            "A sketch of a typical curve.",
            "\n".join(lines),
            "The units. The authors' code scales the ranks tried to [0, 1], so its answer depends "
            "on how many there are. `select_rank`, which is drawn, takes the angle through which "
            "the curve turns, at a fixed width per rank.",
            checks,
            "illustration",
        )
    ]
