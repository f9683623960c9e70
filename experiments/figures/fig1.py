"""Kim & Choi, figure 1: error traces from a random start and from that of Tables 4 and 5."""

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ntdlab import plots

from ..running.study import Stored, Study
from .claims import Claim, Tables, spread
from .paper import WIDTH, acronym, method, named

TITLE = "Kim & Choi, figure 1: initialisation"
STARTS = {"random": "random start", "kim_choi": "the paper's start"}
HORIZONS = (0.25, 0.5, 1)
"""The shares of the random start's iterations after which its error is taken as the target."""
DRAMATIC = 2


def run(study: Study) -> dict[str, pd.DataFrame]:
    settings = study.settings

    def command(model: str, start: str, seed: int) -> str:
        return (
            f"dataset=orl model={model} initializer={start} {method(settings)} tol=0 "
            f"max_iter={settings.limits[start]} seed={seed} "
            + named(f"{acronym(model)}, {STARTS[start]}, seed {seed}", pictures=seed == 0)
        )

    runs = study.grid(command, model=settings.models, start=STARTS, seed=range(settings.seeds))
    traces = pd.concat((run.fit.history.assign(**point) for point, run in runs), ignore_index=True)
    return {"_traces": traces, "arrivals": arrivals(traces)}


def arrivals(traces: pd.DataFrame) -> pd.DataFrame:
    """Return when the paper's start reaches the error that the random one has at each horizon."""
    rows = []
    for (model, seed), pair in traces.groupby(["model", "seed"], sort=False):
        random, paper = (pair[pair.start == start] for start in STARTS)
        for share in HORIZONS:
            so_far = random.iloc[: max(1, round(share * len(random)))]
            target = so_far.relative_error.min()
            first, arrival = (
                min(trace.iteration[trace.relative_error <= target], default=np.inf)
                for trace in (so_far, paper)
            )
            rows.append(
                {"model": model, "seed": seed, "horizon": len(so_far), "target": target}
                | {"random_iterations": first, "paper_iterations": arrival}
                | {"init_iterations": paper.phase.str.startswith("init").sum()}
            )
    return pd.DataFrame(rows)


def draw(stored: Stored) -> Figure:
    models, figure = stored["_traces"].groupby("model", sort=False), plots.figure(WIDTH, 2.9)
    axes = figure.subplots(1, len(models), sharey=True, squeeze=False)[0]
    for number, (ax, (model, traces)) in enumerate(zip(axes, models, strict=True)):
        for start, colour in zip(STARTS, plots.PALETTE[1::-1], strict=True):
            _draw_trace(ax, traces[traces.start == start], STARTS[start], colour)
        ax.set(title=f"({chr(97 + number)}) {acronym(model)}", xlim=(0, None))
        ax.set_xlabel("iterations, initialisation included")
    axes[0].set_ylabel("relative error")
    ax.legend(loc="upper right")
    return figure


def _draw_trace(ax: Axes, trace: pd.DataFrame, label: str, colour: str) -> None:
    errors = trace.groupby("iteration").relative_error
    at = errors.median().index
    ax.plot(at, errors.median(), color=colour, label=label)
    ax.fill_between(at, errors.min(), errors.max(), color=colour, alpha=0.25, lw=0)
    if len(preparing := trace.iteration[trace.phase.str.startswith("init")]):
        ax.axvspan(0, preparing.max(), color="0.92", zorder=0, label="its initialisation")


def caption(stored: Stored) -> str:
    return (
        f"Error on the ORL faces: median and range over seeds (n = {stored.settings.seeds}). A "
        "Tucker model's start first fits an NMF for each mode, during which it has no error."
    )


def claims(tables: Tables) -> list[Claim]:
    return [_claim(model, rows) for model, rows in tables["arrivals"].groupby("model", sort=False)]


def _claim(model: str, rows: pd.DataFrame) -> Claim:
    rows = rows.assign(gain=rows.random_iterations / rows.paper_iterations)
    horizons = rows.groupby("horizon")

    def needed(own: pd.DataFrame) -> str:
        late = np.isinf(own.paper_iterations)
        arrived = own[~late]
        counts = (
            f"needs {spread(arrived.paper_iterations, 0)}, {spread(arrived.gain, 1)} times fewer"
        )
        missed = f"is not there within its limit for {late.sum()} of {len(own)} seeds"
        return ", and ".join([counts] * int(not late.all()) + [missed] * int(late.any()))

    return Claim(
        f"The paper's start speeds up the convergence of {acronym(model)} dramatically",
        source="Error traces against iterations, and no number.",
        ours="\n".join(
            f"After {horizon:,} iterations the random start has an error of {spread(own.target)}; "
            f"the paper's start {needed(own)}."
            for horizon, own in horizons
        ),
        choices="How long the random start runs: the gain depends on it, so each length is a "
        "check. The unit is the paper's, iterations, and we count all "
        f"{spread(rows.init_iterations, 0)} of the start's own. The random start is uniform, "
        "scaled to the data's mean.",
        checks={
            f"at least {DRAMATIC} times fewer iterations than {horizon:,} from the random start": (
                own.gain.median() >= DRAMATIC
            )
            for horizon, own in horizons
        },
    )
