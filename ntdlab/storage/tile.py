"""A dense piece of data that is at hand, in memory or on a device, seen as a matrix."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from math import prod
from typing import Any, Literal

import numpy as np

from ..algebra.arrays import Array, Split, along, beside, namespace, on_axis, other_axes, to_host
from ..algebra.products import unfold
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
"""With fewer patches, waking a thread costs more than it saves."""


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
            values = matrix.values.T if side == matrix.row_side else matrix.values
            return self._unflatten(other @ values, matrix, side)

        def visit(r: slice, c: slice) -> Visit:
            patch = self._numeric(weights[r, c])
            return (patch if of == "weights" else patch * matrix.values[r, c],), ()

        return self._by_patches(matrix, side, other, visit, 1)[0][0]

    def scan(
        self,
        split: Split,
        sides: Sequence[Array],
        side: int,
        cellwise: Cellwise,
        count: int,
        summed: bool = False,
    ) -> tuple[tuple[Array, ...], Array]:
        """Like `product` for ``count`` cellwise functions of data and model, and their sums.

        The model is formed a patch at a time and never whole. With ``summed``, the arrays are only
        summed over the other side.
        """
        matrix = self._matrix(split)
        flat = [self._flatten(sides[n], matrix, n) for n in (0, 1)]
        left, right = flat[matrix.row_side].T, flat[1 - matrix.row_side]

        def visit(r: slice, c: slice) -> Visit:
            weights = None if matrix.weights is None else self._numeric(matrix.weights[r, c])
            return cellwise(matrix.values[r, c], left[r, :] @ right[:, c], weights)

        other = self.xp.ones_like(flat[1 - side][:1, :]) if summed else flat[1 - side]
        return self._by_patches(matrix, side, other, visit, count)

    def row_grams(
        self, mode: int, cellwise: Cellwise, rows: Array, design: Array, other: Array
    ) -> np.ndarray:
        """Return ``other diag(c) other^T`` for each slice, whose model is ``row @ design``.

        ``c`` is the one array of ``cellwise`` on that slice.
        """
        xp, (width, length) = self.xp, design.shape
        grams = np.empty((rows.shape[0], width, width), to_host(design[:1, :1]).dtype)

        def run(share: Sequence[slice]) -> None:
            for some in share:
                values, weights = (
                    None if a is None else self._numeric(unfold(a[along(mode, some)], mode))
                    for a in (self.values, self.weights)
                )
                (curvature,), _ = cellwise(values, rows[some, :] @ design, weights)
                grams[some] = to_host((xp.expand_dims(curvature, axis=1) * other) @ other.T)

        pieces = slices(len(grams), 2 * self._patch // (length * width))
        in_shares(run, pieces, self._parallel and len(pieces) >= PARALLEL_PATCHES)
        return grams

    def marginals(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """Return, for each mode, the weighted sum and the weight of each slice."""
        xp, shape, found = self.xp, self.values.shape, {}
        split = next(iter(self._matrices), (self.axes[:1], tuple(sorted(self.axes[1:]))))
        for side, modes in enumerate(split):
            sizes = (1, *(shape[n] for n in split[1 - side]))
            ones = xp.ones(sizes, dtype=self.values.dtype, device=self.values.device)
            sums = to_host(self.product(split, side, ones, "weighted values"))
            weights = np.broadcast_to(float(prod(sizes)), sums.shape)
            if self.weights is not None:
                weights = to_host(self.product(split, side, ones, "weights"))
            for axis, mode in enumerate(modes, 1):
                rest = other_axes(sums.ndim, axis)
                found[mode] = sums.sum(rest, float), weights.sum(rest, float)
        return [found[mode] for mode in range(len(shape))]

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
                            result[:, r] += other[:, c] @ array.T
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

    def count_above(self, level: float) -> int:
        """Return how many values exceed ``level``."""
        return int(self.xp.count_nonzero(self.values > level))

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
        scales: By mode, what each slice's values are multiplied by.
    """

    dtype: str
    has_nan: bool = False
    exponent: int = 0
    heaviest: float = 1.0
    scales: dict[int, np.ndarray] = field(default_factory=dict)

    def within(self, region: tuple[slice, ...]) -> "Preparation":
        """Return the preparation of the tile at this place in the data."""
        return replace(self, scales={n: scales[region[n]] for n, scales in self.scales.items()})

    def __call__(self, values: Array, mask: Array | None, parallel: bool = True) -> Tile:
        xp = namespace(values)
        if isinstance(values, np.ma.MaskedArray):
            values, mask = np.ma.getdata(values), ~np.ma.getmaskarray(values) * _or_true(mask)
        values = xp.astype(values, dtype := getattr(xp, self.dtype), copy=False)
        weights = None
        if mask is not None:
            weights = _moved_beside(mask, values)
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
        for done, (mode, scales) in enumerate(self.scales.items()):
            scales = beside(on_axis(scales.astype(self.dtype), mode, values.ndim), values)
            values = operator.imul(values, scales) if done else values * scales
        if xp is np:
            axes = memory_order(values)
            values, weights = (_laid_out(array, axes) for array in (values, weights))
        return Tile(values, weights, parallel)


def _or_true(mask: Array | None) -> Array:
    return True if mask is None else mask


def _moved_beside(mask: Array, values: Array) -> Array:
    """Return the mask in the library and on the device of the values."""
    if isinstance(mask, np.ndarray):
        return mask if isinstance(values, np.ndarray) else beside(np.array(mask), values)
    return beside(mask if namespace(mask) is namespace(values) else to_host(mask), values)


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
