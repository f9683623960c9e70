"""Error against time or iterations, for several methods, with the spread over seeds."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

if TYPE_CHECKING:
    from matplotlib.axes import Axes

CLOCKS = {"seconds": "seconds", "iteration": "iterations"}
_POINTS = 300
_DASHES = ("-", "--", ":", "-.")


def draw_convergence(
    ax: "Axes", histories: Mapping[str, Sequence[pd.DataFrame]], clock: str = "seconds"
) -> None:
    """Draw each method's least relative error so far: the median over seeds, and their range.

    Args:
        ax: Where to draw.
        histories: By the method's label, the ``fit.history`` of each of its seeds.
        clock: ``"seconds"`` or ``"iteration"``. A fit that has stopped keeps its last error.
    """
    from ntdlab.plots import PALETTE, plain

    for number, (label, seeds) in enumerate(histories.items()):
        curves = [history.dropna(subset="relative_error") for history in seeds]
        first = max(curve[clock].iloc[0] for curve in curves)
        at = np.geomspace(first, max(curve[clock].iloc[-1] for curve in curves), _POINTS)
        errors = [
            curve.relative_error.cummin().to_numpy()[
                np.maximum(np.searchsorted(curve[clock], at, "right") - 1, 0)
            ]
            for curve in curves
        ]
        low, middle, high = np.quantile(errors, [0, 0.5, 1], axis=0)
        cycle, place = divmod(number, len(PALETTE))
        ax.fill_between(at, low, high, color=PALETTE[place], alpha=0.2, linewidth=0)
        ax.plot(at, middle, _DASHES[cycle % 4], color=PALETTE[place], label=plain(label))
    ax.set(xscale="log", xlabel=CLOCKS[clock], ylabel="relative error")
    ax.xaxis.set_major_formatter("{x:g}")
    if ax.dataLim.x1 > 4 * ax.dataLim.x0:  # Labels on the minor ticks would run into each other.
        ax.xaxis.set_minor_formatter("")
    if ax.dataLim.y1 > 20 * ax.dataLim.y0 > 0:
        ax.set_yscale("log")
