"""The Gram operator ``L*L`` of a block, kept as small matrices."""

from dataclasses import dataclass
from functools import partial
from math import prod

import numpy as np

from .arrays import Array
from .products import mode_products

_invert = partial(np.linalg.pinv, hermitian=True, rtol=None)


@dataclass(frozen=True)
class Kronecker:
    """One symmetric matrix per axis of a block, with ``None`` for an identity.

    With fewer matrices than the block has axes, the last matrix spans the trailing axes.
    """

    matrices: tuple[Array | None, ...]

    def __call__(self, block: Array) -> Array:
        """Return the operator applied to ``block``, in the block's shape."""
        return mode_products(self.view(block), self.matrices).reshape(block.shape)

    def view(self, block: Array) -> Array:
        """Return ``block`` with one axis per matrix."""
        count = len(self.matrices)
        return block if block.ndim == count else block.reshape(*block.shape[: count - 1], -1)

    def through(self, matrix: Array, axis: int) -> "Kronecker":
        """Return the Gram operator of ``B``, given this one of ``B x_axis matrix``."""
        old = self.matrices[axis]
        new = matrix.T @ (matrix if old is None else old @ matrix)
        return Kronecker((*self.matrices[:axis], new, *self.matrices[axis + 1 :]))

    def scaled(self, factor: float) -> "Kronecker":
        """Return ``factor`` times the operator."""
        axis, matrix = next((n, m) for n, m in enumerate(self.matrices) if m is not None)
        return Kronecker((*self.matrices[:axis], factor * matrix, *self.matrices[axis + 1 :]))

    def norm(self) -> float:
        """Return the largest eigenvalue: the Lipschitz constant of the block's gradient."""
        return prod(float(np.linalg.eigvalsh(m)[-1]) for m in self.matrices if m is not None)

    def pseudo_inverse(self) -> "Kronecker":
        """Return the Moore-Penrose inverse, less the directions that are only rounding."""
        return Kronecker(tuple(None if m is None else _invert(m) for m in self.matrices))


@dataclass(frozen=True)
class RowGrams:
    """One symmetric matrix per row of a factor, (size, rank, rank). Methods are `Kronecker`'s."""

    matrices: Array

    def __call__(self, block: Array) -> Array:
        return np.einsum("irs,is->ir", self.matrices, block)

    def through(self, matrix: Array, axis: int) -> "RowGrams":
        return RowGrams(matrix.T @ self.matrices @ matrix)

    def norm(self) -> float:
        return float(np.linalg.eigvalsh(self.matrices).max())

    def pseudo_inverse(self) -> "RowGrams":
        return RowGrams(_invert(self.matrices))
