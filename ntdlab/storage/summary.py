"""What one pass over the data finds out."""

from dataclasses import dataclass

import numpy as np

from ..algebra.arrays import Array, inner, namespace


@dataclass(frozen=True)
class Summary:
    """Statistics of the observed cells. Adding two gives those of their union."""

    count: float = 0.0
    least: float = np.inf
    greatest: float = -np.inf
    """These two count a missing cell as a zero."""
    total: float = 0.0
    negative: float = 0.0
    """The sum of the magnitudes of the negative cells."""
    squares: float = 0.0
    weight: float = 0.0
    heaviest: float = 0.0
    zeros: float = 0.0

    @classmethod
    def of(cls, values: Array, weights: Array | None) -> "Summary":
        """Describe ``values``, which hold zeros wherever ``weights`` does."""
        xp = namespace(values)
        count = weight = float(np.prod(values.shape))
        if not count:
            return cls()
        heaviest = 1.0
        if weights is not None:
            count = float(xp.count_nonzero(weights > 0))
            weight, heaviest = float(xp.sum(weights)), float(xp.max(weights))
        least, total = float(xp.min(values)), float(xp.sum(values))
        negative = (float(xp.sum(xp.abs(values))) - total) / 2 if least < 0 else 0.0
        zeros = count - float(xp.count_nonzero(values != 0)) if least <= 0 else 0.0
        greatest, squares = float(xp.max(values)), inner(values, values)
        return cls(count, least, greatest, total, negative, squares, weight, heaviest, zeros)

    def __add__(self, other: "Summary") -> "Summary":
        return Summary(
            self.count + other.count,
            float(np.minimum(self.least, other.least)),
            float(np.maximum(self.greatest, other.greatest)),
            self.total + other.total,
            self.negative + other.negative,
            self.squares + other.squares,
            self.weight + other.weight,
            max(self.heaviest, other.heaviest),
            self.zeros + other.zeros,
        )

    @property
    def peak(self) -> float:
        """The greatest magnitude."""
        return max(self.greatest, -self.least)

    @property
    def mass(self) -> float:
        """The sum of the magnitudes."""
        return self.total + 2 * self.negative


@dataclass(frozen=True)
class Marginals:
    """For each mode, the weighted sum and the total weight of each slice."""

    sums: list[np.ndarray]
    weights: list[np.ndarray]

    @property
    def means(self) -> list[np.ndarray]:
        """The mean of each slice; zero for one with no observed cell."""
        pairs = zip(self.sums, self.weights, strict=True)
        return [sums / np.where(weights > 0, weights, 1) for sums, weights in pairs]
