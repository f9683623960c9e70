"""The CP network, ``sum_r a_r o b_r o ...`` (Kim & Choi, eq. 4)."""

from collections.abc import Callable, Collection
from functools import reduce
from math import prod
from typing import TYPE_CHECKING

import numpy as np

from ..algebra.arrays import Array, Blocks, Key, Split, namespace, other_axes
from ..algebra.kronecker import Kronecker
from ..algebra.memo import Memo
from ..algebra.products import khatri_rao
from .network import Bond, Network, factor_gram

if TYPE_CHECKING:
    from ..kernels.sparse_products import Design

WEIGHTS = "core"
"""The key of a CP model's weights, which users know as its core."""


class CP(Network):
    """One (size, R) factor per mode, around a unit superdiagonal core that is never stored."""

    def split(self, parts: dict[Key, tuple[int, ...]], axes: tuple[int, ...]) -> Split:
        """Cut where the matrix is nearest to square, which keeps both sides small."""
        sizes = [parts[mode][0] for mode in axes]
        cut = min(range(1, self.order), key=lambda n: prod(sizes[:n]) + prod(sizes[n:]))
        return tuple(sorted(axes[:cut])), tuple(sorted(axes[cut:]))

    def side(self, parts: Blocks, split: Split, side: int) -> Array:
        return khatri_rao([parts[mode] for mode in split[side]])

    def pull_back(self, parts: Blocks, split: Split, key: Key, product: Array) -> Array:
        modes = split[self.side_of(split, key)]
        if len(modes) == 1:
            return product.T
        xp, rank, position = namespace(product), product.shape[0], modes.index(int(key))
        size = product.shape[position + 1]
        if after := [parts[mode] for mode in modes[position + 1 :]]:
            vectors = xp.reshape(khatri_rao(after), (rank, -1, 1))
            product = xp.reshape(product, (rank, -1, vectors.shape[1])) @ vectors
        if before := [parts[mode] for mode in modes[:position]]:
            vectors = xp.reshape(khatri_rao(before), (rank, 1, -1))
            product = vectors @ xp.reshape(product, (rank, -1, size))
        return xp.reshape(product, (rank, size)).T

    def gram(self, parts: Blocks, key: Key, memo: Memo) -> Kronecker:
        grams = [factor_gram(parts, mode, memo) for mode in range(self.order) if mode != key]
        return Kronecker((None, reduce(np.multiply, grams)))

    def design(self, parts: Blocks, mode: int, memo: Memo) -> Callable[[Array], "Design"]:
        from ..kernels.sparse_products import Design

        others, rank = other_axes(self.order, mode), parts[mode].shape[1]
        factors = tuple(self.padded_rows(parts, n, memo) for n in others)
        return lambda cells: Design(factors, tuple(cells[n] for n in others), rank)

    def bonds(self, keys: Collection[Key]) -> list[Bond]:
        weights: Bond = ((WEIGHTS, 0),) if WEIGHTS in keys else ()
        return [(*((mode, 1) for mode in range(self.order)), *weights)]
