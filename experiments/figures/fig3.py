"""Kim & Choi, figure 3: a sparse toy signal, and what NTF and nsNTF recover of it."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ntdlab import plots
from ntdlab.metrics import congruence, match_components, sparseness

from ..running.study import Stored, Study
from .claims import Claim, Tables, spread
from .paper import WIDTH, acronym, algorithm, named

TITLE = "Kim & Choi, figure 3: the toy signal"
CONGRUENT = 0.99
CLOSE = 0.05


def run(study: Study) -> dict[str, Any]:
    settings = study.settings

    def command(model: str, seed: int) -> str:
        return (
            f"dataset=toy dataset.noise={settings.noise} dataset.seed={seed} model={model} "
            + f"model.theta={settings.theta} " * model.startswith("ns")
            + f"{algorithm(settings)} max_iter={settings.iterations} seed={seed} "
            + named(f"{acronym(model)}, seed {seed}")
        )

    truth = study.data("dataset=toy").factors
    models = settings.baseline, settings.model
    runs = study.grid(command, model=models, seed=range(settings.seeds))
    rows, matched = [], []
    for point, run in runs:
        factors = run.fit.factors
        rows.append(
            point
            | {"congruence": congruence(truth, factors), "iterations": run.metrics["iterations"]}
            | {"sparseness": sparseness(np.hstack(factors), 0).mean()}
            | {"true_sparseness": sparseness(np.hstack(truth), 0).mean()}
        )
        matched.append(factors[0][:, match_components(truth, factors)[1]])
    scores = pd.DataFrame(rows)
    # The picture is of the seed with the model's median result, neither a lucky nor an unlucky one.
    ranked = scores[scores.model == settings.model].sort_values("congruence").seed
    scores["shown"] = scores.seed == ranked.iloc[(len(ranked) - 1) // 2]
    for index in scores.index[scores.shown]:
        study.illustrate(runs[index][1])
    return {"scores": scores, "factors": np.array([truth[0], *np.array(matched)[scores.shown]])}


def draw(stored: Stored) -> Figure:
    figure, scores = plots.figure(WIDTH, 4.7), stored["scores"]
    top, bottom = figure.subfigures(2, height_ratios=[1.5, 1], squeeze=False).flat
    baseline, model = map(acronym, scores.model.unique())
    titles = "(a) Original signal", f"(b) {baseline}", f"(c) {model}"
    axes = top.subplots(3, 3, sharex=True, sharey=True)
    colours = "0.35", *plots.PALETTE[1::-1]
    for stack, factor, title, colour in zip(
        axes.T, stored["factors"], titles, colours, strict=True
    ):
        rows = np.arange(1, len(factor) + 1)
        for ax, column in zip(stack, factor.T, strict=True):
            ax.bar(rows, column / column.max(), color=colour)
        stack[0].set_title(title)
        stack[-1].set(xticks=rows, yticks=[0, 1], xlabel="row of $A^{(1)}$, scaled to its peak")
    for number, ax in enumerate(axes[:, 0], 1):
        ax.set_ylabel(f"column {number}", fontsize=8)
    left, right = bottom.subplots(1, 2)
    _draw_scores(left, scores, "congruence", 1)
    _draw_scores(right, scores, "sparseness", scores.true_sparseness.iloc[0])
    left.set(title="(d) Recovery")
    left.set_xlabel("congruence with the signal")
    right.set(title="(e) Sparseness", xlabel="mean over the factors' columns")
    right.legend(loc="upper center")
    return figure


def _draw_scores(ax: Axes, scores: pd.DataFrame, column: str, truth: float) -> None:
    models = scores.model.unique()
    for row, model in enumerate(models):
        values = scores[scores.model == model][column]
        heights = row + np.linspace(-0.25, 0.25, len(values))
        ax.plot(values, heights, "o", color=plots.PALETTE[1 - row], alpha=0.7, mew=0)
    ax.axvline(truth, color="0.35", ls="--", lw=0.9, label="the signal")
    ax.set_yticks(range(len(models)), map(acronym, models))
    ax.set_ylim(1.6, -0.6)


def caption(stored: Stored) -> str:
    scores, settings = stored["scores"], stored.settings
    return (
        f"A toy signal under noise of deviation {settings.noise:g}, with θ = {settings.theta:g} "
        f"for smoothing. (b) and (c) show seed {scores.seed[scores.shown].iloc[0]}, that of the "
        f"median congruence in (c). (d) and (e) have a dot for each of {settings.seeds} seeds."
    )


def claims(tables: Tables) -> list[Claim]:
    scores = tables["scores"]
    plain, smooth = (scores[scores.model == model] for model in scores.model.unique())
    baseline, model = map(acronym, scores.model.unique())
    truth = scores.true_sparseness.iloc[0]

    def recovered(rows: pd.DataFrame) -> pd.Series:
        return (rows.congruence >= CONGRUENT) & ((rows.sparseness - truth).abs() <= CLOSE)

    def summary(rows: pd.DataFrame) -> str:
        return (
            f"congruence {spread(rows.congruence)}, sparseness {spread(rows.sparseness, 2)}; "
            f"recovered for {recovered(rows).sum()} of {len(rows)} seeds"
        )

    return [
        Claim(
            f"Only {model} recovers the sparse signal",
            source="A picture of one run, and no number.",
            ours=f"{baseline}: {summary(plain)}.\n{model}: {summary(smooth)}.",
            choices=f"The signal: three disjoint blocks of ones, of sparseness {truth:.2f}. The "
            "noise, printed as N(0, 0.32): the standard deviation in the caption. The iterations: "
            f"{scores.iterations.max():,.0f}. Recovery: a congruence (the product of the cosines "
            f"in the three modes) of at least {CONGRUENT}, with a sparseness within {CLOSE} "
            "of the signal's.",
            checks={
                f"{model} recovers it for most seeds": recovered(smooth).mean() > 0.5,
                f"{baseline} fails to for most seeds": recovered(plain).mean() < 0.5,
            },
        )
    ]
