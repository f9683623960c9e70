"""Refusing data that a loss is not defined on."""

from typing import Any

import numpy as np

from ..algebra.arrays import as_host_array, beside
from ..losses import Loss
from ..storage.dense import Dense
from ..storage.observations import Observations


def check_domain(data: Observations, loss: Loss, name: Any) -> None:
    """Raise ValueError, calling the loss by ``name``, unless it can be computed on this data."""
    summary, storage = data.summary, data.storage
    try:
        loss.check_domain(float(np.ldexp(summary.least, data.exponent)), bool(summary.zeros))
    except ValueError as error:
        raise ValueError(f"loss {name!r} cannot fit this data: it {error}") from None
    if storage.background and not (loss.is_squared_error or loss.is_poisson):
        raise ValueError(
            f"loss {name!r} needs the model at every absent cell of sparse data; use 'ls' or 'kl', "
            "absent='missing', or a dense array"
        )
    if not loss.is_finite_at_zero:
        _try_on_extremes(data, loss, name)


def _try_on_extremes(data: Observations, loss: Loss, name: Any) -> None:
    """Compute the loss at the data's extremes, in its own array library."""
    summary, storage = data.summary, data.storage
    mean = summary.mass / summary.count
    # The summary counts a missing cell as a zero.
    least = summary.least if summary.least or summary.zeros else mean
    x = np.array([least, summary.greatest or mean], storage.dtype)
    like = storage.tile.values if isinstance(storage, Dense) else x
    arrays = beside(x, like), beside(np.full_like(x, mean), like)
    try:
        with np.errstate(all="ignore"):
            results = [as_host_array(method(*arrays)) for method in (loss.value, loss.derivative)]
    except (TypeError, RuntimeError) as error:
        if like is x or isinstance(like, np.ndarray):
            raise
        raise ValueError(
            f"loss {name!r} cannot take a {type(like).__name__} ({error}); write it with "
            "array_api_compat.array_namespace(x) in place of NumPy, or move the data to the host"
        ) from error
    if any(result.shape != x.shape for result in results):
        raise ValueError(f"value and derivative of the loss {name!r} must return a number per cell")
    if not (finite := np.isfinite(results).all(axis=0)).all():
        raise ValueError(
            f"loss {name!r} is not finite where the data is {x[~finite][0]:.3g}; mask such cells, "
            "or rescale the data"
        )
