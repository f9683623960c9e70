"""Sparse storage: a list of cells with their values."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from math import prod
from typing import Any

import numpy as np

from ..algebra.arrays import Array, other_axes
from .summary import Marginals, Summary


@dataclass(frozen=True)
class SliceGroup:
    """Whole consecutive slices of one mode, with their cells in order.

    The cells of slice ``rows.start + n`` are ``starts[n]`` to ``starts[n + 1]``.
    """

    rows: slice
    starts: Array
    cells: Array
    values: Array
    weights: Array | None


@dataclass(frozen=True, eq=False)
class Entries:
    """Distinct cells of a tensor. The arithmetic is float64 whatever the data came in.

    Attributes:
        shape: The shape of the tensor.
        cells: (order, n) int32 indices.
        values: The n values, which are zero wherever the weights are.
        weights: The n weights, or None for ones.
        background: The weight of the other cells, which are zeros; 0 if they are missing.
    """

    shape: tuple[int, ...]
    cells: Array
    values: Array
    weights: Array | None
    background: float
    _groups: dict[int, list[SliceGroup]] = field(default_factory=dict, init=False, repr=False)

    dtype = np.dtype(float)

    @property
    def weighted(self) -> bool:
        return self.weights is not None or self.background != 1

    def groups(self, mode: int, length: int) -> list[SliceGroup]:
        """Return the cells sorted along ``mode``, in groups of about ``length`` cells or slices."""
        if mode not in self._groups:
            from scipy.sparse import coo_array

            # Compressing the matrix of slices by cells is a counting sort.
            index, count = self.cells[mode], len(self.values)
            marks = np.ones(count, bool), (index, np.arange(count))
            grouped = coo_array(marks, (self.shape[mode], count)).tocsr()
            starts, order = grouped.indptr.astype(np.intp), grouped.indices
            work = starts + np.arange(len(starts))
            edges = np.unique(
                np.searchsorted(work, np.linspace(0, work[-1], int(work[-1] / length) + 2))
            ).tolist()
            self._groups[mode] = [
                SliceGroup(
                    slice(low, high),
                    starts[low : high + 1] - starts[low],
                    self.cells.take(some := order[starts[low] : starts[high]], axis=1),
                    self.values.take(some),
                    None if self.weights is None else self.weights.take(some),
                )
                for low, high in zip(edges, edges[1:], strict=False)  # noqa: RUF007
            ]
        return self._groups[mode]

    def prepared(self, exponent: int, heaviest: float) -> "Entries":
        """Return the values over ``2 ** exponent``, and the weights over ``heaviest``."""
        return replace(
            self,
            values=np.ldexp(self.values, -exponent),
            weights=None if self.weights is None else self.weights / heaviest,
            background=self.background / heaviest,
        )

    def summary(self) -> Summary:
        """Describe the observed cells."""
        with np.errstate(over="ignore", invalid="ignore"):
            listed = Summary.of(self.values, self.weights)
        zeros = float(prod(self.shape) - len(self.values))
        if not (self.background and zeros):
            return listed
        return listed + Summary(
            zeros, 0.0, 0.0, weight=zeros * self.background, heaviest=self.background, zeros=zeros
        )

    @cached_property
    def marginals(self) -> Marginals:
        """The sums over each slice."""
        values = self.values if self.weights is None else self.values * self.weights
        sums, weights = [], []
        for index, size in zip(self.cells, self.shape, strict=True):
            unlisted = float(prod(self.shape) // size) - np.bincount(index, minlength=size)
            sums.append(np.bincount(index, values, size))
            weights.append(np.bincount(index, self.weights, size) + self.background * unlisted)
        return Marginals(sums, weights)

    def scaled(self, scales: dict[int, np.ndarray]) -> "Entries":
        """Return the data with each slice of these modes multiplied by its scale."""
        factors = prod(own[self.cells[mode]] for mode, own in scales.items())
        return replace(self, values=self.values * factors)

    def slices_along(self, mode: int, some: slice) -> "Entries":
        """Return these slices alone."""
        if (count := some.stop - some.start) == self.shape[mode]:
            return self
        kept = (self.cells[mode] >= some.start) & (self.cells[mode] < some.stop)
        cells, weights = self.cells[:, kept], None if self.weights is None else self.weights[kept]
        cells[mode] -= some.start
        shape = (*self.shape[:mode], count, *self.shape[mode + 1 :])
        return Entries(shape, cells, self.values[kept], weights, self.background)

    def observed_slices(self) -> list[np.ndarray]:
        """Return, for each mode, which of its slices hold an observed cell."""
        observed = np.ones(len(self.values), bool) if self.weights is None else self.weights > 0
        if not self.background:
            return [
                np.bincount(index[observed], minlength=size) > 0
                for index, size in zip(self.cells, self.shape, strict=True)
            ]
        return [
            np.bincount(index[~observed], minlength=size) < float(prod(self.shape) // size)
            for index, size in zip(self.cells, self.shape, strict=True)
        ]

    def along(self, mode: int) -> tuple["Entries", int]:
        """Return the unfolding along ``mode``, less its empty columns, and its mode 0."""
        if len(self.shape) == 2:
            return self, mode
        others = other_axes(len(self.shape), mode)
        columns, count = ranked(self.cells[list(others)], [self.shape[n] for n in others])
        cells = np.stack([self.cells[mode], columns.astype(np.int32)])
        return replace(self, shape=(self.shape[mode], count), cells=cells), 0


def ranked(cells: Array, shape: Any) -> tuple[Array, int]:
    """Number the distinct columns of ``cells`` in order; return each one's number, and how many."""
    if prod(shape) < 1 << 63:
        distinct, ranks = np.unique(np.ravel_multi_index(tuple(cells), shape), return_inverse=True)
        return ranks, len(distinct)
    distinct, ranks = np.unique(cells, axis=1, return_inverse=True)
    return ranks.ravel(), distinct.shape[1]
