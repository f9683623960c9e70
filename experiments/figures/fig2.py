"""Kim & Choi, figure 2: basis images and sparseness of nsNTD as the smoothing grows."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.transforms import Bbox

from ntdlab import plots
from ntdlab.fit import Fit
from ntdlab.metrics import sparseness

from ..running.study import Stored, Study
from .claims import Claim, Tables, spread
from .paper import ALGORITHM, WIDTH, fit_grid

TITLE = "Kim & Choi, figure 2: sparseness control"
BLOCKS = {"S": "$S$", "A1": "$A^{(1)}$", "A2": "$A^{(2)}$", "A3": "$A^{(3)}$"}
PUBLISHED = pd.DataFrame(
    [[0.50, 0.56, 0.53, 0.44], [0.67, 0.59, 0.56, 0.56], [0.82, 0.59, 0.57, 0.58]],
    index=[0, 0.5, 0.8],
    columns=list(BLOCKS),
)
MEASURES = {"whole": "ours, whole", "per_column": "ours, per column"}
CLOSE = 0.1


def run(study: Study) -> dict[str, Any]:
    def command(theta: float, seed: int) -> str:
        limit = study.settings.iterations
        return (
            f"dataset=orl model=nsntd model.theta={theta} {ALGORITHM} max_iter={limit} seed={seed}"
        )

    fits = [(point, run.fit) for point, run in fit_grid(study, command, theta=PUBLISHED.index)]
    return {
        "sparseness": pd.DataFrame(point | row for point, fit in fits for row in measure(fit)),
        "basis": np.array([plots.basis_images(fit) for point, fit in fits if not point["seed"]]),
    }


def measure(fit: Fit) -> list[dict[str, Any]]:
    """Return Hoyer's sparseness of each block, whole and as the mean over its columns.

    A column of the core is its slice for one basis image.
    """
    images = plots.basis_images(fit)
    matrices = dict(zip(BLOCKS, [fit.core.reshape(-1, len(images)), *fit.factors], strict=True))
    matrices["images"] = images.reshape(len(images), -1).T
    return [
        {"block": name, "whole": sparseness(matrix), "per_column": sparseness(matrix, 0).mean()}
        | {"relative_error": fit.relative_error, "iterations": fit.n_iter}
        for name, matrix in matrices.items()
    ]


@plots.style()
def draw(stored: Stored) -> Figure:
    figure, shown = plots.figure(WIDTH, 4.7), stored.settings.shown
    top, bottom = figure.subfigures(2, height_ratios=[1, 1.15], squeeze=False).flat
    plots.image_grid(
        np.concatenate(stored["basis"][:, :shown]),
        shown,
        row_labels=[f"θ = {theta:g}" for theta in PUBLISHED.index],
        title=f"(a) The {shown} largest basis images, each scaled to its peak",
        ax=top.add_subplot(),
    )
    _draw_table(bottom.add_subplot(), stored["sparseness"])
    return figure


def _draw_table(ax: Axes, table: pd.DataFrame) -> None:
    cells = [["", "", *BLOCKS.values()]]
    for theta, rows in table.groupby("theta"):
        cells.append([f"θ = {theta:g}", "paper", *map("{:.2f}".format, PUBLISHED.loc[theta])])
        for column, label in MEASURES.items():
            found = (spread(rows[rows.block == block][column], 2) for block in BLOCKS)
            cells.append(["", label, *(text.replace(" to ", "\N{EN DASH}") for text in found)])
    drawn = ax.table(cells, colWidths=[1, 2, 2, 2, 2, 2], cellLoc="left", bbox=Bbox.unit())
    drawn.auto_set_font_size(False)
    for (row, _), cell in drawn.get_celld().items():
        cell.visible_edges = "B" * (row % 3 == 0)
        cell.set(linewidth=0.6, fontsize=8)
    ax.set_title(f"(b) Sparseness: median and range over seeds (n = {table.seed.nunique()})")
    ax.set_axis_off()


def claims(tables: Tables) -> list[Claim]:
    table = tables["sparseness"]
    whole, per_column = (table.pivot_table(c, "theta", "block", "median") for c in MEASURES)
    images = table[table.block == "images"].groupby("theta")
    published, ours = _listed(PUBLISHED), _listed(whole)
    return [
        Claim(
            "Smoothing makes the core and every factor sparser",
            source=f"Sparseness of S, A1, A2, A3:\n{published}",
            ours=f"Medians for whole arrays:\n{ours}\nAs means per column:\n{_listed(per_column)}",
            choices=f"The iterations: {table.iterations.max():,} after the paper's start. Whole "
            "arrays or columns, and in what scale: we judge whole arrays as the updates leave "
            "them, before smoothing.",
            checks={
                f"{block} rises with θ and never falls": _rises(whole[block]) for block in BLOCKS
            },
        ),
        Claim(
            "The sparseness takes the published values",
            source=published,
            ours=ours,
            choices="As above. The crop of the faces is unstated too: we use the Olivetti crop.",
            checks={
                f"{block} is within {CLOSE} at every θ (off by up to {gap:.2f})": gap <= CLOSE
                for block, gap in (whole[list(BLOCKS)] - PUBLISHED).abs().max().items()
            },
        ),
        Claim(
            "The basis images become sparser as θ grows",
            source="Sample images, and no number.",
            ours="\n".join(
                f"θ = {theta:g}: mean sparseness {spread(rows.per_column, 2)}, "
                f"at a relative error of {spread(rows.relative_error)}"
                for theta, rows in images
            ),
            choices="Whether the images include the smoothing: ours do not. All are measured.",
            checks={"their sparseness rises with θ and never falls": _rises(per_column.images)},
        ),
    ]


def _rises(values: pd.Series) -> bool:
    """Whether the values end higher and never fall, to the paper's two digits: its A1 has a tie."""
    steps = np.diff(values.round(2))
    return bool(steps.min() >= 0 and steps.max() > 0)


def _listed(table: pd.DataFrame) -> str:
    return "\n".join(
        f"θ = {theta:g}: " + ", ".join(f"{row[block]:.2f}" for block in BLOCKS)
        for theta, row in table.iterrows()
    )
