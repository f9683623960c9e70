"""CP's exact block problems under weights, where each row of a factor has its own Gram matrix."""

from math import prod

import numpy as np

from ...algebra.arrays import Array, Blocks, Key
from ...algebra.memo import Memo
from ...models import Model
from ...storage.dense import Tiled
from .dense import DenseContractions

WIDEST = 24
"""Past this rank, the pairs of components cost more than the iterations that they save."""
SMALL_WORKSPACE = 40e6


class WeightedContractions:
    """``L*(w x)`` and ``L* w L`` for a CP model.

    Entry (r, s) of row i's Gram matrix is the contraction of the weights with the products of
    columns r and s of the other factors. So it is the cross term of a CP model of those pairs.
    """

    def __init__(self, storage: Tiled, model: Model) -> None:
        shapes, network = model.part_shapes, model.network
        rank = shapes[0][1]
        self._pairs = np.triu_indices(rank)
        count = len(self._pairs[0])
        self._places = np.empty((rank, rank), np.intp)
        self._places[self._pairs] = self._places.T[self._pairs] = np.arange(count)
        paired = {key: (size, count) for key, (size, _) in shapes.items()}
        self._data = DenseContractions(storage, network, shapes, of="weighted values")
        self._weights = DenseContractions(storage, network, paired, of="weights")
        self._memo = Memo()
        self.work: float = self._data.work + self._weights.work
        grams = 2 * rank**2 * sum(storage.shape) * storage.dtype.itemsize
        self.workspace = self._data.workspace + self._weights.workspace + grams
        allowed = max(SMALL_WORKSPACE, prod(storage.shape) * storage.dtype.itemsize / 3)
        self.pays = rank <= WIDEST and self.workspace <= allowed

    def cross(self, parts: Blocks, key: Key) -> Array:
        return self._data.cross(parts, key)

    def row_grams(self, parts: Blocks, key: Key) -> Array:
        first, second = self._pairs
        paired = {
            n: self._memo(n, (part,), lambda part=part: (part.T[first] * part.T[second]).T)  # type: ignore[misc]
            for n, part in parts.items()
        }
        return self._weights.cross(paired, key).take(self._places, axis=1)
