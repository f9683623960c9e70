"""Kim & Choi, figure 2: basis images and sparseness of nsNTD as the smoothing grows.

The paper does not say how long its fits ran, how they started from one another, or how their
columns were scaled. Each changes the table, so it is measured under every reading.
"""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure, SubFigure

from ntdlab import plots
from ntdlab.fit import Fit
from ntdlab.metrics import sparseness

from ..running.outputs import unit_scaled
from ..running.study import Stored, Study
from ..tracking.runs import Run, shown
from .claims import Claim, Tables, spread
from .paper import FACE, WIDTH, algorithm, method, named

TITLE = "Kim & Choi, figure 2: sparseness control"
SHOWN = ("readings",)
BLOCKS = {"S": "$S$", "A1": "$A^{(1)}$", "A2": "$A^{(2)}$", "A3": "$A^{(3)}$"}
PUBLISHED = pd.DataFrame(
    [[0.50, 0.56, 0.53, 0.44], [0.67, 0.59, 0.56, 0.56], [0.82, 0.59, 0.57, 0.58]],
    index=[0, 0.5, 0.8],
    columns=list(BLOCKS),
)
PROTOCOLS = {"long": "long fits", "short": "short fits", "chained": "short fits, chained"}
SCALINGS = {"unit": "unit columns", "as_left": "as the updates leave them", "mean": "column mean"}
JUDGED, SEARCHED = ("long", "unit"), ("chained", "as_left")
CLOSE = 0.1


def run(study: Study) -> dict[str, Any]:
    settings, seeds = study.settings, range(study.settings.seeds)
    limits = {"long": settings.iterations, "short": settings.short_iterations}

    def command(protocol: str, theta: float, seed: int) -> str:
        main = protocol == "long" and seed == 0
        return (
            f"{_problem(settings, theta, seed)} {algorithm(settings)} max_iter={limits[protocol]} "
            + named(f"θ = {theta:g}, {PROTOCOLS[protocol]}, seed {seed}", pictures=main)
        )

    runs = study.grid(command, protocol=limits, theta=settings.thetas, seed=seeds)
    fits = [(point, run.fit) for point, run in runs + _chained(study)]
    table = pd.DataFrame(point | row for point, fit in fits for row in measure(fit))
    main = [fit for point, fit in fits if point["protocol"] == "long" and not point["seed"]]
    images = np.array([plots.basis_images(fit, FACE) for fit in main])
    return {"sparseness": table, "readings": readings(table), "basis": images}


def _problem(settings: Any, theta: float, seed: int) -> str:
    return f"dataset=orl model={settings.model} model.theta={theta} seed={seed}"


def _chained(study: Study) -> list[tuple[dict, Run]]:
    """Scale the start to unit columns, then carry one fit on from each theta to the next."""
    settings, found = study.settings, []
    latest = study.fits(
        f"{_problem(settings, settings.thetas[0], seed)} {algorithm(settings)} max_iter=0 "
        f"scaling.norm=l2 scaling.carrier=core {named(f'start of the chain, seed {seed}')}"
        for seed in range(settings.seeds)
    )
    for theta in settings.thetas:
        latest = study.fits(
            f"{_problem(settings, theta, seed)} {method(settings)} tol=0 initializer=saved "
            f"initializer.path={shown(run.folder)} max_iter={settings.short_iterations} "
            + named(f"θ = {theta:g}, {PROTOCOLS['chained']}, seed {seed}")
            for seed, run in enumerate(latest)
        )
        point = {"protocol": "chained", "theta": theta}
        found += [(point | {"seed": seed}, run) for seed, run in enumerate(latest)]
    return found


def measure(fit: Fit) -> list[dict[str, Any]]:
    """Return Hoyer's sparseness of each block under each scaling, and of the basis images.

    A column of the core is its slice for one basis image.
    """
    images = plots.basis_images(fit, FACE)
    left: dict[Any, np.ndarray] = dict(enumerate(fit.factors))
    left["core"] = fit.core
    pairs = {
        "S" if key == "core" else f"A{int(key) + 1}": (unit, left[key])
        for key, unit in unit_scaled(fit).items()
    }
    columns = images.reshape(len(images), -1).T
    pairs["images"] = columns, columns
    return [
        {"block": name, "unit": sparseness(unit), "as_left": sparseness(as_left)}
        | {"mean": sparseness(unit.reshape(-1, unit.shape[-1]), 0).mean()}
        | {"relative_error": fit.relative_error, "iterations": fit.n_iter}
        for name, (unit, as_left) in pairs.items()
    ]


def medians(table: pd.DataFrame, protocol: str, scaling: str) -> pd.DataFrame:
    """Return the paper's table under one reading: a row per theta, and a column per block."""
    found = table[table.protocol == protocol].pivot_table(scaling, "theta", "block", "median")
    return found[[block for block in BLOCKS if block in found]]


def readings(table: pd.DataFrame) -> pd.DataFrame:
    """Return, for each reading, how far the table is from the paper's and which blocks rise."""
    rows = [{"fits": "the paper", "scaling": ""} | _by_block(PUBLISHED)]
    for protocol, fits in PROTOCOLS.items():
        for scaling, words in SCALINGS.items():
            found = medians(table, protocol, scaling)
            rows.append(
                {"fits": fits, "scaling": words}
                | _by_block(found)
                | {"largest gap": round((found - PUBLISHED).abs().max(axis=None), 3)}
                | {"rising": " ".join(block for block in found if _rises(found[block]))}
            )
    return pd.DataFrame(rows)


def _by_block(found: pd.DataFrame) -> dict[str, str]:
    return {block: " ".join(map("{:.2f}".format, found[block])) for block in found}


def draw(stored: Stored) -> Figure:
    figure, count = plots.figure(WIDTH, 4.5), stored.settings.shown
    top, bottom = figure.subfigures(2, height_ratios=[1, 1], squeeze=False).flat
    plots.image_grid(
        np.concatenate(stored["basis"][:, :count]),
        min(count, stored["basis"].shape[1]),
        row_labels=[f"θ = {theta:g}" for theta in stored.settings.thetas],
        title="(a) Basis images",
        ax=top.add_subplot(),
    )
    _draw_sparseness(bottom, stored["sparseness"])
    return figure


def _draw_sparseness(panel: SubFigure, table: pd.DataFrame) -> None:
    blocks = medians(table, *JUDGED).columns
    axes = panel.subplots(1, len(blocks), sharey=True)
    lines = (JUDGED, (JUDGED[0], SEARCHED[1]), SEARCHED)
    for ax, block in zip(axes, blocks, strict=True):
        ax.plot(PUBLISHED[block], "k+--", markersize=7, linewidth=0.9, label="the paper")
        for (protocol, scaling), marker in zip(lines, "os^", strict=True):
            own = table[(table.protocol == protocol) & (table.block == block)]
            values, label = (
                own.groupby("theta")[scaling],
                f"{PROTOCOLS[protocol]}, {SCALINGS[scaling]}",
            )
            (line,) = ax.plot(values.median(), marker=marker, label=label)
            band = values.min().index, values.min(), values.max()
            ax.fill_between(*band, color=line.get_color(), alpha=0.2, linewidth=0)
        ax.set(title="(b) " * (ax is axes[0]) + BLOCKS[block], xlabel="θ", xticks=band[0])
    axes[0].set_ylabel("sparseness")
    panel.legend(*ax.get_legend_handles_labels(), loc="outside lower center", ncols=2)


def caption(stored: Stored) -> str:
    settings = stored.settings
    return (
        f"(a) The {settings.shown} largest basis images of the long fits, each scaled to its peak. "
        f"(b) Hoyer's sparseness of each block under three readings: median and range over seeds "
        f"(n = {settings.seeds}). Long fits take {settings.iterations:,} iterations and short ones "
        f"{settings.short_iterations:,}. The chained reading was found by search."
    )


def claims(tables: Tables) -> list[Claim]:
    table = tables["sparseness"]
    judged, searched = medians(table, *JUDGED), medians(table, *SEARCHED)
    long, short = (table[table.protocol == protocol] for protocol in ("long", "chained"))
    images, published = long[long.block == "images"].groupby("theta"), _listed(PUBLISHED)
    found = [
        Claim(
            "Smoothing makes the core and every factor sparser",
            source=f"Sparseness of S, A1, A2, A3:\n{published}",
            ours=_listed(judged),
            choices=f"The iterations: {long.iterations.max():,}, from a separate start for each θ. "
            "The scale of the columns, which the model leaves free: we judge whole arrays, before "
            "smoothing, with unit columns in the factors and their norms in the core. The table "
            "above has the other readings, with a value for each θ.",
            checks={f"{b} rises with θ and never falls": _rises(judged[b]) for b in judged},
        ),
        Claim(
            "The basis images become sparser as θ grows",
            source="Sample images, and no number.",
            ours="\n".join(
                f"θ = {theta:g}: mean sparseness {spread(rows['mean'], 2)}, "
                f"at a relative error of {spread(rows.relative_error)}"
                for theta, rows in images
            ),
            choices="Whether the images include the smoothing: ours do not. All are measured.",
            checks={
                "their sparseness rises with θ and never falls": _rises(images["mean"].median())
            },
        ),
    ]
    if judged.index.intersection(PUBLISHED.index).empty:
        return found
    return [
        *found,
        Claim(
            "The sparseness takes the published values",
            source=published,
            ours=_listed(judged),
            choices="As above. The crop of the faces is unstated too: we use the Olivetti crop.",
            checks=_closeness(judged),
        ),
        Claim(
            "There is a reading under which the published table comes out",
            source=published,
            ours=_listed(searched),
            choices=f"Scale the start to unit columns, run {short.iterations.max()} iterations at "
            "the first θ, carry that fit on at each further θ, and measure the arrays as the "
            "updates leave them. **This reading was found by search**, and the paper does not say "
            "that it chained its fits. It shows only that the table can be attained.",
            checks=_closeness(searched)
            | {"every block rises with θ": all(_rises(searched[block]) for block in searched)},
            kind="addition",
        ),
    ]


def _closeness(found: pd.DataFrame) -> dict[str, bool]:
    gaps = (found - PUBLISHED).abs().max()[found.columns]
    return {
        f"{block} is within {CLOSE} at every θ (off by up to {gap:.3f})": gap <= CLOSE
        for block, gap in gaps.items()
    }


def _rises(values: pd.Series) -> bool:
    """Whether the values end higher and never fall, to the paper's two digits: its A1 has a tie."""
    steps = np.diff(values.round(2))
    return bool((steps >= 0).all() and (steps > 0).any())


def _listed(table: pd.DataFrame) -> str:
    return "\n".join(
        f"θ = {theta:g}: " + ", ".join(f"{value:.2f}" for value in row)
        for theta, row in table.iterrows()
    )
