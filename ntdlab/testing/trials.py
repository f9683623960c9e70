"""The small problems that the contract suites share."""

import warnings
from collections.abc import Iterator
from typing import Any

import numpy as np

from ..algebra.arrays import Array
from ..api import decompose
from ..fit import Fit

SHAPE = (7, 6, 5)
MODELS = {"ntf": 2, "nsntf": 2, "ntd": 2, "tt": 2}


def require(condition: Any, what: str) -> None:
    """Raise AssertionError, saying ``what`` should hold, unless it does."""
    if not np.all(condition):
        raise AssertionError(what)


def positive_data(shape: tuple[int, ...] = SHAPE) -> Array:
    """Return a noisy tensor of rank 2, with cells between 0.05 and 1."""
    rng = np.random.default_rng(0)
    x = np.ones(2)
    for size in shape:
        x = x[..., None, :] * (0.2 + rng.random((size, 2)))
    x = x.sum(axis=-1) * rng.uniform(0.9, 1.1, shape)
    return 0.05 + 0.9 * x / x.max()


def storages(x: Array) -> Iterator[tuple[str, Any, dict[str, Any], Array]]:
    """Yield ``x`` in each kind of storage: a name, the data, its arguments and its weights."""
    import sparse

    rng = np.random.default_rng(1)
    seen = rng.random(x.shape) < 0.8
    weights = rng.uniform(0.5, 2, x.shape)
    yield "dense data", x, {}, np.ones(x.shape)
    yield "data with gaps", np.where(seen, x, np.nan), {"prior": None}, seen
    yield "weighted data", x, {"mask": weights}, weights
    yield "listed cells", sparse.COO(x * seen), {"absent": "missing", "prior": None}, seen


def quiet_fit(*arguments: Any, **options: Any) -> Fit:
    """Return `decompose`'s fit, without the warnings of a short run."""
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        return decompose(*arguments, progress=False, **options)


def start_and_fit(*arguments: Any, max_iter: int = 5, **options: Any) -> tuple[Fit, Fit]:
    """Return a random start, and the fit a few iterations after it."""
    options = {"init": "random", "tol": 0, **options}
    return quiet_fit(*arguments, max_iter=0, **options), quiet_fit(
        *arguments, max_iter=max_iter, **options
    )
