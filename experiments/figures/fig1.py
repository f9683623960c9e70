"""Kim & Choi, figure 1: error traces from a random start and from that of Tables 4 and 5."""

from itertools import product

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

import ntdlab
from ntdlab import plots
from ntdlab.result.record import SOLVE

from ..running.study import Stored, Study
from .claims import Claim, Tables, spread
from .paper import UPDATES, WIDTH

TITLE = "Kim & Choi, figure 1: initialisation"
MODELS = ("nmf", "ntd")
STARTS = {"random": "random start", "kim_choi": "the paper's start"}
CLOCKS = {"iteration": "iterations", "seconds": "seconds"}
DRAMATIC = 2


def run(study: Study) -> dict[str, pd.DataFrame]:
    """Fit one at a time, after a warm-up, since the seconds are part of the result."""
    settings, histories = study.settings, []
    for model in MODELS:
        ntdlab.decompose(np.eye(4), model, 2, solver="mu", init="kim_choi", max_iter=1)
    for seed, model, start in product(range(settings.seeds), MODELS, STARTS):
        fit = study.fit(
            f"dataset=orl model={model} initializer={start} {UPDATES} "
            f"max_iter={settings.iterations} seed={seed}"
        ).fit
        histories.append(fit.history.assign(model=model, start=start, seed=seed))
    traces = pd.concat(histories, ignore_index=True)
    return {"_traces": traces, "arrivals": arrivals(traces)}


def arrivals(traces: pd.DataFrame) -> pd.DataFrame:
    """Return when each start first reaches the error at which that seed's random start ends."""
    rows = []
    for (model, seed), pair in traces.groupby(["model", "seed"]):
        target = pair[pair.start == "random"].relative_error.iloc[-1]
        for start, trace in pair.groupby("start"):
            there = trace[trace.relative_error <= target]
            rows.append(
                {"model": model, "start": start, "seed": seed, "target": target}
                | {clock: min(there[clock], default=np.inf) for clock in CLOCKS}
                | {"init_iterations": (trace.phase != SOLVE).sum()}
                | {"final_error": trace.relative_error.iloc[-1]}
            )
    return pd.DataFrame(rows)


@plots.style()
def draw(stored: Stored) -> Figure:
    traces, figure = stored["_traces"], plots.figure(WIDTH, 5)
    axes = figure.subplots(2, 2, sharey=True)
    panels = zip(axes.flat, "abcd", product(MODELS, CLOCKS), strict=True)
    for ax, letter, (model, clock) in panels:
        for start, colour in zip(STARTS, plots.PALETTE[1::-1], strict=True):
            own = traces[(traces.model == model) & (traces.start == start)]
            _draw_trace(ax, own, clock, STARTS[start], colour)
        ax.set(title=f"({letter}) {model.upper()}", xlim=(0, None))
        ax.set_xlabel(f"{CLOCKS[clock]}, initialisation included")
    for ax in axes[:, 0]:
        ax.set_ylabel("relative error")
    figure.legend(*ax.get_legend_handles_labels(), loc="outside upper center", ncols=3)
    figure.supxlabel(
        f"Median and range over seeds (n = {stored.settings.seeds}). "
        "NTD's start first fits three NMFs, during which there is no NTD to score.",
        fontsize=8,
    )
    return figure


def _draw_trace(ax: Axes, trace: pd.DataFrame, clock: str, label: str, colour: str) -> None:
    steps = trace.groupby(trace.iteration.to_numpy())
    at, errors = steps[clock].median(), steps.relative_error
    ax.plot(at, errors.median(), color=colour, label=label)
    ax.fill_between(at, errors.min(), errors.max(), color=colour, alpha=0.25, lw=0)
    if (preparing := steps.phase.first() != SOLVE).any():
        ax.axvspan(0, at[preparing].max(), color="0.92", zorder=0, label="its initialisation")


def claims(tables: Tables) -> list[Claim]:
    found = []
    for model, rows in tables["arrivals"].groupby("model"):
        random, paper = (rows[rows.start == start].set_index("seed") for start in STARTS)
        gains = {word: random[clock] / paper[clock] for clock, word in CLOCKS.items()}
        found.append(
            Claim(
                f"The paper's start speeds up the convergence of {model.upper()} dramatically",
                source="Error traces against iterations, and no number.",
                ours=f"The random start ends at a relative error of {spread(random.final_error)} "
                f"after {spread(random.iteration, 0)} iterations and {spread(random.seconds, 2)} "
                f"s. The paper's start is there after {spread(paper.iteration, 0)} iterations "
                f"and {spread(paper.seconds, 2)} s, and ends at {spread(paper.final_error)}.",
                choices="How long the start runs, and what is counted: we count all of its "
                f"{spread(paper.init_iterations, 0)} iterations"
                + ", its three NMFs included" * (model == "ntd")
                + ". The random start is uniform, scaled to the data's mean.",
                checks={
                    f"at least {DRAMATIC} times fewer {word}: {spread(gain, 1)}": (
                        gain.median() >= DRAMATIC
                    )
                    for word, gain in gains.items()
                },
            )
        )
    return found
