"""A Gaussian prior on a block, as the penalty that it adds to the loss."""

from dataclasses import dataclass

import numpy as np

from ..algebra.arrays import Array, as_rows
from ..algebra.kronecker import RowGrams
from .regularizer import Penalty
from .traits import Shape, Traits


@dataclass(frozen=True, eq=False)
class Gaussian(Penalty):
    """``<D, precision(D)> / 2 + <B, spread(B)> / 2`` for ``D = B - mean``.

    It is smooth, so it goes into a problem's gradient and Hessians, and not into its proximal step.

    Attributes:
        mean, scales: Arrays that broadcast to the block. The precision is their scales' square.
        coupling: One matrix for all the rows, to put between those scales, if entries correlate.
        spread: What the other blocks' uncertainty adds to each row's Gram matrix, if that counts.
    """

    mean: Array
    scales: Array
    coupling: RowGrams | None = None
    spread: RowGrams | None = None

    is_smooth = True

    def precision(self, block: Array) -> Array:
        """Return the prior's Hessian applied to ``block``."""
        scaled = self.scales * block
        return self.scales * (self.coupling(scaled) if self.coupling else scaled)

    def cells(self, block: Array) -> Array:
        """Return each entry's share of `value`."""
        cells = (block - self.mean) * self.precision(block - self.mean)
        return (cells + block * self.spread(block) if self.spread else cells) / 2

    def value(self, block: Array) -> float:
        return float(self.cells(block).sum(dtype=float))

    def prox(self, block: Array, step: float) -> Array:
        raise NotImplementedError("a smooth penalty is applied through its gradient")

    def gradient(self, block: Array) -> tuple[Array, Array]:
        """Return two nonnegative terms of the gradient, which is the second less the first."""
        gradient = self.precision(block - self.mean) + (self.spread(block) if self.spread else 0)
        push = np.maximum(self.scales**2 * block, gradient)
        pull = push - gradient
        return np.asarray(pull, block.dtype), np.asarray(push, block.dtype)

    def row_hessians(self, axis: int) -> Array:
        """Return the Hessian of each slice along ``axis``, or the one that they share."""
        scales = as_rows(self.scales, axis)[0]
        coupling = self.coupling.matrices[0] if self.coupling else np.eye(len(scales))
        shared = scales[:, None] * coupling * scales
        return shared + self.spread.matrices if self.spread else shared

    def traits(self, shape: Shape) -> Traits:
        return Traits(
            separable_axes=tuple(n for n, size in enumerate(self.mean.shape) if size == 1)
        )
