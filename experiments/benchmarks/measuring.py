"""What the suites outside the race have in common: a measurement, and the clocks."""

from collections.abc import Callable
from dataclasses import dataclass
from math import nan
from time import perf_counter
from typing import Any

import numpy as np

import ntdlab


@dataclass(frozen=True)
class Measurement:
    """One figure with the range that it should lie in; without a value, ``note`` says why."""

    name: str
    value: float = nan
    unit: str = ""
    at_most: float = nan
    at_least: float = nan
    note: str = ""


def seconds(call: Callable[[], Any]) -> float:
    """Return the time of one call."""
    began = perf_counter()
    call()
    return perf_counter() - began


def warm_seconds(call: Callable[[], Any], repeats: int = 3) -> float:
    """Return the median time of a call that has been made before."""
    call()
    return float(np.median([seconds(call) for _ in range(repeats)]))


def sweep_seconds(x: Any, model: str, rank: Any, sweeps: int = 8, **options: Any) -> float:
    """Return the median time of a solver's sweep, leaving out the first and the last."""
    fit = ntdlab.decompose(x, model, rank, init="random", max_iter=sweeps, tol=0, **options)
    return float(fit.history.query("phase == 'solve'")["seconds"].diff()[1:-1].median())
