"""The tensor-train network, ``x[i, j, ...] = G1[:, i, :] G2[:, j, :] ...`` (Oseledets, 2011)."""

from collections.abc import Callable, Collection, Sequence
from math import prod
from typing import TYPE_CHECKING

import numpy as np

from ..algebra.arrays import Array, Blocks, Key, Split, namespace
from ..algebra.kronecker import Kronecker
from ..algebra.memo import Memo
from ..algebra.products import to_front
from .network import Bond, Network

if TYPE_CHECKING:
    from ..kernels.sparse_products import Design


class Train(Network):
    """One (left rank, size, right rank) TT core per mode; the two outer ranks are 1."""

    mode_axis = 1

    def split(self, parts: dict[Key, tuple[int, ...]], axes: tuple[int, ...]) -> Split:
        """Cut at the bond that makes the two sides smallest."""
        modes = tuple(range(self.order))
        sizes = [parts[mode][1] for mode in modes]
        cut = min(modes[1:], key=lambda n: parts[n][0] * (prod(sizes[:n]) + prod(sizes[n:])))
        return modes[:cut], modes[cut:]

    def side(self, parts: Blocks, split: Split, side: int) -> Array:
        chain = _chain([parts[mode] for mode in split[side]])
        sizes = [parts[mode].shape[1] for mode in split[side]]
        return namespace(chain).reshape(chain if side else to_front(chain, 2), (-1, *sizes))

    def pull_back(self, parts: Blocks, split: Split, key: Key, product: Array) -> Array:
        xp, side = namespace(product), self.side_of(split, key)
        if side == 0:
            product = xp.reshape(product, (product.shape[0], -1)).T
        if before := [parts[mode] for mode in split[side] if mode < int(key)]:
            left = xp.reshape(_chain(before), (-1, parts[key].shape[0]))
            product = left.T @ xp.reshape(product, (left.shape[0], -1))
        if after := [parts[mode] for mode in split[side] if mode > int(key)]:
            right = xp.reshape(_chain(after), (parts[key].shape[2], -1))
            product = xp.reshape(product, (-1, right.shape[1])) @ right.T
        return xp.reshape(product, parts[key].shape)

    def gram(self, parts: Blocks, key: Key, memo: Memo) -> Kronecker:
        left = right = np.ones((1, 1), parts[key].dtype)
        for mode in range(int(key)):
            left = np.tensordot(parts[mode], np.tensordot(left, parts[mode], 1), ((0, 1), (0, 1)))
        for mode in range(self.order - 1, int(key), -1):
            right = np.tensordot(parts[mode] @ right, parts[mode], ((1, 2), (1, 2)))
        return Kronecker((left if key else None, None, right if key != self.order - 1 else None))

    def design(self, parts: Blocks, mode: int, memo: Memo) -> Callable[[Array], "Design"]:
        from ..kernels.sparse_products import Design

        matrices = [np.ascontiguousarray(to_front(parts[n], 1)) for n in range(self.order)]
        width = matrices[mode][0].size

        def rows(cells: Array) -> Design:
            left = right = np.ones((cells.shape[1], 1, 1))
            for n in range(mode):
                left = left @ matrices[n][cells[n]]
            for n in range(self.order - 1, mode, -1):
                right = matrices[n][cells[n]] @ right
            return Design.of((left.mT * right.mT).reshape(cells.shape[1], width))

        return rows

    def bonds(self, keys: Collection[Key]) -> list[Bond]:
        return [((mode, 2), (mode + 1, 0)) for mode in range(self.order - 1)]


def _chain(cores: Sequence[Array]) -> Array:
    """Return neighbouring cores as one, shaped (left rank, all their sizes, right rank)."""
    xp, chain = namespace(cores[0]), cores[0]
    for core in cores[1:]:
        bond = core.shape[0]
        product = xp.reshape(chain, (-1, bond)) @ xp.reshape(core, (bond, -1))
        chain = xp.reshape(product, (chain.shape[0], -1, core.shape[2]))
    return chain
