"""A Tucker model has many fits of equal loss, and the sparsest has the true factors."""

from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from ntdlab.metrics import match_components
from ntdlab.plots import PALETTE, figure

from ..accuracy.sparse_factors import SIZES, plant, worst_cosine
from ..running.study import Stored, Study
from .claims import Claim, Tables, spread
from .paper import WIDTH, method, named

TITLE = "Richardson: uniqueness and scaling"

WAYS = {"as found": "null", "sparsest": "auto"}
RECOVERED, SAME_LOSS = 0.99, 0.01


def run(study: Study) -> dict[str, Any]:
    """Fit planted tensors with and without the rotation."""
    settings, rank = study.settings, ",".join(map(str, SIZES["ntd"][1]))
    rows, found = [], dict[str, Any]()
    for noise, seed in product(settings.noises, range(settings.seeds)):
        x, truth = plant("Tucker", noise, seed)
        problem = f"{study.dataset(f'noise_{noise}_{seed}', x)} model=ntd model.rank=[{rank}]"
        first = "truth" not in found
        found.setdefault("truth", truth[0])
        for way, rotation in WAYS.items():
            name = named(f"{way}, noise {noise}, seed {seed}", pictures=first)
            fit = study.fit(f"{problem} {method(settings)} rotation={rotation} {name}").fit
            cosine = worst_cosine(truth, fit.normalized().factors)
            rows.append(
                {"noise": noise, "seed": seed, "way": way, "cosine": cosine, "loss": fit.loss}
            )
            if first:
                found[rotation] = fit.factors[0][:, match_components(truth[0], fit.factors[0])[1]]
    return {"fits": pd.DataFrame(rows), **found}


def draw(stored: Stored) -> Figure:
    """Draw one true column with its two estimates, and the least cosine against the noise."""
    picture = figure(WIDTH, 2.9)
    left, right = picture.subplots(1, 2, width_ratios=(3, 2))
    truth, *estimates = (stored[key] for key in ("truth", *WAYS.values()))
    truth, *estimates = (factor / np.linalg.norm(factor, axis=0) for factor in (truth, *estimates))
    worst = int((truth * estimates[0]).sum(axis=0).argmin())
    order = np.argsort(truth[:, worst], kind="stable")
    left.bar(range(len(truth)), truth[order, worst], color="0.85", label="truth")
    for way, estimate, colour in zip(WAYS, estimates, PALETTE[1::-1], strict=True):
        left.plot(estimate[order, worst], ".", color=colour, label=way)
        cosines = stored["fits"].query("way == @way").groupby("noise")["cosine"]
        right.plot(cosines.median(), "o-", color=colour, label=way)
        right.fill_between(
            cosines.min().index, cosines.min(), cosines.max(), color=colour, alpha=0.2, lw=0
        )
    left.set(
        xlabel="row, in order of the true value", ylabel="loading", title="One column of a factor"
    )
    right.set(xlabel="noise", ylabel="least cosine", xscale="log", title="All the columns")
    left.legend()
    return picture


def caption(stored: Stored) -> str:
    return (
        "Planted Tucker tensors whose factors have 40% to 50% zeros, fitted without and with the "
        "rotation. Left: the column of the first factor that the fit as found misses most. Right: "
        f"the least cosine with the truth: median and range of {stored.settings.seeds} seeds."
    )


def claims(tables: Tables) -> list[Claim]:
    """Check, at the least noise, that fixing the scale is not enough and that the zeros are."""
    fits = tables["fits"][lambda table: table["noise"] == table["noise"].min()]
    plain, sparsest = (fits[fits["way"] == way].set_index("seed") for way in WAYS)
    rise = sparsest["loss"] / plain["loss"] - 1
    return [
        Claim(
            "A decomposition is not unique, even once its scale is fixed",
            "The scaling freedom is shown and normalised away, with no fit.",
            f"With unit columns, the least cosine with the truth is {spread(plain['cosine'])}, at "
            f"a loss within {rise.abs().max():.1%} of a fit's with {spread(sparsest['cosine'])}.",
            "The planted tensors, 40 x 30 x 50 at rank (4, 3, 5).",
            {
                "most fits as found miss a true column": bool(plain["cosine"].median() < RECOVERED),
                "other factors give the same loss, to 1%": bool(
                    (rise.abs() <= SAME_LOSS).all()
                    and (sparsest["cosine"] - plain["cosine"]).median() > 1 - RECOVERED
                ),
            },
            "illustration",
        ),
        Claim(
            "The sparsest fit of equal loss has the true factors",
            "Not in the slides.",
            f"The least cosine is {spread(sparsest['cosine'])}.",
            "The default solver's rotation.",
            {"every cosine is at least 0.99": bool(sparsest["cosine"].min() >= RECOVERED)},
            "addition",
        ),
    ]
