"""Prediction intervals: the values whose deviance from the model is within the noise."""

from math import prod
from statistics import NormalDist
from typing import Any

import numpy as np

from ..algebra.arrays import Array, as_host_array
from ..checks.arguments import number
from ..losses import Loss
from .decomposition import Decomposition

BISECTIONS = 60
"""As many as float64 has digits."""


def interval(fit: Decomposition, cells: Any, level: float) -> tuple[Array, Array]:
    """Return the ``y`` on each side of the model at which ``2 d(y, model) = z^2 noise``.

    Here ``z`` is the normal quantile of ``level``. For least squares that is the usual
    ``model +- z sd``; for other losses it takes the signed root of the deviance as normal
    (McCullagh & Nelder, 1989), so an interval for a small count is skewed and never negative.
    """
    if not 0 < number(level, "level", most=1) < 1:
        raise ValueError(f"level must lie strictly between 0 and 1, got {level}")
    model = fit.predict(cells).astype(float)
    limit = NormalDist().inv_cdf((1 + level) / 2) ** 2 * _noise(fit, as_host_array(cells)) / 2
    if fit.loss_function.is_squared_error:
        lower, upper = model - np.sqrt(2 * limit), model + np.sqrt(2 * limit)
    else:
        mean = fit.model.total(fit.learned) / prod(fit.model.shape)
        lower, upper = _by_deviance(fit.loss_function, np.maximum(model, 1e-9 * mean), limit)
    return lower.astype(fit.model.dtype), upper.astype(fit.model.dtype)


def _noise(fit: Decomposition, cells: Array) -> Array:
    """Return twice the expected loss of a new measurement of each cell."""
    if fit.prior:
        pairs = zip(fit.prior.slice_noise, cells, strict=True)
        return fit.prior.noise * prod(ratios[index] for ratios, index in pairs)
    if fit.loss_function.degree is None:
        raise ValueError("with a loss of your own, intervals need the prior of a fit with gaps")
    count, spent = prod(fit.model.shape) - fit.n_missing, fit.model.n_parameters
    if spent >= count:
        raise ValueError("the model has as many parameters as there are cells, so no noise shows")
    loss = fit.loss - sum(terms.penalty(fit.learned[key]) for key, terms in fit.terms.items())
    return np.full(cells.shape[1], 2 * loss / (count - spent) * (1 + spent / count))


def _by_deviance(loss: Loss, model: Array, limit: Array) -> tuple[Array, Array]:
    """Find each end by bisection on its logarithm, within a factor of e^40 of the model."""
    ends = []
    for sign in (-1, 1):
        inside, outside = np.zeros_like(model), np.full_like(model, 40.0 * sign)
        for _ in range(BISECTIONS):
            middle = (inside + outside) / 2
            value = model * np.exp(middle)
            with np.errstate(all="ignore"):
                within = loss.value(value, model) - loss.value(value, value) <= limit
            inside, outside = np.where(within, middle, inside), np.where(within, outside, middle)
        ends.append(model * np.exp(inside) * (inside > -39))
    return ends[0], ends[1]
