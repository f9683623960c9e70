"""How often each method of `ntdlab.select_rank` finds a planted rank."""

import warnings
from collections.abc import Iterable, Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from joblib import Parallel, delayed
from matplotlib.figure import Figure

import ntdlab
from ntdlab import plots

from ..running.study import Stored, Study
from .claims import Claim, Tables

TITLE = "Richardson: selecting the rank, under noise"
MODELS = {"CP": "ntf", "Tucker": "ntd"}
METHODS = ("auto", "curvature", "holdout")
RANKS = range(1, 11)
MAX_ITER = 300
"""Tucker fits to noiseless data crawl on long after the choice is made."""
LOW_NOISE, OFTEN = 0.2, 0.8


def plant(kind: str, shape: Sequence[int], noise: float, seed: int) -> tuple[np.ndarray, Any]:
    """Return an order-3 tensor and its rank: 2 to 6 for CP, and 2 to 4 in each mode for Tucker.

    Blocks hold uniform draws to the fourth power. The noise is Gaussian, ``noise`` times the signal
    in norm.
    """
    rng = np.random.default_rng(seed)
    if kind == "CP":
        rank: Any = int(rng.integers(2, 7))
        np.fill_diagonal(core := np.zeros((rank,) * 3), 1)
    else:
        rank = tuple(rng.integers(2, 5, 3).tolist())
        core = rng.random(rank) ** 4
    factors = [rng.random((size, r)) ** 4 for size, r in zip(shape, core.shape, strict=True)]
    signal, error = np.einsum("abc,ia,jb,kc->ijk", core, *factors), rng.normal(size=shape)
    return signal + noise * np.linalg.norm(signal) / np.linalg.norm(error) * error, rank


def choose(x: np.ndarray, kind: str, method: str) -> tuple[Any, bool]:
    """Return a method's rank, and whether it is clear. Curvature scans Tucker a mode at a time."""
    options = {"method": method, "allow_negative": True, "progress": False, "max_iter": MAX_ITER}
    if (kind, method) != ("Tucker", "curvature"):
        choice = ntdlab.select_rank(x, MODELS[kind], None if method == "auto" else RANKS, **options)
        return choice.rank, choice.clear
    scans = (
        [tuple(r if n == mode else None for n in range(3)) for r in RANKS] for mode in range(3)
    )
    choices = [ntdlab.select_rank(x, "ntd", ranks, **options) for ranks in scans]
    return tuple(c.rank[mode] for mode, c in enumerate(choices)), all(c.clear for c in choices)


def trial(shape: Sequence[int], kind: str, noise: float, seed: int, method: str) -> tuple[Any, ...]:
    """Return a row of `measure`."""
    x, rank = plant(kind, shape, noise, seed)
    with warnings.catch_warnings(action="ignore", category=ntdlab.ConvergenceWarning):  # MAX_ITER
        chosen, clear = choose(x, kind, method)
    over = bool(np.any(np.greater(chosen, rank)))
    return kind, method, noise, seed, str(rank), str(chosen), chosen == rank, over, clear


def measure(shape: Sequence[int], noises: Iterable[float], seeds: int) -> pd.DataFrame:
    """Return a row per planted tensor and method, with the true and the chosen rank."""
    cases = product(MODELS, noises, range(seeds), METHODS)
    rows = Parallel(-1)(delayed(trial)(shape, *case) for case in cases)
    columns = ["model", "method", "noise", "seed", "planted", "chosen", "found", "over", "clear"]
    return pd.DataFrame(rows, columns=columns)


def run(study: Study) -> dict[str, pd.DataFrame]:
    settings = study.settings
    trials = measure(list(settings.shape), list(settings.noise), settings.seeds)
    groups = trials.groupby(["model", "method", "noise"], as_index=False)
    return {"trials": trials, "shares": groups[["found", "over", "clear"]].mean()}


@plots.style()
def draw(stored: Stored) -> Figure:
    page, settings = plots.figure(7, 3.2), stored.settings
    by_model = stored["shares"].groupby("model")
    for ax, (model, shares) in zip(page.subplots(1, 2, sharey=True), by_model, strict=True):
        for marker, (method, own) in zip("Dos", shares.groupby("method"), strict=True):
            ax.plot(own.noise.map("{:g}".format), 100 * own.found, f"{marker}-", label=method)
        ax.set(title=model, xlabel="norm of the noise / norm of the signal", ylim=(-3, 103))
        ax.legend(loc="lower left")
    page.axes[0].set_ylabel("planted rank found exactly, in every mode (%)")
    shape = " x ".join(map(str, settings.shape))
    page.suptitle(f"Finding a planted rank: {settings.seeds} tensors of {shape} at each point")
    return page


def claims(tables: Tables) -> list[Claim]:
    return [_claim(method, trials) for method, trials in tables["trials"].groupby("method")]


def _claim(method: str, trials: pd.DataFrame) -> Claim:
    lines, checks = [], {}
    for model, own in trials.groupby("model"):
        shares = own.groupby("noise").found.mean()
        lines.append(f"{model}: " + ", ".join(f"{s:.0%} at noise {n:g}" for n, s in shares.items()))
        check = f"{model}: found in {OFTEN:.0%} of the trials at each noise up to {LOW_NOISE}"
        checks[check] = bool((shares[shares.index <= LOW_NOISE] >= OFTEN).all())
    for clear, own in trials.groupby("clear"):
        called = "clear" if clear else "doubtful"
        lines.append(f"Right in {own.found.sum()} of the {len(own)} choices that it calls {called}")
    slides = "The slides propose the rule, and apply it to one data set."
    return Claim(
        f"`{method}` finds a planted rank",
        slides if method == "curvature" else "None: this method is ours.",
        "\n".join(lines),
        "Planted ranks are 2 to 6 (CP) and 2 to 4 per mode (Tucker), sought among 1 to 10, or by "
        f"`auto` as far as it likes, with at most {MAX_ITER} iterations a fit. Noise is Gaussian, "
        "relative to the signal in norm. A Tucker rank counts if all modes are right.",
        checks,
        "addition",
    )
