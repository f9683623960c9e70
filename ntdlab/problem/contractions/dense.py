"""Contractions of a network with dense storage, wherever its tiles are."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, replace
from functools import partial
from math import prod
from typing import Any

import numpy as np

from ...algebra.arrays import Array, Blocks, Key, Split, beside, other_axes, to_host
from ...algebra.memo import Memo
from ...models.network import Network
from ...storage.dense import Region, Tiled
from ...storage.tile import Operand, Tile
from .request import Request

Products = tuple[tuple[Array, ...], Any]
"""What a pass leaves beside a tile: its contractions with one side of the model, and its sums."""


@dataclass(frozen=True)
class _OnTile:
    """The steps that run where a tile is. ``parts`` are already cut to that tile."""

    network: Network
    split: Split
    of: Operand

    def multiply(self, side: int, tile: Tile, parts: Blocks) -> Products:
        other = self.network.side(_beside(parts, tile.values), self.split, 1 - side)
        return (tile.product(self.split, side, other, self.of),), ()

    def scan(self, side: int, request: Request, tile: Tile, parts: Blocks) -> Products:
        parts = _beside(parts, tile.values)
        sides = [self.network.side(parts, self.split, n) for n in (0, 1)]
        return tile.scan(self.split, sides, side, request, request.count)

    def slice_sums(self, mode: int, request: Request, tile: Tile, parts: Blocks) -> Array:
        parts, side = _beside(parts, tile.values), int(mode in self.split[1])
        sides = [self.network.side(parts, self.split, n) for n in (0, 1)]
        (sums,), _ = tile.scan(self.split, sides, side, request, 1, summed=True)
        return to_host(sums).sum(other_axes(sums.ndim, 1 + self.split[side].index(mode)), float)

    def row_grams(
        self, mode: int, request: Request, tile: Tile, pair: tuple[Blocks, Blocks]
    ) -> Array:
        design = self.network.unfolded_design(pair[0], mode)
        same = all(map(np.array_equal, pair[0].values(), pair[1].values()))
        other = design if same else self.network.unfolded_design(pair[1], mode)
        arrays = (beside(a, tile.values) for a in (self.network.rows(pair[0][mode]), design, other))
        return tile.row_grams(mode, request, *arrays)

    def pull_back(self, key: Key, products: Products, parts: Blocks) -> list[Array]:
        parts = _beside(parts, products[0][0])
        return [to_host(self.network.pull_back(parts, self.split, key, p)) for p in products[0]]


def _beside(parts: Blocks, like: Array) -> Blocks:
    if isinstance(like, np.ndarray):
        return parts
    return {key: beside(np.array(part), like) for key, part in parts.items()}


def _sums(products: Products, _: None) -> Any:
    return products[1]


class DenseContractions:
    """The `Contractions` of dense data.

    A pass contracts the data with one side of the model, and the result serves every part of the
    other side. So a least-squares sweep makes two passes, whatever the order.
    """

    def __init__(
        self, storage: Tiled, network: Network, shapes: dict[Key, Any], of: Operand = "values"
    ) -> None:
        self.storage, self.network = storage, network
        tile, in_tile = storage.tile_shape, {key: list(shape) for key, shape in shapes.items()}
        for mode in (key for key in shapes if isinstance(key, int)):
            in_tile[mode][network.mode_axis] = tile[mode]
        self.split = network.split({k: tuple(s) for k, s in in_tile.items()}, storage.axes)
        self._on_tile = _OnTile(network, self.split, of)
        self._side = {key: network.side_of(self.split, key) for key in shapes}
        self._keys = [[key for key in shapes if self._side[key] == side] for side in (0, 1)]
        self._memo = Memo()
        width = network.width(shapes, self.split)
        sides = width * sum(prod(tile[n] for n in modes) for modes in self.split)
        self.work: float = 2 * width * prod(storage.shape)
        self.workspace = (storage.tiles_kept + 2) * sides * storage.dtype.itemsize

    def cross(self, parts: Blocks, key: Key) -> Array:
        """Return ``L*(x)`` for this part, or ``L*`` of whatever else the passes are ``of``."""
        side = self._side[key]
        kept = self._memo(
            side,
            [None, *[parts[k] for k in self._keys[1 - side]]],
            lambda: self.storage.keep(
                partial(self._on_tile.multiply, side), partial(self._cut, parts)
            ),
        )
        return self._pull_back(kept, parts, key)[0]

    def contract(self, parts: Blocks, key: Key, request: Request, stale: bool) -> list[Array]:
        return self._pull_back(self._scan(parts, self._side[key], request, stale), parts, key)

    def score(self, parts: Blocks, key: Key, request: Request) -> Array:
        self._memo.clear(self._side[key])
        kept = self._scan(parts, self._side[key], request, scored=True)
        return sum(sums for _, sums in self.storage.collect(_sums, kept=kept))

    def slice_sums(self, parts: Blocks, mode: int, request: Request) -> Array:
        function = partial(self._on_tile.slice_sums, mode, request)
        return self._by_slice(function, partial(self._cut, parts), mode)

    def row_grams(self, parts: Blocks, mode: int, request: Request, design: Blocks) -> Array:
        function = partial(self._on_tile.row_grams, mode, request)
        return self._by_slice(
            function, lambda at: (self._cut(parts, at), self._cut(design, at)), mode
        )

    def _by_slice(self, function: Any, argument: Callable[[Region], Any], mode: int) -> Array:
        total = None
        for region, piece in self.storage.collect(function, argument):
            if region is None:
                return piece
            if total is None:
                total = np.zeros((self.storage.shape[mode], *piece.shape[1:]), piece.dtype)
            total[region[mode]] += piece
        return total

    def _scan(
        self, parts: Blocks, side: int, request: Request, stale: bool = False, scored: bool = False
    ) -> Any:
        sources = [request, *(parts[k] for k in self._keys[1 - side] + self._keys[side])]
        scan = partial(self._on_tile.scan, side, replace(request, scored=scored))
        return self._memo(
            side,
            sources,
            lambda: self.storage.keep(scan, partial(self._cut, parts)),
            check=1 + len(self._keys[1 - side]) if stale else None,
        )

    def _cut(self, parts: Blocks, region: Region) -> Blocks:
        if region is None:
            return parts
        return {key: part[self.network.cut(key, parts, region)] for key, part in parts.items()}

    def _pull_back(self, kept: Any, parts: Blocks, key: Key) -> list[Array]:
        results: Iterable[tuple[Region, list[Array]]] = self.storage.collect(
            partial(self._on_tile.pull_back, key), partial(self._cut, parts), kept
        )
        totals: list[Array] = []
        for region, pieces in results:
            if region is None:
                return pieces
            totals = totals or [np.zeros_like(parts[key]) for _ in pieces]
            for total, piece in zip(totals, pieces, strict=True):
                total[self.network.cut(key, parts, region)] += piece
        return totals
