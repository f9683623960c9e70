"""The Tucker network, ``S x_1 A(1) ... x_N A(N)`` (Kim & Choi, eq. 10)."""

from collections.abc import Callable, Collection
from math import prod
from typing import TYPE_CHECKING

import numpy as np

from ..algebra.arrays import Array, Blocks, Key, Split, other_axes
from ..algebra.kronecker import Kronecker
from ..algebra.memo import Memo
from ..algebra.products import from_front, mode_products, to_front, unfold
from .network import Bond, Network, factor_gram

if TYPE_CHECKING:
    from ..kernels.sparse_products import Design


class Tucker(Network):
    """A dense core and a (size, rank) factor per mode. A mode left whole has no part at all.

    Side 0 is one factor, the pivot; side 1 is the core times the other factors.
    """

    def split(self, parts: dict[Key, tuple[int, ...]], axes: tuple[int, ...]) -> Split:
        """Pivot on a low rank in a long mode; only a mode at an end of memory needs no copy."""

        def cost(mode: int) -> float:
            size, rank = parts[mode]
            flops = rank + rank / size * (50 + 2 * sum(parts[n][1] for n in modes))
            return flops * (1 if mode in (axes[0], axes[-1]) else 20)

        modes = [mode for mode in reversed(axes) if mode in parts]
        pivot = min(modes, key=cost)
        return (pivot,), other_axes(self.order, pivot)

    def side(self, parts: Blocks, split: Split, side: int) -> Array:
        (pivot,), modes = split
        if side == 0:
            return parts[pivot].T
        return mode_products(to_front(parts["core"], pivot), [None, *map(parts.get, modes)])

    def pull_back(self, parts: Blocks, split: Split, key: Key, product: Array) -> Array:
        (pivot,), modes = split
        if key == pivot:
            return product.T
        factors = {n: parts[n] for n in modes if n in parts and n != key}
        # A slab of the data may be thinner than a rank; then that factor shrinks the core instead.
        thin = {n: a for n, a in factors.items() if a.shape[0] < a.shape[1] and key != "core"}
        transposes = [factors[n].T if n in factors and n not in thin else None for n in modes]
        projected = from_front(mode_products(product, [None, *transposes]), pivot)
        if isinstance(key, str):
            return projected
        core = mode_products(parts["core"], [thin.get(n) for n in range(self.order)])
        return (unfold(core, key) @ unfold(projected, key).T).T

    def gram(self, parts: Blocks, key: Key, memo: Memo) -> Kronecker:
        """Return the two Gram expressions of eqs. 22 and 26."""
        others = Kronecker(
            tuple(
                factor_gram(parts, mode, memo) if mode in parts and mode != key else None
                for mode in range(self.order)
            )
        )
        if isinstance(key, str):
            return others
        return Kronecker((None, unfold(parts["core"], key) @ unfold(others(parts["core"]), key).T))

    def design(self, parts: Blocks, mode: int, memo: Memo) -> Callable[[Array], "Design"]:
        from ..kernels.sparse_products import Design, kronecker_rows

        whole, factors = self._groups(parts, mode)
        core = np.ascontiguousarray(parts["core"].transpose(*whole, *factors, mode), float)
        slabs = core.reshape(prod(core.shape[: len(whole)]), -1, core.shape[-1])

        def rows(cells: Array) -> Design:
            out = np.empty((cells.shape[1], core.shape[-1]))
            for some, products in kronecker_rows(factors, cells, np.ones(len(out))):
                if whole:
                    own = slabs[self._slab(parts, whole, cells[:, some])]
                    out[some] = (products[:, None] @ own)[:, 0]
                else:
                    out[some] = products @ slabs[0]
            return Design.of(out)

        return rows

    def scatter(self, parts: Blocks, pieces: list[tuple[Array, Array]]) -> Array:
        from ..kernels.sparse_products import add_rows, kronecker_rows

        whole, factors = self._groups(parts)
        modes = [*whole, *factors]
        core = np.zeros([parts["core"].shape[n] for n in modes])
        # With no mode left whole, a matrix product takes care of the last factor.
        last = None if whole else factors.pop(modes[-1])
        flat = core.reshape(-1, prod(core.shape[len(whole) if whole else -1 :]))
        for cells, values in pieces:
            for some, products in kronecker_rows(factors, cells, values):
                if last is None:
                    add_rows(flat, self._slab(parts, whole, cells[:, some]), products)
                else:
                    flat += products.T @ last[cells[modes[-1], some]]
        return core.transpose(np.argsort(modes))

    def cut(self, key: Key, parts: Blocks, region: tuple[slice, ...]) -> tuple[object, ...]:
        if isinstance(key, int):
            return super().cut(key, parts, region)
        return tuple(slice(None) if mode in parts else region[mode] for mode in range(self.order))

    def bonds(self, keys: Collection[Key]) -> list[Bond]:
        return [((mode, 1), ("core", mode)) for mode in range(self.order) if mode in keys]

    def _groups(self, parts: Blocks, skip: int = -1) -> tuple[list[int], dict[int, Array]]:
        """Return the modes left whole, and the row-major factors apart from that of ``skip``."""
        whole = [n for n in range(self.order) if n not in parts]
        modes = (n for n in range(self.order) if n in parts and n != skip)
        return whole, {n: np.ascontiguousarray(parts[n], float) for n in modes}

    def _slab(self, parts: Blocks, whole: list[int], cells: Array) -> Array:
        """Return each cell's position among the modes left whole."""
        return np.ravel_multi_index(tuple(cells[whole]), [parts["core"].shape[n] for n in whole])
