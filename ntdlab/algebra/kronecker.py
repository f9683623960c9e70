"""The Gram operator ``L*L`` of a block, kept as small matrices."""

from dataclasses import dataclass
from functools import partial, reduce
from math import prod

import numpy as np

from .arrays import Array, as_rows, from_rows, on_axis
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

    def row_matrix(self, axis: int) -> Array:
        """Return the matrix that acts on each slice along ``axis``, whose own is an identity."""
        return reduce(
            np.kron, [m for n, m in enumerate(self.matrices) if n != axis and m is not None]
        )

    def diagonal(self, like: Array) -> Array:
        """Return the operator's diagonal, in the shape of the block ``like``."""
        diagonal = np.ones_like(self.view(like))
        for axis, matrix in enumerate(self.matrices):
            if matrix is not None:
                diagonal *= on_axis(matrix.diagonal(), axis, diagonal.ndim)
        return diagonal.reshape(like.shape)

    def norm(self) -> float:
        """Return the largest eigenvalue: the Lipschitz constant of the block's gradient."""
        return prod(float(np.linalg.eigvalsh(m)[-1]) for m in self.matrices if m is not None)

    def pseudo_inverse(self) -> "Kronecker":
        """Return the Moore-Penrose inverse, less the directions that are only rounding."""
        return Kronecker(tuple(None if m is None else _invert(m) for m in self.matrices))


@dataclass(frozen=True)
class RowGrams:
    """One symmetric matrix, (size, width, width), per slice of a block along ``axis``."""

    matrices: Array
    axis: int = 0

    def __call__(self, block: Array) -> Array:
        rows = np.einsum("irs,is->ir", self.matrices, as_rows(block, self.axis))
        return from_rows(rows, block, self.axis)

    def through(self, matrix: Array, axis: int) -> "RowGrams":
        return RowGrams(matrix.T @ self.matrices @ matrix)

    def diagonal(self, like: Array) -> Array:
        return from_rows(self.matrices.diagonal(axis1=1, axis2=2), like, self.axis)

    def norm(self) -> float:
        return float(np.linalg.eigvalsh(self.matrices).max())

    def pseudo_inverse(self) -> "RowGrams":
        return RowGrams(_invert(self.matrices), self.axis)


@dataclass(frozen=True)
class Scaled:
    """``D G D``, for a Gram operator G and a positive scale D of each entry of the block."""

    gram: Kronecker
    scales: Array

    def __call__(self, block: Array) -> Array:
        return self.scales * self.gram(self.scales * block)

    def diagonal(self, like: Array) -> Array:
        return self.scales * self.gram.diagonal(like) * self.scales


def diagonal_bound(gram: Kronecker | RowGrams | Scaled, like: Array) -> Array:
    """Return a positive diagonal that lies above a Gram operator with nonnegative entries.

    ``G(v) / v`` is one for any positive ``v`` (Lee & Seung, 2001, who take the block itself).
    With ``v = diag(G)^(-1/2)`` it is finite at zeros and does not depend on the components' scales.
    """
    roots = np.sqrt(np.maximum(gram.diagonal(like), 0))
    curved = roots > 0
    bound = gram(np.divide(1, roots, out=np.zeros_like(roots), where=curved)) * roots
    return np.where(bound > 0, bound, bound.max() or 1)
