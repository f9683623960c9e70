"""A sample of the observed cells, on which fits are compared at a cost that does not grow."""

from dataclasses import dataclass
from math import prod

import numpy as np

from ...algebra.arrays import Array
from ...storage.entries import Entries
from ...storage.observations import Observations
from ..observed import tiles, weights_of

SAMPLED = 20_000
"""About this many cells are drawn, which gives a variance to about 1%."""
HEAVY_TAILS = 4.5
"""Noise of greater kurtosis is not even. A normal has 3, and a Laplace distribution 6."""
UNEVEN = 0.25
"""Nor is it if the variances of a mode's slices spread by more than this share, beyond chance.
Our choice: about where the largest of them begins to pass the noise edge."""


@dataclass(frozen=True)
class CellSample:
    """Observed cells, each with its value, its weight, and the number of cells that it stands for.

    Large cells are drawn more often, so that a few that dominate the loss are never missed. A sum
    weighted by ``counts`` estimates that over all cells (Horvitz & Thompson, 1952).
    """

    cells: Array
    values: Array
    weights: Array
    counts: Array

    @classmethod
    def of(cls, data: Observations, rng: np.random.Generator) -> "CellSample":
        """Draw from ``data`` in one pass; small data is taken whole."""
        storage, summary = data.storage, data.summary
        listed = len(storage.values) if isinstance(storage, Entries) else summary.count

        def draw(values: Array, weights: Array) -> tuple[Array, Array]:
            chances = SAMPLED * (1 / listed + np.square(values, dtype=float) / summary.squares / 2)
            drawn = np.nonzero((rng.random(values.shape) < chances) & (weights > 0))
            return drawn, 1 / np.minimum(chances[drawn], 1)

        pieces = []
        if isinstance(storage, Entries):
            values, weights = storage.values, weights_of(storage)
            (at,), counts = draw(values, weights)
            pieces.append((storage.cells[:, at], values[at], weights[at], counts))
            if storage.background:
                pieces.append(_zeros(storage, rng))
        else:
            for region, values, weights in tiles(storage):
                at, counts = draw(values, weights)
                cells = np.array(at) + [[cut.start or 0] for cut in region]
                pieces.append((cells, values[at], weights[at], counts))
        cells, values, weights, counts = map(np.hstack, zip(*pieces, strict=True))
        return cls(cells.astype(np.int32), values.astype(float), weights * data.heaviest, counts)

    def is_even(self, squares: Array) -> bool:
        """Whether these squared residuals are like white noise: light tails, and one variance."""
        counts = self.counts
        if not (mean := np.average(squares, weights=counts)):
            return True
        kurtosis = np.average((squares / mean) ** 2, weights=counts)
        for index in self.cells:
            total = np.bincount(index, counts)
            seen = total > 0
            variances = np.bincount(index, counts * squares)[seen] / total[seen] / mean
            chance = (kurtosis - 1) * np.mean(
                np.bincount(index, counts**2)[seen] / total[seen] ** 2
            )
            if variances.var() - 2 * chance > UNEVEN**2:
                return False
        return bool(kurtosis < HEAVY_TAILS)


def _zeros(storage: Entries, rng: np.random.Generator) -> tuple[Array, Array, Array, Array]:
    """Draw unlisted zeros in the slices of the listed cells, where alone a model is large."""
    listed = len(storage.values)
    cells = np.array([rng.choice(index, SAMPLED) for index in storage.cells])
    shares = (np.bincount(own)[new] / listed for own, new in zip(storage.cells, cells, strict=True))
    chances = prod(shares, start=np.ones(SAMPLED))
    # Flat positions may wrap around in a vast tensor; a chance collision only drops one draw.
    strides = np.cumprod((1, *storage.shape[:-1]), dtype=np.uint64)
    drawn, taken = (strides @ own.astype(np.uint64) for own in (cells, storage.cells))
    zero = ~np.isin(drawn, taken)
    weights = np.full(zero.sum(), storage.background)
    return cells[:, zero], 0 * weights, weights, 1 / (SAMPLED * chances[zero])
