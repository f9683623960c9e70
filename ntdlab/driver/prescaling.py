"""Powers of two between the user's units and the safe ones that the solver works in."""

from dataclasses import dataclass, replace
from math import frexp
from typing import Any

import numpy as np

from ..algebra.arrays import Blocks, Key
from ..problem import Terms
from ..storage.observations import SAFE_EXPONENT, Observations
from .objective import Objective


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
        cls, data: Observations, objective: Objective, given: Blocks, beta: float
    ) -> "Units":
        """Bring each given block near 1, and let the other scalable blocks share what is left."""
        exponents: dict[Key, int] = {}
        if scalable := objective.scalable:
            for key, block in given.items():
                exponent = frexp(float(block.max()))[1]
                movable = key in scalable or key not in objective.free
                exponents[key] = exponent * (movable and abs(exponent) > SAFE_EXPONENT // 2)
            sharing = [key for key in scalable if key not in given] or scalable[:1]
            share, odd = divmod(data.exponent - sum(exponents.values()), len(sharing))
            for n, key in enumerate(sharing):
                exponents[key] = exponents.get(key, 0) + share + (n < odd)
        return cls({k: e for k, e in exponents.items() if e}, beta * data.exponent, data.heaviest)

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
        exponent = self.exponents.get(key, 0)
        return replace(
            terms,
            l1=_times_power(terms.l1 / self.heaviest, exponent - self.loss_exponent),
            l2=_times_power(terms.l2 / self.heaviest, 2 * exponent - self.loss_exponent),
        )


def _times_power(value: float, exponent: float) -> float:
    if not (value and exponent):
        return value
    with np.errstate(over="ignore"):
        return float(value * np.exp2(exponent))
