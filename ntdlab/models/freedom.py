"""Where a model is not unique: ``A M B^T = (A Q) M (B M^T Q^-T M^-T)^T`` for any invertible Q.

That holds along a bond between exactly two blocks: in a matrix factorisation, in each mode of a
Tucker model and at each bond of a train. Only nonnegativity limits Q. CP of three or more modes has
no such bond.
"""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from ..algebra.arrays import Array, Blocks, Key, as_rows, from_rows
from .model import Model
from .smoothing import smoothing_matrix

End = tuple[Key, int]

EQUAL = 5e-3
"""Losses within this share count as equal; different starts on real data end further apart."""


@dataclass(frozen=True)
class Freedom:
    """A bond between two blocks, each given with its axis. The first is a mode's own."""

    model: Model
    ends: tuple[End, End]

    def middle(self, blocks: Blocks) -> Array:
        """Return the M between the two blocks: any smoothing, times any weights."""
        key, axis = self.ends[0]
        middle = smoothing_matrix(blocks[key].shape[axis], self.model.theta)
        for weights in self.model.redundant:
            middle = middle * np.where(blocks[weights] > 0, blocks[weights], 1)
        return middle

    def columns(self, blocks: Blocks, side: int) -> Array:
        """Return one block as a float64 matrix with a column per component."""
        key, axis = self.ends[side]
        return as_rows(blocks[key], axis).T.astype(float)

    def with_columns(self, blocks: Blocks, side: int, columns: Array) -> Blocks:
        """Undo `columns`."""
        key, axis = self.ends[side]
        return {**blocks, key: from_rows(columns.T, blocks[key], axis)}


def freedoms(model: Model, pinned: Collection[Key]) -> list[Freedom]:
    """Return the bonds along which components can be mixed, without moving a ``pinned`` block."""
    found = []
    for bond in model.bonds if model.theta < 1 else ():  # full smoothing leaves one component
        ends = [end for end in bond if end[0] not in model.redundant]
        key, axis = ends[0]
        if len(ends) == 2 and model.shapes[key][axis] > 1 and not dict(ends).keys() & set(pinned):
            found.append(Freedom(model, (ends[0], ends[1])))
    return found
