"""How often `ntdlab.select_rank` finds the rank, whether it knows when it has, and at what cost."""

import time
import warnings
from collections.abc import Iterator
from functools import partial
from math import nan
from pathlib import Path
from typing import Any

import joblib
import numpy as np
import pandas as pd
from sklearn.decomposition import PCA

import ntdlab
from ntdlab.algebra.products import unfold

from .planted_ranks import HELD_OUT, TUNED_ON, Family, Planted, noise_alone, recovery
from .suite import Result, Settings

TARGETS = {
    "CP": {0: 95, 0.05: 95, 0.2: 95, 0.5: 95, 1: nan},
    "Tucker": {0: 90, 0.05: 90, 0.2: 70, 0.5: nan},
}
"""The share of the ranks to be found, in percent, by model and noise."""
SEEDS, FEWER_SEEDS = 20, 10
NOISE = "Noise alone"
MOST_CALLS = 20


def run(settings: Settings) -> Iterator[Result]:
    """Choose the rank of planted data, of noise, and of any real data at hand."""
    families: dict[str, tuple[Family, int, float]] = {
        f"{kind}, noise {noise:g}": (partial(recovery, kind, noise), SEEDS, target)
        for kind, targets in TARGETS.items()
        for noise, target in targets.items()
    }
    families |= {name: (family, FEWER_SEEDS, 95) for name, family in TUNED_ON.items()}
    families |= {f"{name} (held out)": (own, FEWER_SEEDS, nan) for name, own in HELD_OUT.items()}
    cases = [(n, own(seed)) for n, (own, seeds, _) in families.items() for seed in range(seeds)]
    cases = cases[:: 110 if settings.quick else 1]
    cases += [(NOISE, noise_alone(seed)) for seed in range(1 if settings.quick else SEEDS)]
    real = {} if settings.quick or settings.data is None else _real(settings.data)
    jobs = joblib.Parallel(1 if settings.quick else -1)
    trials = pd.DataFrame(jobs(joblib.delayed(trial)(*case) for case in [*cases, *real.items()]))
    settings.keep("ranks", trials)

    for name, own in trials.groupby("family", sort=False):
        if name in families:
            beside = (
                f"{own.clear.sum()} of {len(own)} clear; among the candidates in {own.listed.sum()}"
            )
            if own.peer.notna().all():
                beside += f"; scikit-learn's PCA {own.peer.mean():.0%}"
            target = families[name][2]
            yield Result(f"Found: {name}", 100 * own.found.mean(), "%", nan, target, beside)
        elif name in real:
            row = own.iloc[0]
            verdict = "clear" if row.clear else f"in doubt among {row.candidates}"
            beside = f"chose {row.chosen}, {verdict}, in {row.calls:.0f} calls"
            case = f"Among the candidates: {name}, rank {row.planted}"
            yield Result(case, 100 * row.listed, "%", nan, 100, beside)
    noise, rest = trials[trials.family == NOISE], trials[trials.family != NOISE]
    wrong = (noise.clear & ~noise.found).sum()
    yield Result(f"Clear ranks above 1, in {len(noise)} sets of noise alone", wrong, at_most=0)
    held_out = rest[rest.family.str.endswith("(held out)")]
    for name, own in (("all", rest), ("held out", held_out)):
        clear, beside = own[own.clear], f"{own.clear.sum()} of {len(own)} choices are clear"
        yield Result(f"Right when clear, {name}", 100 * clear.found.mean(), "%", nan, 95, beside)
    beside = f"at most {MOST_CALLS} in {(rest.calls <= MOST_CALLS).mean():.0%} of the trials"
    cost = float(np.exp(np.log(rest.calls).mean()))
    yield Result("Cost in single calls, geometric mean", cost, at_most=MOST_CALLS, beside=beside)


def trial(family: str, case: Planted) -> dict[str, Any]:
    """Return the default choice on one data set, and its time over that of a fit at that rank."""
    x, model, rank, options = case
    with warnings.catch_warnings(action="ignore"):
        ntdlab.decompose(x, model, 2, progress=False, max_iter=2, **options)  # loads the kernels
        began = time.process_time()
        choice = ntdlab.select_rank(x, model, progress=False, **options)
        chosen = time.process_time()
        ntdlab.decompose(x, model, choice.rank, progress=False, **options)
        calls = (chosen - began) / (time.process_time() - chosen)
        peer = _by_pca(x, model)
    return {
        "family": family,
        "planted": str(rank),
        "chosen": str(choice.rank),
        "candidates": ", ".join(map(str, choice.candidates)),
        "found": choice.rank == rank,
        "listed": rank in choice.candidates,
        "clear": choice.clear,
        "calls": calls,
        "peer": nan if peer is None else float(peer == rank),
    }


def _by_pca(x: Any, model: str) -> Any:
    """Return Minka's estimate for each unfolding, or the greatest of them for a CP model.

    No peer chooses the rank of a nonnegative model, and this is what their users have at hand.
    """
    if not isinstance(x, np.ndarray) or np.isnan(x).any():
        return None
    matrices = (unfold(x.astype(float), mode) for mode in range(x.ndim))
    ranks = tuple(
        int(PCA("mle").fit(m if len(m) > len(m.T) else m.T).n_components_) for m in matrices
    )
    return ranks if model == "ntd" else max(ranks)


def _real(folder: Path) -> dict[str, Planted]:
    def read(path: str, variable: str) -> np.ndarray:
        return np.asarray(ntdlab.read(folder / path, variable=variable))

    densities = np.asarray(ntdlab.datasets.sundell(folder / "sediment").densities)
    return {
        "amino acids": Planted(read("fluorescence/claus.mat", "X"), "ntf", 3, {}),
        "sugar": Planted(read("fluorescence/sugar.mat", "X"), "ntf", 4, {}),
        "Sundell's sediments": Planted(unfold(densities, 0), "nmf", 3, {}),
        "Samson": Planted(read("hyperspectral/samson.mat", "Y"), "nmf", 3, {}),
    }
