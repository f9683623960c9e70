"""Compiled coordinate descent on the rows of a factor, straight from the listed cells."""

import numpy as np

from ..algebra.arrays import Array
from .compiled import kernel
from .simd import NARROW, store
from .sparse_products import Design, design_vector


@kernel
def descend_listed_rows(
    rows: Array,
    starts: Array,
    design: Design,
    values: Array,
    weights: Array,
    background: float,
    slope: Array,
    l2: float,
    lower: float,
    upper: float,
    kl: bool,
    floor: float,
    sweeps: int,
) -> None:
    """Update ``rows`` in place. ``slope`` is the part of the gradient that no listed cell gives."""
    rank, longest = rows.shape[1], 0
    for row in range(len(rows)):
        longest = max(longest, starts[row + 1] - starts[row])
    columns, linear = np.empty((rank, longest)), np.empty(rank)
    line = np.empty(rank + NARROW)
    model, data, weight = np.empty(longest), np.empty(longest), np.empty(longest)
    for row in range(len(rows)):
        first, count = starts[row], starts[row + 1] - starts[row]
        for n in range(count):
            cell = np.uintp(first + n)
            weight[n] = weights[cell] if len(weights) else 1.0
            data[n] = values[cell] * weight[n]
            model[n] = floor
            for p in range(0, rank, NARROW):
                store(line, p, design_vector(design, cell, p))
            for r in range(rank):
                columns[r, n] = line[r]
        for r in range(rank):
            value, excess = rows[row, r], 0.0
            for n in range(count):
                model[n] += value * columns[r, n]
                excess += (weight[n] - background) * columns[r, n]
            linear[r] = slope[r] + (excess if kl else 0.0)
        for _ in range(sweeps):
            for r in range(rank):
                value, pull, bend = rows[row, r], 0.0, 0.0
                push = linear[r] + l2 * value
                if kl:
                    steepest = 0.0
                    for n in range(count):
                        share = columns[r, n] / model[n]
                        pull += data[n] * share
                        bend += data[n] * share * share
                    if pull < push and value > lower:
                        for n in range(count):
                            share = columns[r, n] / model[n]
                            steepest = share if share > steepest else steepest
                    # Both corrections to Newton's step stop short of the minimum, so the loss
                    # falls and the model stays positive wherever the data is.
                    if pull > push > 0:
                        bend *= push / pull
                    elif bend > 0:
                        bend += (push - pull) * steepest
                else:
                    for n in range(count):
                        pull += (data[n] - weight[n] * model[n]) * columns[r, n]
                        bend += weight[n] * columns[r, n] * columns[r, n]
                if bend + l2 > 0:
                    rows[row, r] = min(max(value + (pull - push) / (bend + l2), lower), upper)
                elif push > 0:
                    rows[row, r] = lower
                step = rows[row, r] - value
                if step != 0:
                    for n in range(count):
                        model[n] = max(model[n] + step * columns[r, n], floor)
