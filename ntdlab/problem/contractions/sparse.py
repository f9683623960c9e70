"""Contractions of a network with a list of cells. Memory follows the cells and the ranks."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from math import prod
from typing import Any, TypeVar

import numpy as np

from ...algebra.arrays import Array, Blocks, Key
from ...algebra.memo import Memo
from ...algebra.threads import in_shares
from ...kernels.sparse_products import Design, blank, row_grams, row_products, row_sums
from ...models.network import Network
from ...storage.entries import Entries, SliceGroup
from .request import Request

T = TypeVar("T")
GROUP_CELLS = 1 << 15
"""About how many cells are handled at a time."""


class SparseContractions:
    """The `Contractions` of listed cells, slice by slice so that threads never collide."""

    def __init__(self, storage: Entries, network: Network, shapes: dict[Key, Any]) -> None:
        self.storage, self.network = storage, network
        self._widths = {k: prod(s) // storage.shape[k] for k, s in shapes.items() if k != "core"}  # type: ignore[index]
        self._first = min(int(key) for key in self._widths)
        self._memo = Memo()
        self.work = 4 * len(storage.values) * len(storage.shape) * sum(self._widths.values())
        self.work += len(storage.values) * len(storage.shape) * prod(shapes.get("core", (0,)))
        self.workspace = len(storage.values) * len(self._widths) * (4 * len(storage.shape) + 16)

    def each_group(
        self, parts: Blocks, mode: int, function: Callable[[SliceGroup, Design], T]
    ) -> list[T]:
        """Return ``function(group, design)`` for each group of slices of this mode, in parallel."""
        design = self.network.design(parts, mode, self._memo)
        groups = self.storage.groups(mode, GROUP_CELLS)
        shares = in_shares(
            lambda share: [function(group, design(group.cells)) for group in share], groups
        )
        return [result for share in shares for result in share]

    def cross(self, parts: Blocks, key: Key) -> Array:
        others = [part for name, part in parts.items() if name != key]
        return self._memo(key, [None, *others], lambda: self._pass(parts, key, None))[0][0]

    def contract(self, parts: Blocks, key: Key, request: Request, stale: bool) -> list[Array]:
        sources = [request, *parts.values()]
        return self._memo(key, sources, lambda: self._pass(parts, key, request))[0]

    def score(self, parts: Blocks, key: Key, request: Request) -> Array:
        self._memo.clear(key)
        scored = replace(request, scored=True)
        sources = [request, *parts.values()]
        return self._memo(key, sources, lambda: self._pass(parts, key, scored))[1]

    def slice_sums(self, parts: Blocks, mode: int, request: Request) -> Array:
        along = mode if mode in parts else self._first
        rows, size = self.network.padded_rows(parts, along, self._memo), self.storage.shape[mode]

        def visit(group: SliceGroup, design: Design) -> tuple[Array, Array]:
            return group.cells[mode], _requested(request, group, rows, design)

        sums = np.zeros(size)
        for index, values in self.each_group(parts, along, visit):
            np.add.at(sums, index, values)
        return sums

    def row_grams(self, parts: Blocks, mode: int, request: Request, design: Blocks) -> Array:
        rows, width = self.network.padded_rows(parts, mode, self._memo), self._widths[mode]
        grams = np.zeros((len(rows), width, width))
        other = None if design is parts else self.network.design(design, mode, Memo())

        def visit(group: SliceGroup, own: Design) -> None:
            weights = _requested(request, group, rows, own)
            row_grams(
                group.starts, weights, other(group.cells) if other else own, grams[group.rows]
            )

        self.each_group(parts, mode, visit)
        return grams

    def _pass(self, parts: Blocks, key: Key, request: Request | None) -> tuple[list[Array], Array]:
        mode = key if isinstance(key, int) else self._first
        rows = self.network.padded_rows(parts, mode, self._memo) if request else ()
        size, width = self.storage.shape[mode], self._widths[mode]
        count = request.count if request else 1
        results = [blank(size, width) for _ in range(count * (mode == key))]

        def visit(
            group: SliceGroup, design: Design
        ) -> tuple[Array, tuple[Array, ...], tuple[float, ...]]:
            arrays: tuple[Array, ...] = (group.values,)
            sums: tuple[float, ...] = ()
            if request:
                model = row_products(group.starts, rows[group.rows], design)
                arrays, sums = request(group.values, model, group.weights)
            for result, array in zip(results, arrays, strict=False):
                row_sums(group.starts, array, design, result[group.rows])
            return group.cells, () if results else arrays, sums

        if request or mode == key:
            visits = self.each_group(parts, mode, visit)
        else:
            visits = [
                (group.cells, (group.values,), ())
                for group in self.storage.groups(mode, GROUP_CELLS)
            ]
        sums = np.sum([sums for _, _, sums in visits], axis=0)
        if mode == key:
            return [self.network.from_rows(r[:, :width], parts[key]) for r in results], sums

        def scatter(share: Sequence[Any]) -> list[Array]:
            return [
                self.network.scatter(parts, [(cells, arrays[n]) for cells, arrays, _ in share])
                for n in range(count)
            ]

        return [sum(pieces) for pieces in zip(*in_shares(scatter, visits), strict=True)], sums


def _requested(request: Request, group: SliceGroup, rows: Array, design: Design) -> Array:
    """Return the request's one array at the group's cells."""
    model = row_products(group.starts, rows[group.rows], design)
    return request(group.values, model, group.weights)[0][0]
