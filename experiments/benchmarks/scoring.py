"""Losses from a model's blocks, in plain NumPy, so that no contestant scores itself."""

from collections.abc import Sequence
from functools import reduce
from typing import Any

import numpy as np
from scipy.special import kl_div, xlogy


def independent_loss(x: Any, core: np.ndarray, factors: Sequence[np.ndarray], loss: str) -> float:
    """Return ``||x - model||^2 / 2`` for ``"ls"``, or the I-divergence, over the observed cells.

    A vector ``core`` holds CP's weights. Sparse ``x`` takes CP only, and is never made dense.
    """
    if isinstance(x, np.ndarray):
        model = reconstruct(core, factors)
        cells = (x - model) ** 2 / 2 if loss == "ls" else kl_div(x, model)
        return float(cells.sum(where=~np.isnan(x)))
    values = x.data
    model = reduce(np.multiply, (f[i] for f, i in zip(factors, x.coords, strict=True))) @ core
    if loss == "ls":
        squares = core @ np.prod([f.T @ f for f in factors], axis=0) @ core
        return float(values @ values - 2 * values @ model + squares) / 2
    total = core @ np.prod([f.sum(axis=0) for f in factors], axis=0)
    return float((xlogy(values, values) - xlogy(values, model) - values).sum() + total)


def reconstruct(core: np.ndarray, factors: Sequence[np.ndarray]) -> np.ndarray:
    """Return the dense CP or Tucker tensor."""
    if core.ndim > 1:
        return reduce(lambda tensor, f: np.tensordot(tensor, f, (0, 1)), factors, core)
    rest = reduce(lambda rows, f: rows[..., None, :] * f, factors[1:], core)
    return np.tensordot(factors[0], rest, (1, -1))
