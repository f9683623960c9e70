"""Kim & Choi, section 3.2: how much of a block's least-squares solution is negative.

The paper's start clips that solution at zero, which is sound only where the negative part is small.
"""

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from ntdlab import plots
from ntdlab.algebra.products import mode_products
from ntdlab.fit import Fit

from ..running.study import Stored, Study
from .claims import Claim, Tables, spread
from .paper import WIDTH, acronym, algorithm, named

TITLE = "Kim & Choi, section 3.2: negative energy"
SMALL = 0.05
"""A tenth of the share that is negative in a solution with no preferred sign."""


def run(study: Study) -> dict[str, pd.DataFrame]:
    settings = study.settings

    def command(model: str, iterations: int, seed: int) -> str:
        return (
            f"dataset=orl model={model} {algorithm(settings)} max_iter={iterations} seed={seed} "
            + named(f"{acronym(model)}, {iterations} iterations, seed {seed}")
        )

    models, seeds = (settings.baseline, settings.model), range(settings.seeds)
    runs = study.grid(command, model=models, iterations=settings.iterations, seed=seeds)
    data = {model: study.data(f"dataset=orl model={model}").x for model in models}
    rows = [
        point | {"block": block, "negative_share": negative_share(solution)}
        for point, run in runs
        for block, solution in solutions(run.fit, data[point["model"]]).items()
    ]
    return {"shares": pd.DataFrame(rows)}


def solutions(fit: Fit, x: np.ndarray) -> dict[str, np.ndarray]:
    """Return each block's unconstrained least-squares solution, with the other blocks as fitted.

    These are ``X_(n) pinv(S_A(n))`` for a factor and ``X x_1 pinv(A1) ... x_N pinv(AN)`` for a
    core, with unit columns, since the scale of a component is free.
    """
    fit, order = fit.normalized(), x.ndim
    core = fit.core
    if core.ndim == 1:
        np.fill_diagonal(core := np.zeros((len(core),) * order), fit.core)
    found = {}
    for mode in range(order):
        rest = mode_products(core, [None if n == mode else f for n, f in enumerate(fit.factors)])
        design, data = (np.moveaxis(a, mode, -1).reshape(-1, a.shape[mode]) for a in (rest, x))
        found["AS"[mode] if order == 2 else f"A{mode + 1}"] = (np.linalg.pinv(design) @ data).T
    if fit.core.ndim > 1:
        found["S"] = mode_products(x, [np.linalg.pinv(factor) for factor in fit.factors])
    return found


def negative_share(solution: np.ndarray) -> float:
    """Return ``||min(solution, 0)||^2 / ||solution||^2``."""
    return float(np.sum(np.minimum(solution, 0) ** 2) / np.sum(solution**2))


def draw(stored: Stored) -> Figure:
    models, figure = stored["shares"].groupby("model", sort=False), plots.figure(WIDTH, 2.7)
    axes = figure.subplots(1, len(models), sharey=True, squeeze=False)[0]
    for ax, letter, (model, rows) in zip(axes, "ab", models, strict=False):
        for marker, (block, own) in zip("os^Dv", rows.groupby("block"), strict=False):
            shares = own.groupby("iterations").negative_share
            at = list(map(str, shares.min().index))
            (line,) = ax.plot(at, 100 * shares.median(), marker=marker, label=block)
            band = at, 100 * shares.min(), 100 * shares.max()
            ax.fill_between(*band, color=line.get_color(), alpha=0.2, linewidth=0)
        ax.axhline(100 * SMALL, color="0.5", linestyle=":", linewidth=0.9)
        ax.set(title=f"({letter}) {acronym(model)}", xlabel="iterations after the start")
        ax.legend()
    axes[0].set(ylabel="negative share of the energy (%)", ylim=(0, None))
    return figure


def caption(stored: Stored) -> str:
    return (
        "The share of the energy of each block's least-squares solution that is negative, on the "
        f"ORL faces: median and range over seeds (n = {stored.settings.seeds}). Below the dotted "
        "line it counts as small."
    )


def claims(tables: Tables) -> list[Claim]:
    table = tables["shares"]
    first = table[table.iterations == table.iterations.min()]
    found = []
    for model, rows in first.groupby("model", sort=False):
        shares = rows.groupby("block").negative_share
        small = shares.median() < SMALL
        has_core = "S" in small and len(small) > 2
        checks = {
            f"{block}: it is small": small[block] for block in (["S"] if has_core else small.index)
        }
        if has_core:
            checks["it is smaller for S than for any factor"] = shares.median().idxmin() == "S"
        found.append(
            Claim(
                f"In {acronym(model)} the negative energy is small for "
                + ("the core alone" if has_core else "every block"),
                source='"The numerical experiments show" it; no number.',
                ours="\n".join(f"{block}: {spread(100 * own, 1)}%" for block, own in shares),
                choices=f"Where it is measured: {table.iterations.min()} iterations after the "
                f"start. What is small: under {SMALL:.0%} of the squared norm of the solution, "
                "with unit columns in the factors.",
                checks=checks,
            )
        )
    return found
