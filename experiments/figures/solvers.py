"""Block coordinate descent against the slides' two naive methods."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure

import ntdlab
from ntdlab.plots import PALETTE, figure

from ..reporting.convergence import CLOCKS, draw_convergence
from ..running.study import Stored, Study
from .claims import Claim, Tables, spread
from .paper import WIDTH, named

TITLE = "Richardson: block coordinate descent"

PATH_COLOURS = {"pgd": PALETTE[2], "als": PALETTE[3], "bcd": PALETTE[0]}
PENALTY = 0.2
MIXING, MIXED = np.array([[1.0, 0.5], [0.2, 0.6]]), np.array([[2.0], [0.9]])
PROBLEMS, START = ("two blocks", "one block"), (0.2, 2.2)


def objective(problem: str, a: Any, b: Any) -> Any:
    """Return the loss of a two-variable problem at ``(a, b)``."""
    if problem == "two blocks":
        return ((1 - a * b) ** 2 + PENALTY * (a**2 + b**2)) / 2
    return sum((y - p * a - q * b) ** 2 for (p, q), (y,) in zip(MIXING, MIXED, strict=True)) / 2


def trace(problem: str, solver: str) -> pd.DataFrame:
    """Return the iterates of ``solver`` on a two-variable problem, posed as an NMF."""
    a, b = START
    posed: dict[str, Any]
    if problem == "two blocks":
        posed = {"x": [[1.0]], "rank": 1, "init": {0: [[a]], 1: [[b]]}, "l2": PENALTY}
    else:
        posed = {"x": MIXED, "rank": 2, "init": {0: MIXING, 1: [[a, b]]}, "frozen": 0}
    rows = [(0, a, b, objective(problem, a, b), np.nan)]

    def record(step: Any) -> None:
        fit = step.fit()
        point = np.concatenate([factor.ravel() for factor in fit.factors])[-2:]
        rows.append((step.iteration, *point, step.current_loss, fit.nash_distance))

    ntdlab.decompose(
        model="nmf", solver=solver, momentum=False, stop="nash", tol=1e-4, callback=record, **posed
    )
    path = pd.DataFrame(rows, columns=["iteration", "a", "b", "loss", "nash_distance"])
    return path.assign(problem=problem, solver=solver)


def run(study: Study) -> dict[str, Any]:
    """Trace the small problems, then race the solvers one at a time from the same starts."""
    settings = study.settings
    paths = pd.concat(trace(problem, solver) for problem in PROBLEMS for solver in PATH_COLOURS)
    budget = f"tol=0 max_iter=1000000 max_seconds={settings.seconds}"
    problem = f"{settings.problem} loss={settings.loss}"
    curves = pd.concat(
        study.fit(
            f"{problem} {words} {budget} seed={seed} {named(f'{solver}, seed {seed}', seed == 0)}"
        ).fit.history.assign(solver=solver, seed=seed)
        for seed in range(settings.seeds)
        for solver, words in settings.solvers.items()
    )
    target = (1 + settings.within) * curves.relative_error.min()
    arrivals = curves.seconds.where(curves.relative_error <= target, np.inf)
    race = curves.assign(arrival=arrivals).groupby(["solver", "seed"], sort=False, as_index=False)
    summary = race.agg(
        iterations=("iteration", "max"),
        relative_error=("relative_error", "last"),
        seconds_to_target=("arrival", "min"),
    ).assign(target=target, budget=settings.seconds, problem=settings.problem)
    return {"paths": paths, "race": summary, "_curves": curves}


def draw(stored: Stored) -> Figure:
    """Draw the paths over the contours of their losses, and the race below them."""
    picture, curves = figure(WIDTH, 6), stored["_curves"]
    above, below = picture.subplots(2, 2)
    titles = (
        f"(a) $(1 - ab)^2 + {PENALTY}\\,(a^2 + b^2)$",
        "(b) $\\Vert y - M\\,(a, b)^\\top\\Vert^2$",
    )
    for ax, problem, title in zip(above, PROBLEMS, titles, strict=True):
        _draw_paths(ax, problem, stored["paths"][stored["paths"].problem == problem])
        ax.set_title(title)
    histories = {
        str(solver): [history for _, history in own.groupby("seed")]
        for solver, own in curves.groupby("solver", sort=False)
    }
    least = curves.relative_error.min()
    for ax, letter, clock in zip(below, "cd", CLOCKS, strict=True):
        draw_convergence(ax, histories, clock)
        ax.set(
            title=f"({letter}) By {CLOCKS[clock]}", yscale="linear", ylim=(0.9 * least, 3 * least)
        )
    picture.legend(*ax.get_legend_handles_labels(), loc="outside lower center", ncols=6)
    return picture


def caption(stored: Stored) -> str:
    return (
        "Paths on two variables, (a) one in each block and (b) both in one block. (c, d) The least "
        f"error so far on {stored.settings.problem}: median and range over the starts."
    )


def _draw_paths(ax: Axes, problem: str, paths: pd.DataFrame) -> None:
    a, b = np.meshgrid(*[np.linspace(0, 2.5, 200)] * 2)
    levels = paths.loss.min() + np.geomspace(0.002, 8, 13)
    ax.contour(a, b, objective(problem, a, b), levels, colors="0.85", linewidths=0.6)
    for solver, path in paths.groupby("solver", sort=False):
        # An alternating sweep moves a, then b: the corners are points that it passes through.
        stairs = problem == "two blocks" and solver != "pgd"
        ax.plot(
            *(path.a, path.b, "o-"),
            color=PATH_COLOURS[solver],
            drawstyle="steps-post" if stairs else "default",
            linewidth=3.2 if solver == "als" else 1.1,
            markersize=5.5 if solver == "als" else 2.5,
            label=f"{solver}, {path.iteration.max()} iteration" + "s" * (len(path) > 2),
        )
    ax.plot(*paths.iloc[paths.loss.argmin()][["a", "b"]], "k*", markersize=7)
    ax.annotate("start", START, (-8, 6), textcoords="offset points", fontsize=8)
    ax.set(xlabel="$a$", ylabel="$b$", aspect="equal")
    ax.legend(loc="lower left", handlelength=1.4)


def claims(tables: Tables) -> list[Claim]:
    """Hold the race and the ends of the paths against the slides."""
    race, paths = tables["race"], tables["paths"]
    by_solver = race.groupby("solver", sort=False)
    error, seconds = by_solver.relative_error.median(), by_solver.seconds_to_target.median()
    first, descents = race.iloc[0], [name for name in error.index if name.startswith("bcd")]

    def scores(*solvers: str) -> str:
        return "\n".join(
            f"{solver}: error {spread(by_solver.get_group(solver).relative_error, 4)}, target "
            + (f"in {seconds[solver]:.2f} s" if np.isfinite(seconds[solver]) else "not reached")
            for solver in solvers
            if solver in error
        )

    def ahead_of(rival: str) -> dict[str, bool]:
        return {
            f"{solver} reaches the target before {rival}, or ends lower if neither does": bool(
                (seconds[solver], error[solver]) < (seconds[rival], error[rival])
            )
            for solver in descents
        }

    choices = (
        f"Data and budget: `{first.problem}`, {first.budget:g} s from each of "
        f"{race.seed.nunique()} starts that the solvers share; auto has its own. The target "
        f"is an error of {first.target:.4f}, just above the least seen. Times depend on the "
        "machine."
    )
    descent = paths[paths.solver == "bcd"].groupby("problem", sort=False)
    ends = descent.last()
    arguments = {
        "pgd": (
            "BCD does better than projected gradient on all blocks at once",
            "The full gradient has no Lipschitz constant. No timings.",
            scores(*descents, "pgd"),
            f"{choices} The step of pgd comes from backtracking.",
        ),
        "als": (
            "ALS wastes time by solving each block fully",
            "A picture of the paths. No timings.",
            scores(*error.index.drop("pgd", errors="ignore")),
            f"{choices} The slides' update has no momentum; Xu and Yin's has.",
        ),
    }
    raced = [rival for rival in arguments if descents and rival in error]
    return [
        *(Claim(*arguments[rival], ahead_of(rival), "argument") for rival in raced),
        Claim(
            "BCD descends to a Nash point",
            "A theorem of Xu and Yin (2013).",
            "\n".join(
                f"{end.Index}: distance {end.nash_distance:.1e} after {end.iteration} iterations"
                for end in ends.itertuples()
            ),
            "The two-variable problem. With one variable in each block a step of 1/L solves the "
            "block, so BCD and ALS coincide; they part only when a block holds both.",
            {
                "the loss never rises": bool((descent.loss.diff().dropna() <= 1e-12).all()),
                "both paths end within 1e-4 of a Nash point": bool(
                    (ends.nash_distance <= 1e-4).all()
                ),
            },
            "theorem",
        ),
    ]
