"""Projection on the probability simplex."""

import numpy as np

from ..algebra.arrays import Array
from .compiled import kernel


@kernel
def project_rows(points: Array, weights: Array) -> None:
    """Replace each row by ``max(row - shift / weights, 0)``, with the shift that gives a sum of 1.

    Michelot's method: solve for the shift, drop the entries that go negative, and repeat.
    """
    size = points.shape[1]
    for i in range(len(points)):
        # Taking the largest entry's shift out first keeps it positive whatever the rounding.
        top = -np.inf
        for k in range(size):
            points[i, k] *= weights[i, k]
            top = max(top, points[i, k])
        shift, before = -np.inf, size + 1
        while True:
            excess, reach, kept = -1.0, 0.0, 0
            for k in range(size):
                share = 1 / weights[i, k] if points[i, k] - top > shift else 0.0
                excess += (points[i, k] - top) * share
                reach += share
                kept += share > 0
            if kept >= before:
                break
            shift, before = excess / reach, kept
        total = 0.0
        for k in range(size):
            points[i, k] = max(points[i, k] - top - shift, 0.0) / weights[i, k]
            total += points[i, k]
        for k in range(size):
            points[i, k] /= total
