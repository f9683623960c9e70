"""Dense storage: one tile at hand, or slabs streamed from a file."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from math import prod
from typing import Any

import numpy as np

from ..algebra.arrays import Array, along, is_foreign, other_axes
from ..algebra.threads import slices
from .summary import Marginals, Summary
from .tile import Preparation, Tile, memory_order

Region = tuple[slice, ...] | None
"""Where a tile lies in the data; None for a tile that is all of it."""

SLAB_BYTES = 1 << 25


def _nothing(region: Region) -> None:
    return None


@dataclass(frozen=True, eq=False)
class Tiled(ABC):
    """Dense data in tiles. Functions travel to the tiles, and only small results travel back.

    Each function is called as ``function(tile, argument(region))``.
    """

    source: Array
    mask: Array | None
    preparation: Preparation

    background = 0.0
    """The weight of the cells that are not listed; dense data lists them all."""

    @property
    def shape(self) -> tuple[int, ...]:
        return tuple(self.source.shape)

    @property
    def dtype(self) -> np.dtype[Any]:
        return np.dtype(self.preparation.dtype)

    @property
    def weighted(self) -> bool:
        return self.mask is not None or self.preparation.has_nan

    @cached_property
    def axes(self) -> tuple[int, ...]:
        """The modes from the slowest in memory to the fastest."""
        return memory_order(self.source)

    @property
    def tile_shape(self) -> tuple[int, ...]:
        """The greatest extent of a tile along each mode."""
        return self.shape

    @property
    def tiles_kept(self) -> int:
        """For how many tiles `keep` holds results in this process."""
        return 1

    @abstractmethod
    def tiles(self) -> Iterable[tuple[Region, Any]]:
        """Return each tile with its place."""

    def keep(self, function: Callable[[Tile, Any], Any], argument: Callable[[Region], Any]) -> Any:
        """Call ``function`` on each tile and leave the results there, for `collect`."""
        return list(self.collect(function, argument))

    def collect(
        self,
        function: Callable[[Any, Any], Any],
        argument: Callable[[Region], Any] = _nothing,
        kept: Any = None,
    ) -> Iterable[tuple[Region, Any]]:
        """Return, with its place, the result of ``function`` on each tile or each kept result."""
        return ((region, function(item, argument(region))) for region, item in kept or self.tiles())

    def fetch(self, function: Callable[[Tile, Any], Any]) -> Iterable[tuple[Region, Any]]:
        """Like `collect`, for results so large that only one may be here at a time."""
        return self.collect(function)

    def prepared(self, **changes: Any) -> "Tiled":
        """Return the same source with these fields of its `Preparation` changed."""
        return replace(self, preparation=replace(self.preparation, **changes))

    def summary(self) -> Summary:
        """Describe the observed cells."""
        return sum((part for _, part in self.collect(lambda tile, _: tile.summary())), Summary())

    @cached_property
    def marginals(self) -> Marginals:
        """The sums over each slice."""
        totals = [np.zeros((2, size)) for size in self.shape]
        for region, found in self.collect(lambda tile, _: tile.marginals()):
            for mode, pair in enumerate(found):
                totals[mode][:, region[mode] if region else slice(None)] += pair
        return Marginals([pair[0] for pair in totals], [pair[1] for pair in totals])

    def scaled(self, scales: dict[int, np.ndarray]) -> "Tiled":
        """Return the data with each slice of these modes multiplied by its scale."""
        return self.prepared(scales=scales)

    def slices_along(self, mode: int, some: slice) -> "Dense":
        """Return these slices in memory, in float64 and in the same units."""
        where = along(mode, some)[:-1] + (slice(None),) * (len(self.shape) - mode - 1)
        pieces = (None if a is None else a[where] for a in (self.source, self.mask))
        values, mask = (a if a is None or is_foreign(a) else np.asanyarray(a) for a in pieces)
        return Dense(values, mask, replace(self.preparation, dtype="float64"))

    def observed_slices(self) -> list[np.ndarray]:
        """Return, for each mode, which of its slices hold an observed cell."""
        seen = [np.zeros(size, bool) for size in self.shape]
        for region, found in self.collect(lambda tile, _: tile.observed_slices()):
            for mode, flags in enumerate(found):
                seen[mode][region[mode] if region else ...] |= flags
        return seen

    def along(self, mode: int) -> tuple["Tiled", int]:
        """Return data, and a mode of it, with the unfolding that this has along ``mode``."""
        return self, mode


class Dense(Tiled):
    """An array in memory, or on a device where it stays."""

    @cached_property
    def tile(self) -> Tile:
        return self.preparation(self.source, self.mask)

    @property
    def axes(self) -> tuple[int, ...]:  # type: ignore[override]
        return self.tile.axes

    def tiles(self) -> Iterable[tuple[Region, Tile]]:
        return ((None, self.tile),)

    def sampled(self, mode: int, count: int, rng: np.random.Generator) -> "Dense":
        """Return about ``count`` slices, scaled so that their squared error estimates the whole.

        Large slices are drawn more often, so that a few that dominate the loss are not missed.
        """
        values, weights = self.tile.values, self.tile.weights
        axes = list(range(values.ndim))
        squares = np.einsum(values, axes, values, axes, [mode]).astype(float)
        chances = np.minimum(count * (1 / len(squares) + squares / squares.sum()) / 2, 1)
        drawn = np.flatnonzero(rng.random(len(chances)) < chances)
        scales = np.expand_dims(chances[drawn] ** -0.5, other_axes(values.ndim, mode))
        where = along(mode, drawn)
        mask = None if weights is None else weights[where]
        return Dense(values[where] * scales.astype(self.dtype), mask, Preparation(self.dtype.name))


class Streamed(Tiled):
    """A memory map, HDF5 dataset or Zarr array, read one slab at a time on every pass."""

    @cached_property
    def regions(self) -> list[tuple[slice, ...]]:
        """Slabs across the slowest modes, of whole chunks where the file has chunks."""
        chunks = getattr(self.source, "chunks", None) or (1,) * len(self.shape)
        regions = [tuple(slice(0, size) for size in self.shape)]
        cells, limit = prod(self.shape), SLAB_BYTES // self.dtype.itemsize
        for mode in self.axes:
            size, chunk = self.shape[mode], chunks[mode]
            step = max(1, limit * size // cells // chunk)
            cuts = [
                slice(s.start * chunk, min(s.stop * chunk, size))
                for s in slices(-(-size // chunk), step)
            ]
            regions = [
                (*region[:mode], cut, *region[mode + 1 :]) for region in regions for cut in cuts
            ]
            cells = cells // size * min(size, step * chunk)
            if cells <= 4 * limit:
                break
        return regions

    @property
    def tile_shape(self) -> tuple[int, ...]:
        return tuple(
            max(s.stop - s.start for s in cuts) for cuts in zip(*self.regions, strict=True)
        )

    @property
    def tiles_kept(self) -> int:
        return len(self.regions)

    def tiles(self) -> Iterator[tuple[Region, Tile]]:
        for region in self.regions:
            mask = None if self.mask is None else np.asarray(self.mask[region])
            yield region, self.preparation.within(region)(np.asarray(self.source[region]), mask)
