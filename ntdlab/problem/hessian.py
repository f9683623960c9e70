"""The Gauss-Newton matrix of all the free blocks at once, for models with few parameters."""

from dataclasses import replace
from functools import reduce
from itertools import combinations
from math import prod

import numpy as np

from ..algebra.arrays import Array, Blocks, Key, as_rows
from ..algebra.products import unfold
from ..models.parts import Identity
from ..storage.dense import Dense
from ..storage.entries import Entries
from .problem import Problem

MOST_PARAMETERS = 2500
"""Past this, factoring the matrix takes over a tenth of a second."""
MOST_NUMBERS = 1 << 23
"""The largest array that forming it may take (64 MB)."""
SMALL_SPARSE = 1 << 16
"""Listed cells are spread out for it if the whole tensor has no more than this many (0.5 MB)."""


def hessian_work(problem: Problem) -> float | None:
    """Return about how many multiplications forming and factoring it takes; None if too many."""
    storage, model = problem.storage, problem.model
    on_host = isinstance(storage, Dense) and storage.tile.xp is np
    if not (on_host or (problem.is_sparse and prod(model.shape) <= SMALL_SPARSE)):
        return None
    shapes, cells = model.part_shapes, prod(model.shape)
    widths = [
        prod(s) // model.shape[k] if isinstance(k, int) else prod(s) for k, s in shapes.items()
    ]
    count = max(sum(map(prod, shapes.values())), sum(map(prod, problem.shapes.values())))
    if count > MOST_PARAMETERS or cells * max(widths) > MOST_NUMBERS:
        return None
    return count**3 + cells * sum(widths) * (sum(widths) + 50)


def hessian(problem: Problem, blocks: Blocks) -> Array:
    """Return ``J^T diag(w c) J`` in float64, for the Jacobian J and the loss's curvature c.

    Its rows follow the free blocks, each flattened in C order. J itself is never formed: the entry
    for two slices of different modes involves only the cells that they share.
    """
    model = problem.model
    parts = {name: part.astype(float) for name, part in problem.parts(blocks).items()}
    names = list(dict.fromkeys(model.owner[key] for key in problem.free))
    pieces = _network_pieces(problem, parts, names)
    maps = {key: _part_jacobian(problem, blocks, key) for key in problem.free}

    def piece(a: Key, b: Key) -> Array:
        first, second = model.owner[a], model.owner[b]
        found = pieces[first, second] if (first, second) in pieces else pieces[second, first].T
        found = found[maps[a]] if maps[a].ndim == 1 else maps[a] @ found
        return found[:, maps[b]] if maps[b].ndim == 1 else found @ maps[b].T

    return np.block([[piece(a, b) for b in problem.free] for a in problem.free])


def _network_pieces(
    problem: Problem, parts: Blocks, names: list[Key]
) -> dict[tuple[Key, Key], Array]:
    """Return the matrix for each pair of the network's arrays, with a mode's in row order."""
    network, shape = problem.model.network, problem.model.shape
    weights = _cell_weights(problem, parts)
    modes = [name for name in names if isinstance(name, int)]
    designs = {n: network.unfolded_design(parts, n) for n in modes}
    # weighted[n][i, r, ...] is w c times the derivative by entry r of row i, within slice i.
    weighted = {n: unfold(weights, n)[:, None, :] * designs[n] for n in modes}
    pieces: dict[tuple[Key, Key], Array] = {}
    for n in modes:
        grams = weighted[n] @ designs[n].T
        size, width, _ = grams.shape
        pieces[n, n] = diagonal = np.zeros((size * width, size * width))
        diagonal.reshape(size, width, size, width)[np.arange(size), :, np.arange(size)] = grams
    for m, n in combinations(sorted(modes), 2):
        left = weighted[m].reshape(shape[m], -1, *np.delete(shape, m))
        left = np.moveaxis(left, 1 + n, 1).reshape(shape[m], shape[n], left.shape[1], -1)
        right = np.moveaxis(designs[n].reshape(-1, *np.delete(shape, n)), 1 + m, 0)
        right = right.reshape(shape[m], 1, len(designs[n]), -1)
        both = (left @ right.swapaxes(2, 3)).swapaxes(1, 2)
        pieces[m, n] = both.reshape(parts[m].size, parts[n].size)
    if "core" in names:
        factors = [parts[n] if n in parts else np.eye(size) for n, size in enumerate(shape)]
        jacobian = reduce(np.kron, factors)
        pieces["core", "core"] = (jacobian.T * weights.ravel()) @ jacobian
        for n in modes:
            by_slice = as_rows(jacobian.reshape(*shape, -1), n).reshape(
                shape[n], -1, jacobian.shape[1]
            )
            pieces[n, "core"] = (weighted[n] @ by_slice).reshape(parts[n].size, -1)
    return pieces


def _cell_weights(problem: Problem, parts: Blocks) -> Array:
    """Return ``w c`` for every cell."""
    storage, request = problem.storage, replace(problem.request("curvature"), background=0.0)
    if isinstance(storage, Entries):
        values = np.zeros(storage.shape)
        weights: Array = np.full(storage.shape, storage.background)
        values[tuple(storage.cells)] = storage.values
        weights[tuple(storage.cells)] = 1 if storage.weights is None else storage.weights
    else:
        assert isinstance(storage, Dense)
        values, seen = storage.tile.values.astype(float), storage.tile.weights
        weights = None if seen is None else seen.astype(float)
    return request(values, problem.model.network.reconstruct(parts), weights)[0][0]


def _part_jacobian(problem: Problem, blocks: Blocks, key: Key) -> Array:
    """Return the derivative of a part by one block: a matrix, or for the block itself an order."""
    name, block = problem.model.owner[key], blocks[key]
    part, axis = problem.model.parts[name], problem.model.network.mode_axis
    axis = axis if isinstance(name, int) else 0
    if type(part) is Identity:
        return np.argsort(as_rows(np.arange(block.size).reshape(block.shape), axis).ravel())
    units = np.eye(block.size, dtype=block.dtype).reshape(-1, *block.shape)
    return np.array([as_rows(part.assemble({**blocks, key: unit}), axis).ravel() for unit in units])
