"""The least-squares problem of one block, which no longer involves the data."""

from dataclasses import dataclass
from typing import Any

from ..algebra.arrays import Array, inner


@dataclass(frozen=True)
class Quadratic:
    """``<B, gram(B)> / 2 - <cross, B> + l1 sum(B) + l2 ||B||^2 / 2`` for a nonnegative block B.

    ``gram`` is an operator of `ntdlab.algebra.kronecker`, which is called like a function.
    """

    cross: Array
    gram: Any
    l1: float = 0.0
    l2: float = 0.0

    @property
    def linear(self) -> Array:
        """``cross`` less the L1 penalty."""
        return self.cross - self.l1 if self.l1 else self.cross

    def curvature(self, block: Array) -> Array:
        """Return the Hessian applied to ``block``."""
        return self.gram(block) + self.l2 * block if self.l2 else self.gram(block)

    def gradient(self, block: Array) -> Array:
        """Return the gradient at ``block``."""
        return self.curvature(block) - self.linear

    def change(self, old: Array, new: Array) -> float:
        """Return the value at ``new`` less that at ``old``, without cancellation."""
        return inner(self.gradient((old + new) / 2), new - old)

    def lipschitz(self) -> float:
        """Return the Hessian's largest eigenvalue."""
        return self.gram.norm() + self.l2
