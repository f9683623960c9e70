"""A fit for each kind of data that the slides list, in the set where that data lies."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from ntdlab.fit import Fit
from ntdlab.plots import PALETTE, figure, image_grid

from ..running.study import Stored, Study
from .claims import Claim, Tables
from .paper import WIDTH, method, named

TITLE = "Richardson: constraints for each kind of data"

ROUNDING = 1e-12
# Convex combinations stay in any convex set that holds the core's slices.
MIXTURES = "constraints.2={kind:simplex,axis:1} constraints.core=box"
DISTRIBUTIONS = "constraints.0={kind:simplex,axis:1} constraints.core={kind:simplex,axis:2}"
KINDS = {
    "nonnegative": ("synthetic bass lines", "CP, factors ≥ 0"),
    "probabilities": ("faces", "Tucker-1, simplex and box"),
    "distributions": ("synthetic basin", "Tucker-1, two simplices"),
    "binary": ("thresholded digits", "Tucker-1, simplex and box"),
}


def violation(kind: str, model: np.ndarray) -> float:
    """Return how far ``model`` leaves the convex hull of that kind of data."""
    if kind == "distributions":
        return float(max(0, -model.min(), np.abs(model.sum(axis=2) - 1).max()))
    return float(max(0, -model.min(), 0 if kind == "nonnegative" else model.max() - 1))


def block_violation(kind: str, fit: Fit) -> float:
    """Return how far the blocks leave the sets that this kind of data calls for."""
    gaps = [-block.min() for block in fit.blocks().values()]
    if kind != "nonnegative":
        mixing = fit.factors[0 if kind == "distributions" else 2]
        gaps += [np.abs(mixing.sum(axis=1) - 1).max(), violation(kind, fit.core)]
    return float(max(0, *gaps))


def _without_signs(data: np.ndarray, rank: int) -> dict[str, float]:
    """Return the scores of a truncated SVD of the first unfolding, which keeps to no sign."""
    matrix = data.reshape(len(data), -1)
    left = np.linalg.svd(matrix, full_matrices=False)[0][:, :rank]
    model = left @ (left.T @ matrix)
    error = np.linalg.norm(matrix - model) / np.linalg.norm(matrix)
    return {"error": error, "blocks": max(0, -left.min()), "model": violation("nonnegative", model)}


def run(study: Study) -> dict[str, Any]:
    """Fit each kind of data under its constraints, and as a control without them."""
    from sklearn.datasets import load_digits

    settings = study.settings
    digits = study.dataset("digits", (np.moveaxis(load_digits().images, 0, 2) >= 8).astype(float))
    whole = "model=ntd model.rank=[null,null,{}]".format
    problems = {
        "nonnegative": ("dataset=bass model=ntf", ""),
        "probabilities": (f"dataset=orl {whole(settings.faces_rank)}", MIXTURES),
        "distributions": ("dataset=basin model=ntd", DISTRIBUTIONS),
        "binary": (f"{digits} {whole(settings.digits_rank)}", MIXTURES),
    }
    rows, found = [], dict[str, Any]()
    for kind, (problem, constraints) in problems.items():
        command = f"{problem} {method(settings)} max_iter={settings.max_iter}"
        fit = study.fit(f"{command} {constraints} {named(kind, pictures=True)}").fit
        data, model = np.asarray(study.data(command).x), fit.reconstruct()
        if constraints:
            free = study.fit(f"{command} {named(f'{kind}, unconstrained')}").fit
            control = {"error": free.relative_error, "blocks": block_violation(kind, free)}
            control["model"] = violation(kind, free.reconstruct())
        else:
            control = _without_signs(data, len(fit.core))
        rows.append(
            {
                "kind": kind,
                "relative_error": fit.relative_error,
                "block_violation": block_violation(kind, fit),
                "model_violation": violation(kind, model),
                "unconstrained_error": control["error"],
                "unconstrained_block_violation": control["blocks"],
                "unconstrained_violation": control["model"],
                "bits_matched": (model.round() == data).mean() if kind == "binary" else np.nan,
            }
        )
        found[kind] = np.stack([_excerpt(kind, array) for array in (data, model)])
    return {"fits": pd.DataFrame(rows), **found}


def _excerpt(kind: str, array: np.ndarray) -> np.ndarray:
    """Return the part that is drawn: the first song, people, sink or digits."""
    if kind == "distributions":
        return array[0, :3]
    if kind == "nonnegative":
        return array[:125, :, 0]
    return np.moveaxis(array[:, :, :40:10] if kind == "probabilities" else array[:, :, :9], 2, 0)


def draw(stored: Stored) -> Figure:
    """Draw a part of each dataset above the same part of its model."""
    picture = figure(WIDTH, 4.3)
    columns = picture.subplots(2, 4).T
    for axes, fit in zip(columns, stored["fits"].itertuples(), strict=True):
        pair = stored[fit.kind]
        for ax, shown in zip(axes, pair, strict=True):
            if fit.kind == "nonnegative":
                ax.imshow(shown, origin="lower", aspect="auto", vmin=0, vmax=pair.max())
                ax.set(xlabel="time frame", ylabel="frequency bin")
            elif fit.kind == "distributions":
                for n, fibre in enumerate(shown):
                    ax.plot(fibre, color=PALETTE[n], label=f"feature {n + 1}")
                ax.set(xlabel="grid point", ylabel="probability", ylim=(0, 1.6 * pair.max()))
                ax.legend(loc="upper right", fontsize=6, handlelength=1)
            else:
                cmap = "gray_r" if fit.kind == "binary" else "gray"
                image_grid(shown, round(len(shown) ** 0.5), limits=(0, 1), cmap=cmap, ax=ax)
            ax.set_box_aspect(1)
        axes[0].set_title(fit.kind.capitalize())
        axes[1].set_title(f"error {fit.relative_error:.3f}")
    return picture


def caption(stored: Stored) -> str:
    kinds = (f"{kind.capitalize()}: {data}; {model}." for kind, (data, model) in KINDS.items())
    return f"A part of each data set, above the same part of its model. {' '.join(kinds)}"


def claims(tables: Tables) -> list[Claim]:
    """Check that every block, and every cell of every model, lies in its set."""
    fits = list(tables["fits"].itertuples())
    return [
        Claim(
            "A decomposition can keep to nonnegative, probability, distribution or binary data",
            "The four kinds are listed, with no fit.",
            "\n".join(
                f"{fit.kind}: error {fit.relative_error:.4f}, violation {fit.model_violation:.1g}"
                + f" (unconstrained {fit.unconstrained_error:.4f} and "
                f"{fit.unconstrained_violation:.2g})"
                + f"; rounding gives {fit.bits_matched:.1%} of the bits"
                * (fit.kind == "binary")
                for fit in fits
            ),
            "The data and the models. Each sample is a convex combination of slices in [0, 1], or "
            "of distributions, so every cell of the model lies in the set. For binary data the "
            "model is the probability of a one, not itself binary. The violation is the furthest "
            "that a cell lies out of bounds, or a fibre's sum from 1. Unconstrained means "
            "nonnegative alone, or for the first kind a truncated SVD.",
            {
                f"{fit.kind}: the blocks and the model hold to {ROUNDING:g}": bool(
                    max(fit.block_violation, fit.model_violation) <= ROUNDING
                )
                for fit in fits
            },
            "illustration",
        )
    ]
