"""The smoothing of Kim & Choi's non-smooth models."""

import numpy as np

from ..algebra.arrays import Array


def smoothing_matrix(rank: int, theta: float) -> Array:
    """Return ``(1 - theta) I + (theta / rank) 1 1^T`` (Kim & Choi, eq. 28)."""
    return (1 - theta) * np.eye(rank) + theta / rank


def smoothing_extension(rank: int, theta: float, order: int, mode: int) -> Array:
    """Return the (R + 1, R) matrix that turns a factor of nsNTF into one of a plain CP model.

    The core of eq. 30 is ``(1 - theta) I + theta / R^(N-1)`` in every cell, so the model is CP
    with one more component, the sum of all the columns. Mode 0 takes the two coefficients.
    """
    extension = np.vstack([np.eye(rank), np.full(rank, 1 / rank)])
    if mode == 0:
        extension *= np.append(np.full(rank, 1 - theta), theta * rank)[:, None]
    return extension
