"""The observed cells of any data, and a fit beside them, without making sparse data dense."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from ..algebra.arrays import Array, Blocks, to_host
from ..fit import Fit
from ..storage.dense import Tiled
from ..storage.labels import aligned
from ..storage.observations import Observations, as_array, as_data
from ..storage.sparse_input import is_sparse
from ..storage.tile import Tile

Region = tuple[slice, ...]


def data_of(fit: Fit, x: Any, mask: Any) -> Observations:
    """Return the data that ``fit`` describes, in the user's units and the fit's order of labels."""
    if not isinstance(fit, Fit):
        raise TypeError(f"the first argument must be a Fit, got {type(fit).__name__}")
    x = as_array(aligned(x, fit.modes, "the data"))[0]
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


def squares_by_slice(fit: Fit, mode: int) -> Array:
    """Return the sum of the model's squares in each slice along ``mode``, in float64."""
    return fit.model.network.squares_by_slice(_parts(fit), mode)


def _parts(fit: Fit) -> Blocks:
    return {k: np.asarray(p, float) for k, p in fit.model.assemble(fit.learned).items()}
