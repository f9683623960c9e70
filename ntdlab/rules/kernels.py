"""Compiled coordinate descent on ``<B, G B> / 2 - <linear, B> + l2 ||B||^2 / 2`` within bounds.

An entry with no curvature keeps its value: its component has died in another block, and can
revive only if this one survives.
"""

import numpy as np

from ..algebra.arrays import Array
from ..algebra.compiled import kernel

LANES = 64
"""Columns solved side by side: enough to fill the vector units, few enough to stay in cache."""


@kernel
def descend_columns(
    start: Array,
    linear: Array,
    gram: Array,
    out: Array,
    l2: float,
    lower: float,
    upper: float,
    sweeps: int,
    settle: float,
    first: int,
    last: int,
) -> None:
    """Solve for columns ``first`` to ``last`` of a (rank, size) block, from ``start`` to ``out``."""
    rank = len(gram)
    values = np.zeros((rank, LANES), start.dtype)
    targets = np.zeros((rank, LANES), start.dtype)
    residual = np.empty(LANES, start.dtype)
    for offset in range(np.uintp(first), np.uintp(last), np.uintp(LANES)):
        width = min(np.uintp(LANES), np.uintp(last) - offset)
        for r in range(rank):
            for i in range(width):
                values[r, i] = start[r, offset + i]
                targets[r, i] = linear[r, offset + i]
        opening = 0.0
        for sweep in range(sweeps):
            moved = 0.0
            for r in range(rank):
                curvature = gram[r, r] + l2
                if curvature <= 0:
                    continue
                for i in range(width):
                    residual[i] = targets[r, i] - l2 * values[r, i]
                for s in range(rank):
                    weight = gram[r, s]
                    for i in range(width):
                        residual[i] -= weight * values[s, i]
                squares = curvature - curvature
                for i in range(width):
                    value = min(max(values[r, i] + residual[i] / curvature, lower), upper)
                    squares += (value - values[r, i]) * (value - values[r, i])
                    values[r, i] = value
                moved += squares * curvature
            if sweep == 0:
                opening = moved
            if moved <= settle * opening:
                break
        for r in range(rank):
            for i in range(width):
                out[r, offset + i] = values[r, i]


@kernel
def descend_cubes(
    cubes: Array,
    linear: Array,
    first: Array,
    second: Array,
    third: Array,
    l2: float,
    lower: float,
    upper: float,
    sweeps: int,
    settle: float,
) -> None:
    """Solve in place for a batch of three-way blocks whose Gram is ``first x second x third``.

    The residual is brought up to date slab by slab and then row by row, so that an entry costs
    the sum of the three sizes and not their product.
    """
    _, slabs, rows, columns = cubes.shape
    mixed = np.empty((slabs, rows * columns), cubes.dtype)  # second @ slab @ third
    change = np.empty((rows, columns), cubes.dtype)  # (a slab's change) @ third
    residual = np.empty(rows * columns, cubes.dtype)
    row = np.empty(columns, cubes.dtype)
    for n in range(len(cubes)):
        mixed[:] = 0
        opening = 0.0
        # Sweep -1 only fills `mixed`, by treating the whole block as a change from zero.
        for sweep in range(-1, sweeps):
            moved = 0.0
            for i in range(slabs):
                change[:] = 0
                if sweep >= 0:
                    for j in range(rows):
                        for k in range(columns):
                            residual[j * columns + k] = linear[n, i, j, k] - l2 * cubes[n, i, j, k]
                    for s in range(slabs):
                        weight = first[i, s]
                        for p in range(rows * columns):
                            residual[p] -= weight * mixed[s, p]
                for j in range(rows):
                    outer = first[i, i] * second[j, j]
                    if sweep >= 0:
                        for k in range(columns):
                            row[k] = residual[j * columns + k]
                        for s in range(j):
                            weight = first[i, i] * second[j, s]
                            for k in range(columns):
                                row[k] -= weight * change[s, k]
                    for k in range(columns):
                        step = cubes[n, i, j, k]
                        if sweep >= 0:
                            curvature = outer * third[k, k] + l2
                            if curvature <= 0:
                                continue
                            value = step + (row[k] - outer * change[j, k]) / curvature
                            cubes[n, i, j, k] = min(max(value, lower), upper)
                            step = cubes[n, i, j, k] - step
                            moved += step * step * curvature
                        if step != 0:
                            for s in range(columns):
                                change[j, s] += step * third[k, s]
                for j in range(rows):
                    for s in range(rows):
                        weight = second[j, s]
                        for k in range(columns):
                            mixed[i, np.uintp(j * columns + k)] += weight * change[s, k]
            if sweep == 0:
                opening = moved
            if sweep >= 0 and moved <= settle * opening:
                break
