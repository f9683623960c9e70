"""Data of known rank, for the suite on `ntdlab.select_rank`."""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse

from ..figures.rank_recovery import MODELS, plant


class Planted(NamedTuple):
    """Data, the model that made it, its rank, and the arguments that suit it."""

    x: Any
    model: str
    rank: Any
    options: dict[str, Any]


Family = Callable[[int], Planted]


def recovery(kind: str, noise: float, seed: int) -> Planted:
    """Return a tensor of the figure ``rank_recovery``."""
    x, rank = plant(kind, (20, 18, 16), noise, seed)
    return Planted(x, MODELS[kind], rank, {"allow_negative": True})


def _cp(rng: np.random.Generator, shape: tuple[int, ...], weights: Any, shared: float = 0) -> Any:
    """Return a CP tensor of unit mean square, whose columns have this share in common."""
    tensor = np.asarray(weights, float)
    for size in shape:
        factor = (1 - shared) * rng.random((size, len(weights))) ** 2 + shared * rng.random(
            (size, 1)
        )
        tensor = tensor[..., None, :] * factor / np.linalg.norm(factor, axis=0)
    return tensor.sum(-1) / np.sqrt(np.mean(tensor.sum(-1) ** 2))


def _unequal(seed: int) -> Planted:
    rng = np.random.default_rng(seed)
    weights = ([1, 1, 1, 0.1], [1, 1, 0.2, 0.2, 0.2, 0.2], [1, 0.5, 0.25, 0.125, 0.0625])[seed % 3]
    x = _cp(rng, (25, 20, 15), weights)
    return Planted(np.maximum(rng.normal(x, 0.01), 0), "ntf", len(weights), {})


def _topics(seed: int) -> Planted:
    rng = np.random.default_rng(seed)
    mixes = rng.dirichlet([0.2] * 6, 300) * [8, 4, 2, 1, 1, 1]
    topics = rng.gamma(0.5, 1, 150) * rng.lognormal(0, 1, (6, 150))
    rates = mixes / mixes.sum(1, keepdims=True) @ (topics / topics.sum(1, keepdims=True))
    return Planted(rng.poisson(500 * rates), "nmf", 6, {"loss": "kl"})


def _four_modes(seed: int) -> Planted:
    rng, rank = np.random.default_rng(seed), 2 + seed % 6
    x = _cp(rng, (12, 10, 9, 8), rng.uniform(0.3, 1, rank))
    return Planted(rng.normal(x, 0.2), "ntf", rank, {})


def _collinear(seed: int) -> Planted:
    rng, rank = np.random.default_rng(seed), 2 + seed % 4
    return Planted(rng.normal(_cp(rng, (25, 20, 15), [1] * rank, 0.6), 0.01), "ntf", rank, {})


def _proportional_noise(seed: int) -> Planted:
    rng, rank = np.random.default_rng(seed), 2 + seed % 5
    x = _cp(rng, (25, 20, 15), rng.uniform(0.3, 1, rank))
    return Planted(x * rng.gamma(50, 1 / 50, x.shape), "ntf", rank, {})


def _outliers(seed: int) -> Planted:
    rng, rank = np.random.default_rng(seed), 2 + seed % 4
    x = rng.normal(_cp(rng, (25, 20, 15), [1] * rank), 0.05)
    x.flat[rng.choice(x.size, 3)] += 10
    return Planted(x, "ntf", rank, {})


def _largest_missing(seed: int) -> Planted:
    rng, rank = np.random.default_rng(seed), 2 + seed % 5
    x = rng.normal(_cp(rng, (70, 50), [1] * rank), 0.05)
    return Planted(np.where(x > np.quantile(x, 0.9), np.nan, x), "nmf", rank, {})


def _sparse_counts(seed: int) -> Planted:
    rng, rank = np.random.default_rng(seed), 2 + seed % 5
    rates = rng.dirichlet([0.1] * rank, 300) @ rng.dirichlet([0.1] * 400, rank)
    return Planted(scipy.sparse.csr_array(rng.poisson(40 * rates)), "nmf", rank, {"loss": "kl"})


def noise_alone(seed: int) -> Planted:
    """Return a matrix or a tensor of independent draws: uniform, Poisson or lognormal."""
    rng, (model, shape) = (
        np.random.default_rng(seed),
        [("nmf", (60, 40)), ("ntf", (20, 18, 16))][seed % 2],
    )
    draws: list[Any] = [rng.random, partial(rng.poisson, 0.5)]
    draws += [partial(rng.lognormal, 0, spread) for spread in (0.5, 1, 2)]
    return Planted(draws[seed % 5](shape), model, 1, {})


TUNED_ON: dict[str, Family] = {"Unequal components": _unequal, "Poisson counts": _topics}
HELD_OUT: dict[str, Family] = {
    "Four modes": _four_modes,
    "Collinear factors": _collinear,
    "Noise in proportion to the signal": _proportional_noise,
    "Three outlying cells": _outliers,
    "The largest tenth missing": _largest_missing,
    "Sparse counts": _sparse_counts,
}
"""No rule or constant of `select_rank` was chosen on these."""
