"""Contractions of a network with a list of cells. Memory follows the cells and the ranks."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from math import prod
from typing import Any, TypeVar

import numpy as np

from ..algebra.arrays import Array, Blocks, Key
from ..algebra.memo import Memo
from ..algebra.threads import in_shares
from ..models.cellwise import Design, blank, row_products, row_sums
from ..models.network import Network
from ..tensors.entries import Entries, Run
from .request import Request

T = TypeVar("T")
RUN_CELLS = 1 << 15
"""About how many cells are handled at a time."""


class SparseContractions:
    """Passes over the listed cells, slice by slice of one mode so that threads never collide."""

    def __init__(self, storage: Entries, network: Network, shapes: dict[Key, Any]) -> None:
        self.storage, self.network = storage, network
        self._widths = {k: prod(s) // storage.shape[k] for k, s in shapes.items() if k != "core"}  # type: ignore[index]
        self._first = min(int(key) for key in self._widths)
        self._memo = Memo()
        self.work = 4 * len(storage.values) * len(storage.shape) * sum(self._widths.values())
        self.workspace = len(storage.values) * len(self._widths) * (4 * len(storage.shape) + 16)
        """About how many bytes the passes need."""

    def each_run(self, parts: Blocks, mode: int, function: Callable[[Run, Design], T]) -> list[T]:
        """Return ``function(run, design)`` for each run of slices of this mode, in parallel."""
        design = self.network.design(parts, mode, self._memo)
        runs = self.storage.runs(mode, RUN_CELLS)
        shares = in_shares(lambda share: [function(run, design(run.cells)) for run in share], runs)
        return [result for share in shares for result in share]

    def cross(self, parts: Blocks, key: Key) -> Array:
        """Return ``L*(x)`` for this part."""
        others = [part for name, part in parts.items() if name != key]
        return self._memo(key, [None, *others], lambda: self._pass(parts, key, None))[0][0]

    def contract(self, parts: Blocks, key: Key, request: Request, stale: bool) -> list[Array]:
        """Return ``L*`` of each array of the request."""
        sources = [request, *parts.values()]
        return self._memo(key, sources, lambda: self._pass(parts, key, request))[0]

    def score(self, parts: Blocks, key: Key, request: Request) -> Array:
        """Return the request's sums, and have its arrays ready for `contract` at this part."""
        self._memo.clear(key)
        scored = replace(request, scored=True)
        sources = [request, *parts.values()]
        return self._memo(key, sources, lambda: self._pass(parts, key, scored))[1]

    def _pass(self, parts: Blocks, key: Key, request: Request | None) -> tuple[list[Array], Array]:
        mode = key if isinstance(key, int) else self._first
        rows = self.network.padded_rows(parts, mode, self._memo) if request else ()
        size, width = self.storage.shape[mode], self._widths[mode]
        count = request.count if request else 1
        results = [blank(size, width) for _ in range(count * (mode == key))]

        def visit(run: Run, design: Design) -> tuple[Array, tuple[Array, ...], tuple[float, ...]]:
            arrays: tuple[Array, ...] = (run.values,)
            sums: tuple[float, ...] = ()
            if request:
                model = row_products(run.starts, rows[run.rows], design)
                arrays, sums = request(run.values, model, run.weights)
            for result, array in zip(results, arrays, strict=False):
                row_sums(run.starts, array, design, result[run.rows])
            return run.cells, () if results else arrays, sums

        if request or mode == key:
            visits = self.each_run(parts, mode, visit)
        else:
            visits = [(run.cells, (run.values,), ()) for run in self.storage.runs(mode, RUN_CELLS)]
        sums = np.sum([sums for _, _, sums in visits], axis=0)
        if mode == key:
            return [self.network.from_rows(r[:, :width], parts[key]) for r in results], sums

        def scatter(share: Sequence[Any]) -> list[Array]:
            return [
                self.network.scatter(parts, [(cells, arrays[n]) for cells, arrays, _ in share])
                for n in range(count)
            ]

        return [sum(pieces) for pieces in zip(*in_shares(scatter, visits), strict=True)], sums
