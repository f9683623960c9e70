"""Mode and Khatri-Rao products that never unfold, and so never copy, their tensor."""

from collections.abc import Sequence
from math import prod

from .arrays import Array, namespace


def mode_product(tensor: Array, matrix: Array, axis: int) -> Array:
    """Return ``tensor x_axis matrix`` (Kim & Choi, eq. 7); ``matrix`` is (new size, old size).

    The product of a matrix comes back column-major, as factors are kept.
    """
    shape = tensor.shape
    if len(shape) == 2:
        return (matrix @ tensor.T if axis else tensor.T @ matrix.T).T
    xp = namespace(tensor)
    before, after = prod(shape[:axis]), prod(shape[axis + 1 :])
    if after == 1:
        product = xp.reshape(tensor, (before, shape[axis])) @ matrix.T
    else:
        product = matrix @ xp.reshape(tensor, (before, shape[axis], after))
    return xp.reshape(product, (*shape[:axis], matrix.shape[0], *shape[axis + 1 :]))


def mode_products(tensor: Array, matrices: Sequence[Array | None]) -> Array:
    """Multiply each axis by its matrix, skipping ``None``; whatever shrinks most goes first."""
    steps = [(m.shape[0] / m.shape[1], n, m) for n, m in enumerate(matrices) if m is not None]
    for _, axis, matrix in sorted(steps):
        tensor = mode_product(tensor, matrix, axis)
    return tensor


def unfold(tensor: Array, axis: int) -> Array:
    """Return the (size, everything else) matrix of ``tensor``; it may copy, so keep it small."""
    xp = namespace(tensor)
    return xp.reshape(to_front(tensor, axis), (tensor.shape[axis], -1))


def to_front(tensor: Array, axis: int) -> Array:
    """Return a view of ``tensor`` with ``axis`` first and the others in their order."""
    axes = (axis, *range(axis), *range(axis + 1, tensor.ndim))
    return namespace(tensor).permute_dims(tensor, axes) if axis else tensor


def from_front(tensor: Array, axis: int) -> Array:
    """Undo `to_front`."""
    axes = (*range(1, axis + 1), 0, *range(axis + 1, tensor.ndim))
    return namespace(tensor).permute_dims(tensor, axes) if axis else tensor


def khatri_rao(factors: Sequence[Array]) -> Array:
    """Return ``out[r, i, j, ...] = A[i, r] B[j, r] ...`` for (size, R) factors A, B, ..."""
    product = factors[0].T
    for factor in factors[1:]:
        product = product[..., None] * factor.T[(slice(None), *[None] * (product.ndim - 1), ...)]
    return product
