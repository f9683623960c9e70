"""Contractions of a network with a list of cells. Memory follows the cells and the ranks."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from math import prod
from typing import Any, TypeVar

import numpy as np

from ..algebra.arrays import Array, Blocks, Key
from ..algebra.compiled import kernel
from ..algebra.memo import Memo
from ..algebra.threads import in_shares
from ..models.network import Network
from ..tensors.entries import Entries, Run
from .request import Request

T = TypeVar("T")
RUN_NUMBERS = 1 << 17
"""The size of the design matrix that is formed at a time."""


class SparseContractions:
    """Passes over the listed cells, slice by slice of one mode so that threads never collide."""

    def __init__(self, storage: Entries, network: Network, shapes: dict[Key, Any]) -> None:
        self.storage, self.network = storage, network
        self._widths = {k: prod(s) // storage.shape[k] for k, s in shapes.items() if k != "core"}  # type: ignore[index]
        self._first = min(int(key) for key in self._widths)
        self._memo = Memo()
        self.work = 10 * len(storage.values) * len(storage.shape) * sum(self._widths.values())
        self.workspace = len(storage.values) * len(self._widths) * (4 * len(storage.shape) + 16)
        """About how many bytes the passes need."""

    def each_run(self, parts: Blocks, mode: int, function: Callable[[Run, Array], T]) -> list[T]:
        """Return ``function(run, design)`` for each run of slices of this mode, in parallel."""
        design = self.network.design(parts, mode)
        runs = self.storage.runs(mode, max(4096, RUN_NUMBERS // self._widths[mode]))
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
        return self._memo(key, [request, *parts.values()], lambda: self._pass(parts, key, scored))[
            1
        ]

    def _pass(self, parts: Blocks, key: Key, request: Request | None) -> tuple[list[Array], Array]:
        mode = key if isinstance(key, int) else self._first
        rows = self.network.rows(parts[mode])
        count = request.count if request else 1
        results = [np.empty(rows.shape) for _ in range(count * (mode == key))]

        def visit(run: Run, design: Array) -> tuple[Array, tuple[Array, ...], tuple[float, ...]]:
            arrays: tuple[Array, ...] = (run.values,)
            sums: tuple[float, ...] = ()
            if request:
                model = row_products(run.starts, rows[run.rows], design)
                arrays, sums = request(run.values, model, run.weights)
            for result, array in zip(results, arrays, strict=False):
                _row_sums(run.starts, array, design, result[run.rows])
            return run.cells, () if results else arrays, sums

        if request or mode == key:
            visits = self.each_run(parts, mode, visit)
        else:
            visits = [(run.cells, (run.values,), ()) for run in self.storage.runs(mode, 4096)]
        sums = np.sum([sums for _, _, sums in visits], axis=0)
        if mode == key:
            return [self.network.from_rows(result, parts[key]) for result in results], sums

        def scatter(share: Sequence[Any]) -> list[Array]:
            return [
                self.network.scatter(parts, [(cells, arrays[n]) for cells, arrays, _ in share])
                for n in range(count)
            ]

        return [sum(pieces) for pieces in zip(*in_shares(scatter, visits), strict=True)], sums


@kernel
def row_products(starts: Array, rows: Array, design: Array) -> Array:
    """Return the model at each cell: its design row times its slice's row."""
    out = np.empty(len(design))
    for row in range(len(rows)):
        for cell in range(np.uintp(starts[row]), np.uintp(starts[row + 1])):
            total = 0.0
            for r in range(design.shape[1]):
                total += rows[row, r] * design[cell, r]
            out[cell] = total
    return out


@kernel
def _row_sums(starts: Array, values: Array, design: Array, out: Array) -> None:
    """Set each row of ``out`` to the sum of value times design row over that slice's cells."""
    for row in range(len(out)):
        for r in range(design.shape[1]):
            out[row, r] = 0.0
        for cell in range(np.uintp(starts[row]), np.uintp(starts[row + 1])):
            value = values[cell]
            for r in range(design.shape[1]):
                out[row, r] += value * design[cell, r]
