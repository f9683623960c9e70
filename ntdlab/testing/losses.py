"""The contract of a `Loss`."""

import numpy as np

from ..algebra.arrays import Array
from ..losses import Loss
from .trials import MODELS, positive_data, require, start_and_fit, storages


def check_loss(loss: Loss, x: Array | None = None) -> None:
    """Check its derivative and its declared traits, and fit every model and storage with it.

    ``x`` is a small tensor in the loss's domain; by default, one of numbers between 0 and 1.
    """
    x = positive_data() if x is None else np.asarray(x, float)
    model = np.abs(x).mean() * np.random.default_rng(2).uniform(0.5, 1.5, x.shape)
    copies = x.copy(), model.copy()
    value, derivative = loss.value(x, model), loss.derivative(x, model)
    require(np.shape(value) == np.shape(derivative) == x.shape, "it must give a number per cell")
    require(np.array_equal((x, model), copies), "it must not change its arguments")
    step = 1e-6 * model
    slope = (loss.value(x, model + step) - loss.value(x, model - step)) / (2 * step)
    tolerance = 1e-5 * np.abs(slope).max()
    require(np.abs(derivative - slope) <= tolerance, "derivative must be the slope of value")
    negative, positive = loss.split(x, model)
    require(np.abs(positive - negative - slope) <= tolerance, "split must differ by the derivative")
    require(loss.curvature(x, model) >= 0, "curvature must not be negative")
    if loss.degree is not None:
        scaled = loss.value(3 * x, 3 * model)
        require(np.allclose(scaled, 3**loss.degree * value), "it must scale as its degree says")
    for name, rank in MODELS.items():
        for storage, data, options, weights in storages(x):
            start, fit = start_and_fit(data, name, rank, loss=loss, **options)
            total = np.sum(weights * loss.value(x, fit.reconstruct()))
            require(np.isclose(fit.loss, total), f"the loss of {name} on {storage} must be its sum")
            require(fit.loss < start.loss, f"fitting {name} to {storage} must lower it")
