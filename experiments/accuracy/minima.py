"""Does a default fit reach the loss of the planted truth, and does it say so if not?"""

import warnings
from collections.abc import Iterator
from itertools import product
from typing import Any

import joblib
import numpy as np
import pandas as pd

import ntdlab

from . import peers
from .planted import HELD_OUT, LOSSES, MODELS, TUNED_ON, plant
from .suite import Result, Settings

SEEDS = range(3)
CLOSE, WRONG = 1.05, 2.0
"""A fit is right within the first multiple of the truth's loss, and wrong past the second."""
PEERS = ("TensorLy", "scikit-learn")


def run(settings: Settings) -> Iterator[Result]:
    """Fit every kind of data with every model and loss."""
    cases = list(product((*TUNED_ON, *HELD_OUT), MODELS, LOSSES, SEEDS))
    cases = cases[:: 197 if settings.quick else 1]
    jobs = joblib.Parallel(1 if settings.quick else -1)
    trials = pd.DataFrame(jobs(joblib.delayed(trial)(*case) for case in cases))
    settings.keep("minima", trials)
    held_out = trials[trials["kind"].isin(HELD_OUT)]
    for name, own in (
        (f"all {len(trials)} fits", trials),
        (f"the {len(held_out)} held out", held_out),
    ):
        yield Result(
            f"Within 5%, {name}", _share(own["ratio"]), "%", at_least=98, beside=_peers(own)
        )
        wrong = ((own["ratio"] > WRONG) & (own["status"] == "converged")).mean()
        yield Result(f"Converged at over twice, {name}", 100 * wrong, "%", at_most=0.5)
    for column in ("kind", "model", "loss"):
        for name, own in trials.groupby(column, sort=False):
            case = f"Within 5%, {name}" + " (held out)" * (name in HELD_OUT)
            yield Result(case, _share(own["ratio"]), "%", beside=_peers(own))


def trial(kind: str, model: str, loss: str, seed: int) -> dict[str, Any]:
    """Return each contestant's loss over the truth's, on one planted problem."""
    case = plant(kind, model, loss, seed)
    with warnings.catch_warnings(action="ignore"):
        fit = ntdlab.decompose(case.x, model, progress=False, **case.options)
        found = {"kind": kind, "model": model, "loss": loss, "seed": seed, "status": fit.status}
        found |= {"ratio": case.loss_ratio(fit.reconstruct()), **dict.fromkeys(PEERS, np.nan)}
        if "constraints" not in case.options:
            task = case.x, model, case.options["rank"], LOSSES[loss]
            try:
                if (tensor := peers.tensorly(*task)) is not None:
                    found["TensorLy"] = case.loss_ratio(tensor.to_tensor())
            except np.linalg.LinAlgError:  # its Tucker HALS can break down, which is a miss
                found["TensorLy"] = np.inf
            if pair := peers.scikit_learn(*task):
                found["scikit-learn"] = case.loss_ratio(pair[0] @ pair[1].T)
    return found


def _share(ratios: pd.Series) -> float:
    return float(100 * (ratios <= CLOSE).mean())


def _peers(trials: pd.DataFrame) -> str:
    """Say how each peer did on the problems that it takes, and how ntdlab did on the same."""
    ran = {peer: trials.dropna(subset=peer) for peer in PEERS}
    return "; ".join(
        f"{peer} {_share(own[peer]):.0f}% of {len(own)} (ntdlab {_share(own['ratio']):.0f}%)"
        for peer, own in ran.items()
        if len(own)
    )
