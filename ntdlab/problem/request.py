"""What a pass over the data should compute from each cell and the model's value there."""

from dataclasses import dataclass
from typing import Literal

from ..algebra.arrays import Array, inner, namespace
from ..losses.beta import Loss


@dataclass(frozen=True)
class Request:
    """A cellwise function for a storage to contract and sum.

    The caller accounts in closed form for a weight of ``background`` on every cell, listed or not,
    so each listed cell contributes only what it adds to that.

    Attributes:
        kind: ``"gradient"`` gives the two terms of the gradient, the second only where it is not
            all background; ``"imputed"`` gives the data with the model filling in for any weight
            that it lacks; ``"none"`` gives nothing to contract.
        scored: Whether to sum the divergence and the squared error too.
        sparse: Whether the background reaches cells that the pass does not visit.
    """

    kind: Literal["gradient", "imputed", "none"]
    loss: Loss
    weighted: bool
    background: float
    sparse: bool
    scored: bool = False

    @property
    def count(self) -> int:
        """How many arrays there are to contract."""
        if self.kind == "gradient":
            return 2 if self.weighted or not self.background else 1
        return int(self.kind == "imputed")

    def __call__(
        self, x: Array, model: Array, weights: Array | None
    ) -> tuple[tuple[Array, ...], tuple[float, ...]]:
        arrays: tuple[Array, ...] = ()
        numerator = None
        if self.kind == "gradient":
            numerator, power = self.loss.terms(x, model)
            arrays = (numerator if weights is None else numerator * weights,)
            if self.count == 2:
                excess = namespace(x).ones_like(x) if weights is None else weights
                arrays += ((excess - self.background if self.background else excess) * power,)
        elif self.kind == "imputed":
            residual = x - model if weights is None else weights * (x - model)
            arrays = (residual + (model if self.background == 1 else self.background * model),)
        return arrays, self._sums(x, model, weights, numerator) if self.scored else ()

    def _sums(
        self, x: Array, model: Array, weights: Array | None, numerator: Array | None
    ) -> tuple[float, float]:
        xp, residual = namespace(x), x - model
        seen = residual if weights is None else residual * xp.astype(weights > 0, x.dtype)
        squares = inner(seen, seen)
        if self.loss.beta == 2 and weights is None:
            divergence = squares / 2
        else:
            divergence = self.loss.divergence(x, model, weights, numerator)
        if self.sparse and self.background:
            energy = inner(model, model)
            total = energy / 2 if self.loss.beta == 2 else float(xp.sum(model))
            divergence, squares = divergence - self.background * total, squares - energy
        return divergence, squares
