"""Are a default fit's missing cells right, and does it know how far off they may be?"""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
import scipy.sparse
from sklearn import datasets

import ntdlab

from . import peers
from .suite import Result, Settings

TABLES = {
    "wine": (datasets.load_wine, 4),
    "digits": (datasets.load_digits, 10),
    "breast cancer (held out)": (datasets.load_breast_cancer, 6),
    "iris (held out)": (datasets.load_iris, 2),
    "diabetes (held out)": (partial(datasets.load_diabetes, scaled=False), 4),
}
MISSING, LEVEL = 0.6, 0.9
EARLY_STOPS = (1, 5, 20, 60)
"""The iterations after which a run is stopped."""


def run(settings: Settings) -> Iterator[Result]:
    """Score real tables, saturated data and MovieLens."""
    for name, (load, rank) in list(TABLES.items())[: 1 if settings.quick else None]:
        for loss in ("ls", "kl"):
            yield from _table(
                f"{name}, {loss}", load().data, rank, loss, 1 if settings.quick else 3
            )
    yield _saturated(range(1 if settings.quick else 6))
    if settings.data:
        files = (settings.data / f"ratings/movielens_{part}.npz" for part in ("train", "test"))
        yield from _ratings(*(scipy.sparse.load_npz(file).tocoo() for file in files))


def _table(name: str, x: np.ndarray, rank: int, loss: str, seeds: int) -> Iterator[Result]:
    errors, covered = [], []
    for seed in range(seeds):
        seen = np.random.default_rng([7, seed]).random(x.shape) >= MISSING
        y, hidden = np.where(seen, x, np.nan), ~seen & seen.any(axis=1, keepdims=True)
        call = partial(ntdlab.decompose, y, "nmf", rank, loss=loss)
        fit, peer = call(), peers.tensorly(y, "nmf", rank, loss)
        stopped = [call(callback=lambda step, n=n: step.iteration >= n) for n in EARLY_STOPS]
        models = [own.reconstruct() for own in (fit, call(prior=None), *stopped)]
        models.append(np.nan * x if peer is None else peer.to_tensor())
        baseline = np.linalg.norm((np.nanmean(y, axis=0) - x)[hidden])
        errors.append([np.linalg.norm((model - x)[hidden]) / baseline for model in models])
        covered.append(_coverage(fit, np.array(np.nonzero(hidden)), x[hidden]))
    ours, plain, *early, peer_error = np.max(errors, axis=0)
    beside = f"stopped early {max(early):.2f}; no prior {plain:.3g}"
    beside += f"; TensorLy {peer_error:.3g}" * bool(np.isfinite(peer_error))
    yield Result(f"Error over the column means', {name}", ours, at_most=1, beside=beside)
    yield Result(f"Covered at level 0.9, {name}", float(np.mean(covered)), "%", 95, 85)


def _coverage(fit: ntdlab.Fit, cells: np.ndarray, values: np.ndarray) -> float:
    lower, upper = fit.interval(cells, LEVEL)
    return float(100 * ((lower <= values) & (values <= upper)).mean())


def _saturated(seeds: range) -> Result:
    """The largest 5% of the cells are missing, and the plain minimum is right."""
    errors = []
    for seed in seeds:
        rng = np.random.default_rng([8, seed])
        clean = rng.lognormal(size=(80, 3)) @ rng.lognormal(size=(3, 60))
        gap = clean > np.quantile(clean, 0.95)
        x = np.where(gap, np.nan, clean + 0.1 * np.median(clean) * rng.standard_normal(clean.shape))
        models = (ntdlab.decompose(x, "nmf", 3, prior=way).reconstruct() for way in ("auto", None))
        errors.append(
            [np.linalg.norm((m - clean)[gap]) / np.linalg.norm(clean[gap]) for m in models]
        )
    ours, plain = 100 * np.mean(errors, axis=0)
    return Result("Error in saturated cells", ours, "%", beside=f"no prior {plain:.2g}%")


def _ratings(train: Any, test: Any) -> Iterator[Result]:
    cells = np.array(test.coords)

    def rmse(predictions: np.ndarray) -> float:
        return float(np.sqrt(np.mean((predictions.clip(0.5, 5) - test.data) ** 2)))

    fit, plain = (
        ntdlab.decompose(train, "nmf", 10, absent="missing", prior=p) for p in ("auto", None)
    )
    means = np.bincount(train.row, train.data) / np.bincount(train.row)
    beside = f"no prior {rmse(plain.predict(cells)):.3f}; film means {rmse(means[test.row]):.3f}"
    yield Result(
        "RMSE on MovieLens, rank 10", rmse(fit.predict(cells)), at_most=0.84, beside=beside
    )
    yield Result("Covered at level 0.9, MovieLens", _coverage(fit, cells, test.data), "%", 95, 85)
