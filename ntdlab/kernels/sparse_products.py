"""Compiled products of factor rows at listed cells, for sparse data.

Factors come as a tuple, so Numba unrolls the loop over the modes and compiles once for each order.
"""

from collections.abc import Iterator
from math import prod
from typing import NamedTuple

import numpy as np

from ..algebra.arrays import Array
from ..algebra.threads import slices
from .compiled import inlined, kernel
from .simd import NARROW, load, store, total

KRONECKER_NUMBERS = 1 << 16


class Design(NamedTuple):
    """A row per cell, never stored: the entrywise product of ``factors[n][indices[n][cell]]``.

    The factors are `padded`. The model's value at a cell is its design row times its slice's row.
    """

    factors: tuple[Array, ...]
    indices: tuple[Array, ...]
    width: int

    @classmethod
    def of(cls, matrix: Array) -> "Design":
        """Return the design with these rows."""
        return cls((padded(matrix),), (np.arange(len(matrix), dtype=np.int32),), matrix.shape[1])

    def matrix(self) -> Array:
        """Return the (cells, width) rows."""
        rows = (factor[index] for factor, index in zip(self.factors, self.indices, strict=True))
        return np.prod(list(rows), axis=0)[:, : self.width]


def blank(size: int, width: int) -> Array:
    """Return an uninitialised float64 matrix whose rows are whole, aligned vectors."""
    line = -(-width // NARROW) * NARROW
    space = np.empty(size * line + NARROW)
    return space[(-space.ctypes.data & 63) // 8 :][: size * line].reshape(size, line)


def padded(matrix: Array) -> Array:
    """Return ``matrix`` in a `blank`, with zeros to fill each row."""
    _pad(matrix.astype(float, copy=False), out := blank(*matrix.shape))
    return out


@kernel
def _pad(matrix: Array, out: Array) -> None:
    for row in range(len(out)):
        for r in range(out.shape[1]):
            out[row, r] = matrix[row, r] if r < matrix.shape[1] else 0.0


@inlined
def design_vector(design: Design, cell: int, p: int) -> Array:
    """Return one vector of a cell's design row, from entry ``p``."""
    factors, indices, line = design.factors, design.indices, design.factors[0].shape[1]
    vector = load(factors[0], indices[0][cell] * line + p, NARROW)
    for n in range(1, len(factors)):
        vector *= load(factors[n], indices[n][cell] * line + p, NARROW)
    return vector


@kernel
def row_products(starts: Array, rows: Array, design: Design) -> Array:
    """Return the model at each cell, given the `padded` rows of their slices."""
    out, line = np.empty(starts[-1]), rows.shape[1]
    for row in range(len(rows)):
        for cell in range(np.uintp(starts[row]), np.uintp(starts[row + 1])):
            vector = load(rows, row * line, NARROW) * design_vector(design, cell, 0)
            for p in range(NARROW, line, NARROW):
                vector += load(rows, row * line + p, NARROW) * design_vector(design, cell, p)
            out[cell] = total(vector)
    return out


@kernel
def row_sums(starts: Array, values: Array, design: Design, out: Array) -> None:
    """Set each row of the `blank` ``out`` to the sum of value times design row over its slice."""
    line, zeros = out.shape[1], np.zeros(NARROW)
    for row in range(len(out)):
        for p in range(0, line, NARROW):
            vector = load(zeros, 0, NARROW)
            for cell in range(np.uintp(starts[row]), np.uintp(starts[row + 1])):
                vector += values[cell] * design_vector(design, cell, p)
            store(out, row * line + p, vector)


@kernel
def row_grams(starts: Array, weights: Array, design: Design, out: Array) -> None:
    """Set each (width, width) ``out[row]`` to the weighted Gram matrix of its slice's design."""
    line, width = design.factors[0].shape[1], out.shape[1]
    own, gram = np.empty(line), np.empty(width * line)
    for row in range(len(out)):
        gram[:] = 0
        for cell in range(np.uintp(starts[row]), np.uintp(starts[row + 1])):
            for p in range(0, line, NARROW):
                store(own, p, design_vector(design, cell, p))
            for r in range(width):
                scale = weights[cell] * own[r]
                for p in range(0, r + 1, NARROW):
                    at = r * line + p
                    store(gram, at, load(gram, at, NARROW) + scale * load(own, p, NARROW))
        for r in range(width):
            for s in range(r + 1):
                out[row, r, s] = out[row, s, r] = gram[r * line + s]


def kronecker_rows(
    factors: dict[int, Array], cells: Array, scales: Array
) -> Iterator[tuple[slice, Array]]:
    """Yield, for some cells at a time, their scale times the Kronecker product of their rows."""
    length = prod(factor.shape[1] for factor in factors.values())
    for some in slices(len(scales), max(64, KRONECKER_NUMBERS // length)):
        rows = scales[some].reshape(-1, 1)
        for mode, factor in factors.items():
            rows = _extend(rows, factor, cells[mode, some])
        yield some, rows


@kernel
def _extend(rows: Array, factor: Array, index: Array) -> Array:
    count, length, rank = len(rows), rows.shape[1], factor.shape[1]
    out = np.empty((count, length, rank))
    for cell in range(count):
        own = np.uintp(index[cell])
        for p in range(length):
            for r in range(rank):
                out[cell, p, r] = rows[cell, p] * factor[own, r]
    return out.reshape(count, length * rank)


@kernel
def add_rows(out: Array, index: Array, rows: Array) -> None:
    """Do ``out[index] += rows``, counting repeats."""
    for n in range(len(rows)):
        for p in range(rows.shape[1]):
            out[index[n], p] += rows[n, p]
