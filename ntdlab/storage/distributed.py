"""Dask storage: each chunk is a tile that stays on its worker."""

from collections.abc import Callable, Iterable
from functools import cached_property
from math import prod
from typing import Any

import dask
import dask.array
from dask.array.core import slices_from_chunks

from ..algebra.threads import borrow_blas_threads
from ..checks.memory import available_memory
from .dense import Region, Tiled, _nothing
from .tile import Tile


class Distributed(Tiled):
    """A Dask array, on whichever scheduler is current.

    Everything kept on a worker is the result of a task, so a cluster recomputes what a lost worker
    held. Tiles are prepared once and held, unless that would overfill a single machine.
    """

    @cached_property
    def _tiles(self) -> list[tuple[Region, Any]]:
        chunks = self.source.to_delayed().ravel()
        masks = [None] * len(chunks)
        if self.mask is not None:
            mask = dask.array.broadcast_to(dask.array.asarray(self.mask), self.shape)
            masks = mask.rechunk(self.source.chunks).to_delayed().ravel()
        prepare = dask.delayed(_prepare, name="tile")
        tiles = [
            (region, prepare(self.preparation.within(region).__call__, chunk, mask))
            for region, chunk, mask in zip(
                slices_from_chunks(self.source.chunks), chunks, masks, strict=True
            )
            if all(cut.stop > cut.start for cut in region)
        ]
        on_cluster = hasattr(dask.base.get_scheduler(), "__self__")
        fits = 3 * prod(self.shape) * self.dtype.itemsize < available_memory()
        return _run(dask.persist, tiles) if on_cluster or fits else tiles

    @property
    def tile_shape(self) -> tuple[int, ...]:
        return tuple(self.source.chunksize)

    def tiles(self) -> Iterable[tuple[Region, Any]]:
        return self._tiles

    def keep(self, function: Callable[[Tile, Any], Any], argument: Callable[[Region], Any]) -> Any:
        return _run(dask.persist, _tasks(function, argument, self._tiles))

    def collect(
        self,
        function: Callable[[Any, Any], Any],
        argument: Callable[[Region], Any] = _nothing,
        kept: Any = None,
    ) -> Iterable[tuple[Region, Any]]:
        return _run(dask.compute, _tasks(function, argument, kept or self._tiles))

    def fetch(self, function: Callable[[Tile, Any], Any]) -> Iterable[tuple[Region, Any]]:
        return (result for tile in self._tiles for result in self.collect(function, kept=[tile]))


def _prepare(preparation: Callable[..., Tile], chunk: Any, mask: Any) -> Tile:
    return preparation(chunk, mask, parallel=False)


class _Call:
    """A function with its argument, which Dask must send as it is and not search for tasks."""

    def __init__(self, function: Callable[[Any, Any], Any], argument: Any) -> None:
        self.function, self.argument = function, argument

    def __call__(self, item: Any) -> Any:
        return self.function(item, self.argument)


def _tasks(
    function: Callable[[Any, Any], Any],
    argument: Callable[[Region], Any],
    items: list[tuple[Region, Any]],
) -> list[tuple[Region, Any]]:
    return [
        (region, dask.delayed(_Call(function, argument(region)), name="contract")(item))
        for region, item in items
    ]


def _run(how: Callable[..., Any], tasks: list[tuple[Region, Any]]) -> list[tuple[Region, Any]]:
    regions, delayed = zip(*tasks, strict=True)
    with borrow_blas_threads():
        return list(zip(regions, how(*delayed, optimize_graph=False), strict=True))
