"""What every tensor network offers to the data."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from dataclasses import dataclass
from typing import TYPE_CHECKING, ClassVar

import numpy as np

from ..algebra.arrays import (
    Array,
    Blocks,
    Key,
    Split,
    along,
    as_rows,
    from_rows,
    namespace,
    other_axes,
)
from ..algebra.kronecker import Kronecker
from ..algebra.memo import Memo

if TYPE_CHECKING:
    from ..kernels.sparse_products import Design

Bond = tuple[tuple[Key, int], ...]
"""The (key, axis) pairs that share one component index."""


@dataclass(frozen=True)
class Network(ABC):
    """A tensor that is linear in each of its parts: ``model = L(part)``.

    Dense data meets the network as a matrix, ``model = side(0)^T side(1)``, and sparse data meets
    it cell by cell through `design`. Sizes are read from the parts, so the same network serves a
    chunk of the data with its parts cut to match.
    """

    order: int
    mode_axis: ClassVar[int] = 0
    """The axis of a mode's part that runs along the data."""

    @abstractmethod
    def split(self, parts: dict[Key, tuple[int, ...]], axes: tuple[int, ...]) -> Split:
        """Choose the cheapest split for parts of these shapes and modes in this memory order."""

    def width(self, parts: dict[Key, tuple[int, ...]], split: Split) -> int:
        """Return the inner size of the two sides."""
        return parts[split[0][-1]][-1]

    @abstractmethod
    def side(self, parts: Blocks, split: Split, side: int) -> Array:
        """Return one side of the model, shaped (inner size, *sizes of that side's modes)."""

    @abstractmethod
    def pull_back(self, parts: Blocks, split: Split, key: Key, product: Array) -> Array:
        """Apply the adjoint of ``parts[key] -> its side`` to ``product``, shaped like that side."""

    @abstractmethod
    def gram(self, parts: Blocks, key: Key, memo: Memo) -> Kronecker:
        """Return ``L*L`` for this part."""

    @abstractmethod
    def design(self, parts: Blocks, mode: int, memo: Memo) -> Callable[[Array], "Design"]:
        """Return the function from (order, n) cells to what multiplies their `rows` there."""

    @abstractmethod
    def bonds(self, keys: Collection[Key]) -> list[Bond]:
        """Return the component indices, along which scale and order are arbitrary."""

    def scatter(self, parts: Blocks, pieces: list[tuple[Array, Array]]) -> Array:
        """Return ``L*`` of these (cells, values) for the part that belongs to no mode."""
        raise NotImplementedError

    def side_of(self, split: Split, key: Key) -> int:
        """Return the side that holds this part; a core goes with side 1."""
        return int(key not in split[0])

    def cut(self, key: Key, parts: Blocks, region: tuple[slice, ...]) -> tuple[object, ...]:
        """Return the subscript of this part that serves the data in ``region``."""
        assert isinstance(key, int)
        return along(self.mode_axis, region[key])

    def rows(self, part: Array) -> Array:
        """Return a mode's part as a row-major (size, width) matrix."""
        return as_rows(part, self.mode_axis)

    def padded_rows(self, parts: Blocks, mode: int, memo: Memo) -> Array:
        """Return `rows` as the compiled kernels read them."""
        from ..kernels.sparse_products import padded

        part = parts[mode]
        matrix = part if part.ndim == 2 else self.rows(part)
        return memo(("padded", mode), (part,), lambda: padded(matrix))

    def from_rows(self, rows: Array, like: Array) -> Array:
        """Undo `rows`."""
        return from_rows(rows, like, self.mode_axis)

    def slice_axis(self, keys: Collection[Key], mode: int) -> tuple[Key, int]:
        """Return the part and axis that run along this mode; for a mode left whole, the core's."""
        return (mode, self.mode_axis) if mode in keys else ("core", mode)

    def unfolded_design(self, parts: Blocks, mode: int) -> Array:
        """Return the (width, cells of a slice) matrix that `rows` turns into the unfolding."""
        shape, axis = list(parts[mode].shape), self.mode_axis
        shape[axis] = width = parts[mode].size // shape[axis]
        identity = self.from_rows(np.eye(width), np.empty(shape, parts[mode].dtype))
        return as_rows(self.reconstruct({**parts, mode: identity}), mode)

    def totals(self, parts: Blocks, key: Key) -> Array:
        """Return ``L*`` of a tensor of ones, broadcastable to the part: KL's denominator."""
        axis = self.mode_axis
        sums = {k: p if k == "core" else p.sum(axis, keepdims=True) for k, p in parts.items()}
        split = self._any_split(sums)
        return self.pull_back(sums, split, key, self._ones_product(sums, split, key))

    def squares_by_slice(self, parts: Blocks, mode: int) -> Array:
        """Return the sum of the tensor's squares in each slice of a mode, by its Gram operator."""
        key, axis = self.slice_axis(parts, mode)
        squares = parts[key] * self.gram(parts, key, Memo())(parts[key])
        return squares.sum(other_axes(squares.ndim, axis), float)

    def reconstruct(self, parts: Blocks) -> Array:
        """Return the whole tensor."""
        split = self._any_split(parts)
        first, second = (self.side(parts, split, side) for side in (0, 1))
        tensor = namespace(first).tensordot(first, second, axes=((0,), (0,)))
        return tensor.transpose(np.argsort(split[0] + split[1]))

    def at(self, parts: Blocks, cells: Array) -> Array:
        """Return the model's values at (order, n) cells."""
        mode = next(key for key in parts if isinstance(key, int))
        design, rows = self.design(parts, mode, Memo()), self.rows(parts[mode])
        values = np.empty(cells.shape[1])
        for start in range(0, len(values), step := 1 << 14):
            some = np.ascontiguousarray(cells[:, start : start + step], dtype=np.int32)
            values[start : start + step] = np.vecdot(design(some).matrix(), rows[some[mode]])
        return values

    def _any_split(self, parts: Blocks) -> Split:
        return self.split({k: p.shape for k, p in parts.items()}, tuple(range(self.order)))

    def _ones_product(self, sums: Blocks, split: Split, key: Key) -> Array:
        side = self.side_of(split, key)
        own, other = self.side(sums, split, side), self.side(sums, split, 1 - side)
        total = other.reshape(len(other), -1).sum(1)
        return total.reshape(-1, *[1] * (own.ndim - 1)) * np.ones_like(own)


def factor_gram(parts: Blocks, mode: int, memo: Memo) -> Array:
    """Return ``A^T A`` for the factor of this mode."""
    factor = parts[mode]
    return memo(("gram", mode), (factor,), lambda: factor.T @ factor)
