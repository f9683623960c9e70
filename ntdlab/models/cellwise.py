"""Compiled products of factor rows at listed cells, for sparse data.

The factors are stacked in one array, so that one compilation serves every order.
"""

import numpy as np

from ..algebra.arrays import Array, Blocks
from ..algebra.compiled import kernel


def stack(parts: Blocks, modes: list[int]) -> tuple[Array, Array, Array, Array]:
    """Return these modes' factors one above another, the modes, their first rows and ranks."""
    sizes, ranks = (np.array([parts[n].shape[axis] for n in modes], np.intp) for axis in (0, 1))
    starts = sizes.cumsum() - sizes
    rows = np.empty((sizes.sum(), ranks.max(initial=1)))
    for mode, start, size, rank in zip(modes, starts, sizes, ranks, strict=True):
        rows[start : start + size, :rank] = parts[mode]
    return rows, np.array(modes, np.intp), starts, ranks


@kernel
def hadamard_rows(rows: Array, modes: Array, starts: Array, cells: Array) -> Array:
    """Return ``out[cell, r]``, the product over the modes of ``A[cell's index, r]``."""
    rank = rows.shape[1]
    out = np.empty((cells.shape[1], rank))
    for cell in range(cells.shape[1]):
        row = np.uintp(starts[0] + cells[modes[0], cell])
        for r in range(rank):
            out[cell, r] = rows[row, r]
        for n in range(1, len(modes)):
            row = np.uintp(starts[n] + cells[modes[n], cell])
            for r in range(rank):
                out[cell, r] *= rows[row, r]
    return out


@kernel
def _kronecker_row(
    rows: Array, modes: Array, starts: Array, ranks: Array, cells: Array, cell: int, out: Array
) -> None:
    """Expand ``out[0]`` in place to that times the Kronecker product of the cell's factor rows."""
    length = 1
    for n in range(len(modes) - 1, -1, -1):
        row = starts[n] + cells[modes[n], cell]
        for r in range(ranks[n] - 1, -1, -1):
            value, offset = rows[row, r], np.uintp(r * length)
            for p in range(np.uintp(length)):
                out[offset + p] = out[p] * value
        length *= ranks[n]


@kernel
def core_rows(
    rows: Array, modes: Array, starts: Array, ranks: Array, cells: Array, core: Array, slab: Array
) -> Array:
    """Return ``out[cell] = (Kronecker product of the cell's factor rows) @ core[slab[cell]]``."""
    out = np.zeros((cells.shape[1], core.shape[2]))
    product = np.empty(core.shape[1])
    for cell in range(cells.shape[1]):
        product[0] = 1.0
        _kronecker_row(rows, modes, starts, ranks, cells, cell, product)
        which = np.uintp(slab[cell])
        for p in range(core.shape[1]):
            value = product[p]
            if value != 0:
                for r in range(core.shape[2]):
                    out[cell, r] += value * core[which, p, r]
    return out


@kernel
def scatter_core(
    rows: Array,
    modes: Array,
    starts: Array,
    ranks: Array,
    cells: Array,
    values: Array,
    core: Array,
    slab: Array,
) -> None:
    """Add each value times the Kronecker product of its factor rows to ``core[slab[cell]]``."""
    product = np.empty(core.shape[1])
    for cell in range(cells.shape[1]):
        product[0] = values[cell]
        _kronecker_row(rows, modes, starts, ranks, cells, cell, product)
        which = np.uintp(slab[cell])
        for p in range(core.shape[1]):
            core[which, p] += product[p]
