"""Compiled coordinate descent on ``<B, G B> / 2 - <linear, B> + l2 ||B||^2 / 2`` within bounds.

An entry with no curvature keeps its value: its component has died in another block, and can
revive only if this one survives. Scratch arrays are padded with zeros to whole vectors.
"""

from typing import Any

import numpy as np

from ..algebra.arrays import Array
from .compiled import inlined, kernel
from .simd import NARROW, WIDE, larger, load, smaller, store, total


@kernel
def _scratch(size: int, like: Array) -> Array:
    """Return zeros that start on a cache line, as vector loads like them to."""
    space = np.zeros(size + 16, like.dtype)
    return space[(-space.ctypes.data & 63) // like.itemsize :][:size]


@kernel
def descend_columns(
    start: Array, linear: Array, gram: Array, out: Array, limits: Any, first: int, last: int
) -> None:
    """Solve for columns ``first`` to ``last`` of a (rank, size) block, a vector of them at once."""
    l2, lower, upper, sweeps, settle = limits
    rank, size = start.shape
    values, targets = _scratch(rank * WIDE, start), _scratch(rank * WIDE, start)
    for offset in range(first, last, WIDE):
        width = min(WIDE, last - offset)
        for r in range(rank):
            if width == WIDE:
                store(values, r * WIDE, load(start, r * size + offset, WIDE))
                store(targets, r * WIDE, load(linear, r * size + offset, WIDE))
            else:
                for i in range(WIDE):
                    values[r * WIDE + i] = start[r, offset + i] if i < width else lower
                    targets[r * WIDE + i] = linear[r, offset + i] if i < width else 0
        opening = 0.0
        for sweep in range(sweeps):
            moved = 0.0
            for r in range(rank):
                curvature = gram[r, r] + l2
                if curvature > 0:
                    residual = load(targets, r * WIDE, WIDE)
                    for s in range(rank):
                        residual -= gram[r, s] * load(values, s * WIDE, WIDE)
                    old = load(values, r * WIDE, WIDE)
                    new = old + (residual - l2 * old) * (1 / curvature)
                    new = smaller(larger(new, lower), upper)
                    store(values, r * WIDE, new)
                    moved += curvature * total((new - old) * (new - old))
            opening = moved if sweep == 0 else opening
            if moved <= settle * opening:
                break
        for r in range(rank):
            if width == WIDE:
                store(out, r * size + offset, load(values, r * WIDE, WIDE))
            else:
                for i in range(width):
                    out[r, offset + i] = values[r * WIDE + i]


@kernel
def descend_rows(rows: Array, linear: Array, grams: Array, limits: Any) -> None:
    """Solve in place for the rows of a factor, each with its own Gram matrix."""
    l2, lower, upper, sweeps, settle = limits
    size, rank = rows.shape
    for i in range(size):
        opening = 0.0
        for sweep in range(sweeps):
            moved = 0.0
            for r in range(rank):
                old, curvature = rows[i, r], grams[i, r, r] + l2
                if curvature > 0:
                    residual = linear[i, r] - l2 * old
                    for s in range(rank):
                        residual -= grams[i, r, s] * rows[i, s]
                    rows[i, r] = min(max(old + residual / curvature, lower), upper)
                    moved += curvature * (rows[i, r] - old) ** 2
            opening = moved if sweep == 0 else opening
            if moved <= settle * opening:
                break


@kernel
def descend_cubes(
    cubes: Array, linear: Array, first: Array, second: Array, third: Array, limits: Any
) -> None:
    """Solve in place for a batch of three-way blocks whose Gram is ``first x second x third``.

    The residual is brought up to date slab by slab and then row by row, so that an entry costs
    the sum of the three sizes and not their product.
    """
    l2, lower, upper, sweeps, settle = limits
    batch, slabs, rows, columns = cubes.shape
    line = -(-columns // NARROW) * NARROW
    area = -(-rows * line // WIDE) * WIDE
    mixed = _scratch(slabs * area, cubes)  # second @ slab @ third
    change = _scratch(area, cubes)  # (the change in a slab) @ third
    product = _scratch(area, cubes)  # the Gram operator's value on a slab
    padded, reach = _scratch(columns * line, cubes), _scratch(columns, cubes)
    for k in range(columns):
        for s in range(columns):
            padded[k * line + s] = third[k, s]
    for n in range(batch):
        for p in range(len(mixed)):
            mixed[p] = 0
        opening = 0.0
        # Sweep -1 only fills `mixed`, by treating the whole block as a change from zero.
        for sweep in range(-1, sweeps):
            moved = 0.0
            for i in range(slabs):
                for p in range(0, area, WIDE):
                    vector = 0 * load(mixed, p, WIDE)
                    store(change, p, vector)
                    for s in range(slabs if sweep >= 0 else 0):
                        vector += first[i, s] * load(mixed, s * area + p, WIDE)
                    store(product, p, vector)
                for j in range(rows):
                    outer, at = first[i, i] * second[j, j], j * line
                    if sweep >= 0:
                        _add_rows(product, at, first[i, i], second, j, j, change, line)
                        for k in range(columns):
                            curvature = outer * third[k, k] + l2
                            reach[k] = 1 / curvature if curvature > 0 else 0
                    for k in range(columns):
                        old = step = cubes[n, i, j, k]
                        if sweep >= 0:
                            cell = np.uintp(at + k)
                            new = old + (linear[n, i, j, k] - l2 * old - product[cell]) * reach[k]
                            new -= outer * reach[k] * change[cell]
                            new = new if new > lower else lower
                            new = new if new < upper else upper
                            cubes[n, i, j, k], step = new, new - old
                        if step != 0:
                            moved += step * step * (outer * third[k, k] + l2)
                            for p in range(0, line, NARROW):
                                row = step * load(padded, k * line + p, NARROW)
                                store(change, at + p, load(change, at + p, NARROW) + row)
                for j in range(rows):
                    _add_rows(mixed, i * area + j * line, 1.0, second, j, rows, change, line)
            opening = moved if sweep == 0 else opening
            if sweep >= 0 and moved <= settle * opening:
                break


@inlined
def _add_rows(
    out: Array, at: int, scale: float, weights: Array, j: int, count: int, rows: Array, line: int
) -> None:
    """Add ``scale * weights[j, :count] @ rows[:count]`` to the line of ``out`` from ``at``."""
    for p in range(0, line, NARROW):
        vector = 0 * load(rows, p, NARROW)
        for s in range(count):
            vector += weights[j, s] * load(rows, s * line + p, NARROW)
        store(out, at + p, load(out, at + p, NARROW) + scale * vector)


@kernel
def step_beyond(
    new: Array, old: Array, out: Array, weight: float, keep: float, lower: float, upper: float
) -> None:
    """Set flat ``out`` to ``new + weight (new - old)``, within the bounds and over ``keep new``."""
    for i in range(len(new)):
        ahead = max(new[i] + weight * (new[i] - old[i]), keep * new[i])
        out[i] = min(max(ahead, lower), upper)
