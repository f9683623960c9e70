"""The observed cells of any data, and a fit beside them, without making sparse data dense."""

from collections.abc import Callable, Iterator
from math import prod
from typing import Any

import numpy as np

from ..algebra.arrays import Array, Blocks, other_axes, to_host
from ..fit import Fit
from ..storage.dense import Tiled
from ..storage.entries import Entries
from ..storage.labels import aligned, layer_of
from ..storage.matching import with_labels_of
from ..storage.observations import Observations, Storage, as_array, as_data
from ..storage.sparse_input import is_sparse
from ..storage.tile import Tile

Region = tuple[slice, ...]
Cellwise = Callable[[Array, Array], Array]
"""A function of the data and the model, cell by cell."""

FLOOR = 1e-3
"""Under KL a prediction of zero for a positive cell costs infinitely much, so it counts as this
share of the data's typical value. Our choice: about 7 nats for a count that was thought impossible.
"""


def data_of(fit: Fit, x: Any, mask: Any) -> Observations:
    """Return the data that ``fit`` describes, in the user's units and the fit's order of labels."""
    if not isinstance(fit, Fit):
        raise TypeError(f"the first argument must be a Fit, got {type(fit).__name__}")
    x = layer_of(x, fit.settings.get("layer"))
    x, mask = as_array(aligned(x, fit.modes, "the data"))[0], with_labels_of(mask, x)
    if tuple(x.shape) != fit.model.shape:
        raise ValueError(f"x has shape {tuple(x.shape)}, but the fit has {fit.model.shape}")
    absent = fit.settings["absent"] if is_sparse(x) else "zero"
    return as_data(x, fit.modes, mask, absent, rescale=False)


def tiles(storage: Tiled) -> Iterator[tuple[Region, Array, Array]]:
    """Yield each piece of dense data on the host: its place, its values and their weights."""
    for region, (values, weights) in storage.fetch(_on_host):
        yield region or (slice(None),) * values.ndim, values, np.broadcast_to(weights, values.shape)


def _on_host(tile: Tile, _: None) -> tuple[Array, Array]:
    return to_host(tile.values), True if tile.weights is None else to_host(tile.weights)


def model_in(fit: Fit, region: Region) -> Array:
    """Return the model's tensor within ``region``."""
    network, parts = fit.model.network, _parts(fit)
    return network.reconstruct({k: p[network.cut(k, parts, region)] for k, p in parts.items()})


def model_at(fit: Fit, cells: Array) -> Array:
    """Return the model at (order, n) cells in float64, those of empty slices included."""
    return fit.model.network.at(_parts(fit), cells)


def squared_error(x: Array, model: Array) -> Array:
    """Return ``(x - model)^2``."""
    return (x - model) ** 2


def pearson(fit: Fit) -> Cellwise:
    """Return the squared Pearson residual of the fit's loss, ``(m - x) dloss/dm``.

    That is ``(x - m)^2 / V(m)`` for the variance function that the loss assumes: 1 under least
    squares and ``m`` under KL. Unlike the deviance, its mean does not depend on the size of ``m``
    (McCullagh & Nelder, Generalized Linear Models, 1989).
    """
    derivative = fit.loss_function.derivative
    return lambda x, model: (model - x) * derivative(x, model)


def floored(function: Cellwise, typical: float) -> Cellwise:
    """Return ``function`` with the model at least `FLOOR` of ``x`` or of the ``typical`` value."""

    def safe(x: Array, model: Array) -> Array:
        # Losses take a positive model, so it stays far below the data even where that is zero.
        lowest = FLOOR * np.clip(x, 1e-30 * typical, typical)
        return function(x, np.where(model < 0, model, np.maximum(model, lowest)))

    return safe


def typical_value(data: Observations) -> float:
    """Return the mean magnitude of the observed cells."""
    return data.summary.mass / data.summary.count


def sums_by_slice(fit: Fit, storage: Storage, mode: int, functions: list[Cellwise]) -> Array:
    """Return each function's weighted sum over the observed cells of each slice, in one pass."""
    shape = storage.shape
    sums = np.zeros((len(functions), shape[mode]))
    if isinstance(storage, Entries):
        model, index = model_at(fit, storage.cells), storage.cells[mode]
        for row, function in zip(sums, functions, strict=True):
            listed = weights_of(storage) * function(storage.values, model)
            if storage.background:
                # Count every cell as a zero, then put the listed ones right.
                row += storage.background * sums_at_zero(fit, mode, function)
                listed -= storage.background * function(np.zeros_like(model), model)
            row += np.bincount(index, listed, shape[mode])
        return sums
    for region, values, weights in tiles(storage):
        model, seen = model_in(fit, region), weights > 0
        for row, function in zip(sums, functions, strict=True):
            with np.errstate(divide="ignore", invalid="ignore"):
                cells = np.where(seen, weights * function(values.astype(float), model), 0)
            row[region[mode]] += cells.sum(other_axes(len(shape), mode))
    return sums


def sums_at_zero(fit: Fit, mode: int, function: Cellwise) -> Array:
    """Return the sum of ``function(0, model)`` over each slice, without forming the model.

    The losses that sparse data allows are quadratics in the model at a zero, ``a + b m + c m^2``,
    and a network gives its sums and its sums of squares in closed form.
    """
    network, parts, shape = fit.model.network, _parts(fit), fit.model.shape
    at = function(np.zeros(4), np.arange(1.0, 5))
    c = (at[2] - 2 * at[1] + at[0]) / 2
    b = at[1] - at[0] - 3 * c
    a = at[0] - b - c
    if not np.isclose(a + 4 * b + 16 * c, at[3]):
        raise ValueError("this loss has no closed form over the zeros of sparse data")
    key, axis = network.slice_axis(parts, mode)
    totals = (network.totals(parts, key) * parts[key]).sum(other_axes(parts[key].ndim, axis))
    # Rounding in the coefficients must not be multiplied by the number of cells, or by the units.
    a, b, c = (0.0 if abs(v) < 1e-9 * abs(at).max() else v for v in (a, b, c))
    cells = float(prod(shape) // shape[mode])
    return a * cells + b * totals + c * network.squares_by_slice(parts, mode)


def weights_of(storage: Entries) -> Array:
    """Return the weight of each listed cell."""
    return np.ones(len(storage.values)) if storage.weights is None else storage.weights


def _parts(fit: Fit) -> Blocks:
    return {k: np.asarray(p, float) for k, p in fit.model.assemble(fit.learned).items()}
