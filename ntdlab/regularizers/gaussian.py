"""A Gaussian prior on a block, as the penalty that it adds to the loss."""

from dataclasses import dataclass

import numpy as np

from ..algebra.arrays import Array, as_rows
from ..algebra.kronecker import RowGrams
from .regularizer import Penalty
from .traits import Shape, Traits


@dataclass(frozen=True, eq=False)
class Gaussian(Penalty):
    """``sum precision (B - mean)^2 / 2 + <B, spread(B)> / 2``; the arrays broadcast to the block.

    It is smooth, so it goes into a problem's gradient and Hessians, and not into its proximal step.

    Attributes:
        spread: What the other blocks' uncertainty adds to each row's Gram matrix, if that counts.
    """

    mean: Array
    precision: Array
    spread: RowGrams | None = None

    is_smooth = True

    def cells(self, block: Array) -> Array:
        """Return each entry's share of `value`."""
        cells = self.precision * (block - self.mean) ** 2
        return (cells + block * self.spread(block) if self.spread else cells) / 2

    def value(self, block: Array) -> float:
        return float(self.cells(block).sum(dtype=float))

    def prox(self, block: Array, step: float) -> Array:
        raise NotImplementedError("a smooth penalty is applied through its gradient")

    def gradient(self, block: Array) -> tuple[Array, Array]:
        """Return two nonnegative terms of the gradient, which is the second less the first."""
        pull, push = self.precision * self.mean, self.precision * block
        if self.spread:
            extra = self.spread(block)
            pull, push = pull + np.maximum(-extra, 0), push + np.maximum(extra, 0)
        return np.asarray(pull, block.dtype), np.asarray(push, block.dtype)

    def row_hessians(self, axis: int) -> Array:
        """Return the Hessian of each slice along ``axis``, or the one that they share."""
        diagonal = np.diag(as_rows(self.precision, axis)[0])
        return diagonal + self.spread.matrices if self.spread else diagonal

    def traits(self, shape: Shape) -> Traits:
        return Traits(
            separable_axes=tuple(n for n, size in enumerate(self.mean.shape) if size == 1)
        )
