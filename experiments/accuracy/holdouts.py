"""Whether the error on hidden cells predicts the error in the real gaps."""

import warnings
from collections.abc import Callable, Iterator
from itertools import product
from typing import Any

import joblib
import numpy as np
import pandas as pd

import ntdlab

from .suite import Result, Settings

SEEDS = range(4)
RANK, MAX_ITER = 6, 100
FAIR = 1.5
"""An estimate within this factor of the real error would not mislead."""


def _hole(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    gaps, (row, column) = np.zeros(shape, bool), rng.integers(shape[0] - 12, size=2)
    gaps[row : row + 12, column : column + 12] = True
    return gaps


def _runs(shape: tuple[int, ...], rng: np.random.Generator) -> np.ndarray:
    starts = rng.integers(shape[1] - 12, size=(shape[0], 1, 1))
    places = np.arange(shape[1])[:, None] - starts
    return np.broadcast_to((places >= 0) & (places < 12), shape)


GAPS: dict[str, Callable[[tuple[int, ...], np.random.Generator], np.ndarray]] = {
    "a 12 x 12 hole": _hole,
    "runs of 12 pixels": _runs,
    "whole pixels at random": lambda s, rng: np.broadcast_to(rng.random((*s[:2], 1)) < 0.2, s),
    "scattered cells": lambda shape, rng: rng.random(shape) < 0.2,
}


def run(settings: Settings) -> Iterator[Result]:
    """Cut gaps into crops of Indian Pines, and estimate the error there without looking."""
    from tensorly.datasets import load_indian_pines

    scene = np.asarray(load_indian_pines().tensor, float)[:, :, :: 50 if settings.quick else 10]
    cases = list(product(GAPS, SEEDS))[: 1 if settings.quick else None]
    jobs = joblib.Parallel(1 if settings.quick else -1)
    trials = pd.DataFrame(jobs(joblib.delayed(trial)(scene, *case) for case in cases))
    settings.keep("holdouts", trials)
    for gaps, own in trials.groupby("gaps", sort=False):
        ours, scattered = own["auto"] / own["real"], own["cells"] / own["real"]
        beside = (
            f"from {ours.min():.2f} to {ours.max():.2f} in {len(own)} crops; hiding scattered "
            f"cells gives {scattered.median():.2f}"
        )
        case = f"Estimated over real error, median: {gaps}"
        yield Result(case, ours.median(), at_most=FAIR, at_least=1 / FAIR, beside=beside)


def trial(scene: np.ndarray, gaps: str, seed: int) -> dict[str, Any]:
    """Return the error in the gaps of one 40 x 40 crop, and two estimates of it."""
    rng = np.random.default_rng(seed)
    row, column = rng.integers(len(scene) - 40, size=2)
    truth = scene[row : row + 40, column : column + 40]
    missing = GAPS[gaps](truth.shape, rng)
    x, found = np.where(missing, np.nan, truth), {"gaps": gaps, "seed": seed}
    options: dict[str, Any] = {"max_iter": MAX_ITER, "progress": False}
    with warnings.catch_warnings(action="ignore"):
        error = ntdlab.decompose(x, "ntf", RANK, **options).reconstruct() - truth
        found["real"] = np.linalg.norm(error[missing]) / np.linalg.norm(truth[missing])
        for pattern in ("auto", "cells"):
            held = ntdlab.holdout(x, seed=seed, pattern=pattern)
            found[pattern] = held.error(ntdlab.decompose(x, "ntf", RANK, mask=held.mask, **options))
    return found
