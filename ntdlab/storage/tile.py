"""A dense piece of data that is at hand, in memory or on a device, seen as a matrix."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from math import prod
from typing import Any, Literal

import numpy as np

from ..algebra.arrays import Array, Split, beside, namespace, other_axes, to_host
from ..algebra.threads import in_shares, slices
from .summary import Summary

Operand = Literal["values", "weights", "weighted values"]
Visit = tuple[tuple[Array, ...], tuple[float, ...]]
"""What some cells give: the arrays to contract, and the sums to add up."""
Cellwise = Callable[[Array, Array, Array | None], Visit]
"""A function of the data, the model and the weights."""

HOST_PATCH = 1 << 16
"""Cells handled at a time: a patch of the model and its temporaries stay in a core's cache."""
DEVICE_PATCH = 1 << 26
PARALLEL_PATCHES = 4


@dataclass(frozen=True)
class _Matrix:
    """The tile with the modes of one side along the rows and those of the other along columns."""

    values: Array
    weights: Array | None
    modes: Split
    """Each side's modes, in memory order."""
    row_side: int


class Tile:
    """Values, which are zero wherever the weights are, and weights of at most 1 or None."""

    def __init__(self, values: Array, weights: Array | None, parallel: bool = True) -> None:
        self.values, self.weights, self.xp = values, weights, namespace(values)
        self.axes = memory_order(values)
        self._on_host = self.xp is np
        self._parallel = parallel and self._on_host
        self._patch = HOST_PATCH if self._on_host else DEVICE_PATCH
        self._matrices: dict[Split, _Matrix] = {}

    def product(self, split: Split, side: int, other: Array, of: Operand = "values") -> Array:
        """Contract the data with a model's ``other`` side; the result is shaped like ``side``."""
        matrix = self._matrix(split)
        other, weights = self._flatten(other, matrix, 1 - side), matrix.weights
        if of == "values" or weights is None or (of != "weights" and weights.dtype == self.xp.bool):
            values = matrix.values.mT if side == matrix.row_side else matrix.values
            return self._unflatten(other @ values, matrix, side)

        def visit(r: slice, c: slice) -> Visit:
            patch = self._numeric(weights[r, c])
            return (patch if of == "weights" else patch * matrix.values[r, c],), ()

        return self._by_patches(matrix, side, other, visit, 1)[0][0]

    def scan(
        self, split: Split, sides: Sequence[Array], side: int, cellwise: Cellwise, count: int
    ) -> tuple[tuple[Array, ...], Array]:
        """Like `product` for ``count`` cellwise functions of data and model, and their sums.

        The model is formed a patch at a time and never whole.
        """
        matrix = self._matrix(split)
        flat = [self._flatten(sides[n], matrix, n) for n in (0, 1)]
        left, right = flat[matrix.row_side].mT, flat[1 - matrix.row_side]

        def visit(r: slice, c: slice) -> Visit:
            weights = None if matrix.weights is None else self._numeric(matrix.weights[r, c])
            return cellwise(matrix.values[r, c], left[r, :] @ right[:, c], weights)

        return self._by_patches(matrix, side, flat[1 - side], visit, count)

    def _by_patches(
        self,
        matrix: _Matrix,
        side: int,
        other: Array,
        visit: Callable[[slice, slice], Visit],
        count: int,
    ) -> tuple[tuple[Array, ...], Array]:
        """Contract the ``count`` arrays that ``visit`` gives for each patch, and add its sums."""
        by_rows, (height, width) = side == matrix.row_side, matrix.values.shape
        columns = slices(width, max(self._patch // 64, self._patch // height))
        rows = slices(height, self._patch // (columns[0].stop - columns[0].start))
        tall, shape = len(rows) >= len(columns), (other.shape[0], height if by_rows else width)

        def zeros() -> list[Array]:
            return [
                self.xp.zeros(shape, dtype=other.dtype, device=other.device) for _ in range(count)
            ]

        # Threads that own separate stretches of the result share it; others add theirs up later.
        shared = zeros() if tall == by_rows else None

        def run(share: Sequence[slice]) -> tuple[list[Array], list[tuple[float, ...]]]:
            results, sums = shared or zeros(), []
            for r in share if tall else rows:
                for c in columns if tall else share:
                    arrays, patch_sums = visit(r, c)
                    sums.append(patch_sums)
                    for result, array in zip(results, arrays, strict=True):
                        if by_rows:
                            result[:, r] += other[:, c] @ array.mT
                        else:
                            result[:, c] += other[:, r] @ array
            return results, sums

        parallel = self._parallel and len(rows) * len(columns) >= PARALLEL_PATCHES
        shares = in_shares(run, rows if tall else columns, parallel)
        results = shared or [sum(a[1:], a[0]) for a in zip(*(r for r, _ in shares), strict=True)]
        sums = np.add.reduce([row for _, rows_of_sums in shares for row in rows_of_sums])
        return tuple(self._unflatten(result, matrix, side) for result in results), sums

    def summary(self) -> Summary:
        """Describe the observed cells."""
        values, weights = (
            None if a is None else self.xp.reshape(self.xp.permute_dims(a, self.axes), (-1,))
            for a in (self.values, self.weights)
        )
        assert values is not None

        def run(share: Sequence[slice]) -> Summary:
            with np.errstate(over="ignore", invalid="ignore"):
                pieces = (
                    Summary.of(values[s], None if weights is None else self._numeric(weights[s]))
                    for s in share
                )
                return sum(pieces, Summary())

        pieces = slices(values.shape[0], 2 * self._patch)
        return sum(in_shares(run, pieces, self._parallel and len(pieces) > 16), Summary())

    def observed_slices(self) -> list[np.ndarray]:
        """Return, for each mode, which of its slices hold an observed cell."""
        assert self.weights is not None
        seen, order = self.xp.astype(self.weights, self.xp.bool, copy=False), len(self.axes)
        return [to_host(self.xp.any(seen, axis=other_axes(order, n))) for n in range(order)]

    def _numeric(self, weights: Array) -> Array:
        return self.xp.astype(weights, self.values.dtype, copy=False)

    def _matrix(self, split: Split) -> _Matrix:
        """Return the matrix of this split: a view when each side is contiguous in memory."""
        if split not in self._matrices:
            first, second = (tuple(n for n in self.axes if n in side) for side in split)
            row_side = int(self.axes[0] in second)
            rows, columns = (second, first) if row_side else (first, second)
            height = prod(self.values.shape[n] for n in rows)

            def arrange(array: Array) -> Array:
                return self.xp.reshape(self.xp.permute_dims(array, rows + columns), (height, -1))

            weights = None if self.weights is None else arrange(self.weights)
            self._matrices = {
                split: _Matrix(arrange(self.values), weights, (first, second), row_side)
            }
        return self._matrices[split]

    def _flatten(self, tensor: Array, matrix: _Matrix, side: int) -> Array:
        """Turn a side from (inner, *modes in order) to (inner, modes in memory order)."""
        if tensor.ndim == 2:
            return tensor
        modes = matrix.modes[side]
        if (ordered := tuple(sorted(modes))) != modes:
            tensor = self.xp.permute_dims(tensor, (0, *(1 + ordered.index(n) for n in modes)))
        return self.xp.reshape(tensor, (tensor.shape[0], -1))

    def _unflatten(self, flat: Array, matrix: _Matrix, side: int) -> Array:
        modes = matrix.modes[side]
        if len(modes) == 1:
            return flat
        tensor = self.xp.reshape(flat, (-1, *(self.values.shape[n] for n in modes)))
        if (ordered := tuple(sorted(modes))) != modes:
            tensor = self.xp.permute_dims(tensor, (0, *(1 + modes.index(n) for n in ordered)))
        return tensor


def memory_order(array: Any) -> tuple[int, ...]:
    """Return the axes from the slowest in memory to the fastest."""
    if not isinstance(array, np.ndarray) or array.flags.c_contiguous:
        return tuple(range(array.ndim))
    return tuple(sorted(range(array.ndim), key=lambda n: -abs(array.strides[n])))


@dataclass(frozen=True)
class Preparation:
    """How raw values and a raw mask become a `Tile`. Clean floating-point data is not copied.

    Attributes:
        dtype: The working precision, by name.
        has_nan: Whether to look for NaN, which marks a missing cell.
        exponent: The values are divided by two to this power.
        heaviest: The weights are divided by this.
    """

    dtype: str
    has_nan: bool = False
    exponent: int = 0
    heaviest: float = 1.0

    def __call__(self, values: Array, mask: Array | None, parallel: bool = True) -> Tile:
        xp = namespace(values)
        if isinstance(values, np.ma.MaskedArray):
            values, mask = np.ma.getdata(values), ~np.ma.getmaskarray(values) * _or_true(mask)
        values = xp.astype(values, dtype := getattr(xp, self.dtype), copy=False)
        weights = None
        if mask is not None:
            weights = beside(np.array(mask), values) if _crosses(mask, values) else mask
            weights = xp.broadcast_to(weights, values.shape)
            if weights.dtype != xp.bool:
                if not bool(xp.all((weights >= 0) & xp.isfinite(weights))):
                    raise ValueError("mask must be boolean, or finite and nonnegative weights")
                if xp.isdtype(weights.dtype, "integral"):
                    weights = xp.astype(weights, dtype)
                weights = xp.astype(weights / self.heaviest, dtype, copy=False)
        if self.has_nan:
            present = ~xp.isnan(values)
            weights = present if weights is None else _keep(weights, present)
        if weights is not None:
            values = _keep(values, xp.astype(weights, xp.bool, copy=False))
        if self.exponent:
            half = self.exponent // 2  # the whole power may not fit in float32
            values = values * 2.0**-half
            values *= 2.0 ** (half - self.exponent)
        if xp is np:
            axes = memory_order(values)
            values, weights = (_laid_out(array, axes) for array in (values, weights))
        return Tile(values, weights, parallel)


def _or_true(mask: Array | None) -> Array:
    return True if mask is None else mask


def _crosses(mask: Array, values: Array) -> bool:
    """Whether the mask is on the host and the values are not."""
    return isinstance(mask, np.ndarray) and not isinstance(values, np.ndarray)


def _keep(array: Array, where: Array) -> Array:
    """Return ``array`` with zeros outside ``where``."""
    xp = namespace(array)
    if array.dtype == xp.bool:
        return array & where
    if xp is np:  # On the bits, NaN times zero is zero; `where` would branch at every cell.
        return (array.view(f"u{array.itemsize}") * where).view(array.dtype)
    return xp.where(where, array, 0)


def _laid_out(array: Array | None, axes: tuple[int, ...]) -> Array:
    """Return ``array`` without gaps in memory, its axes stored in this order."""
    if array is None:
        return None
    return np.ascontiguousarray(array.transpose(axes)).transpose(np.argsort(axes))
