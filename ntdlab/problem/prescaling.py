"""Powers of two between the user's units and the safe ones that the solver works in."""

from collections.abc import Collection
from dataclasses import dataclass
from math import frexp
from typing import Any

import numpy as np

from ..algebra.arrays import Blocks, Key
from ..losses import Loss
from ..regularizers import Terms
from ..storage.observations import SAFE_EXPONENT, Observations


@dataclass(frozen=True)
class Units:
    """A user's block is the working one times ``2 ** exponents[key]``; no digit changes.

    The exponents add up to the data's. They are all zero unless something is extreme.
    """

    exponents: dict[Key, int]
    loss_exponent: float
    heaviest: float

    @classmethod
    def choose(
        cls,
        data: Observations,
        loss: Loss,
        given: Blocks,
        scalable: list[Key],
        free: Collection[Key],
    ) -> "Units":
        """Bring each given block near 1, and let the other ``scalable`` ones share what is left."""
        exponents: dict[Key, int] = {}
        if scalable:
            for key, block in given.items():
                exponent = frexp(float(block.max()))[1]
                movable = key in scalable or key not in free
                exponents[key] = exponent * (movable and abs(exponent) > SAFE_EXPONENT // 2)
            sharing = [key for key in scalable if key not in given] or scalable[:1]
            share, odd = divmod(data.exponent - sum(exponents.values()), len(sharing))
            for n, key in enumerate(sharing):
                exponents[key] = exponents.get(key, 0) + share + (n < odd)
        exponents = {key: exponent for key, exponent in exponents.items() if exponent}
        return cls(exponents, (loss.degree or 0) * data.exponent, data.heaviest)

    def working(self, blocks: Blocks, dtype: Any) -> Blocks:
        """Return copies of the user's blocks in working units."""
        return {
            key: np.ldexp(block.astype(float), -self.exponents.get(key, 0)).astype(dtype)
            for key, block in blocks.items()
        }

    def original(self, blocks: Blocks, dtype: Any) -> Blocks:
        """Return copies of working blocks in the user's units."""
        return {
            key: np.ldexp(block, self.exponents.get(key, 0)).astype(dtype, copy=False)
            for key, block in blocks.items()
        }

    def loss(self, working: float) -> float:
        """Return a working loss in the user's units."""
        return _times_power(working * self.heaviest, self.loss_exponent)

    def terms(self, key: Key, terms: Terms) -> Terms:
        """Return the terms whose penalties, on the working block, give the same minimum."""
        return terms.in_units(2.0 ** self.exponents.get(key, 0), max(self.loss(1.0), 1e-300))


def _times_power(value: float, exponent: float) -> float:
    if not (value and exponent):
        return value
    with np.errstate(over="ignore"):
        return float(value * np.exp2(exponent))
