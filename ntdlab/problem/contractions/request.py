"""What a pass over the data should compute from each cell and the model's value there."""

from dataclasses import dataclass
from typing import Literal

from ...algebra.arrays import Array, inner, namespace
from ...losses import Loss

Kind = Literal["gradient", "imputed", "curvature", "loss", "none"]


@dataclass(frozen=True)
class Request:
    """A cellwise function for a storage to contract and sum.

    The caller accounts in closed form for a weight of ``background`` on every cell, listed or not,
    so each listed cell contributes only what it adds to that.

    Attributes:
        kind: ``"gradient"`` gives the two terms of the gradient, the second only where it is not
            all background; ``"imputed"`` gives the data with the model filling in for any weight
            that it lacks; ``"curvature"`` and ``"loss"`` give those, weighted; ``"none"`` gives
            nothing to contract.
        floor: Added to the model outside least squares, far below the rounding of the data.
        sparse: Whether the background reaches cells that the pass does not visit.
        scored: Whether to sum the loss and the squared error too.
    """

    kind: Kind
    loss: Loss
    floor: float
    weighted: bool
    background: float
    sparse: bool
    scored: bool = False

    @property
    def count(self) -> int:
        """How many arrays there are to contract."""
        if self.kind == "gradient":
            return 2 if self.weighted or not self.background else 1
        return int(self.kind != "none")

    def __call__(
        self, x: Array, model: Array, weights: Array | None
    ) -> tuple[tuple[Array, ...], tuple[float, ...]]:
        xp, loss = namespace(x), self.loss
        if not loss.is_squared_error:
            model += self.floor
        if weights is not None and not loss.is_finite_at_zero:
            x = xp.where(weights > 0, x, model)
        arrays: tuple[Array, ...] = ()
        numerator = None
        if self.kind == "gradient":
            numerator, denominator = loss.split(x, model)
            arrays = (_weighted(numerator, weights),)
            if self.count == 2 and (self.background or loss.is_poisson):
                excess = (xp.ones_like(x) if weights is None else weights) - self.background
                arrays += (excess if loss.is_poisson else excess * denominator,)
            elif self.count == 2:
                arrays += (_weighted(denominator, weights),)
        elif self.kind == "imputed":
            residual = _weighted(x - model, weights)
            arrays = (residual + (model if self.background == 1 else self.background * model),)
        elif self.kind == "curvature":
            curvature = _weighted(loss.curvature(x, model), weights)
            arrays = (curvature - self.background * loss.is_squared_error,)
        elif self.kind == "loss":
            cells = loss.value(x, model)
            if loss.degree is None:  # as a deviance does, leave out any constant
                cells = cells - loss.value(x, (x + xp.abs(x)) / 2 + self.floor)
            cells = _weighted(cells, weights)
            if self.background:
                cells = cells - self.background * loss.value(xp.zeros_like(x), model)
            arrays = (cells,)
        return arrays, self._sums(x, model, weights, numerator) if self.scored else ()

    def _sums(
        self, x: Array, model: Array, weights: Array | None, numerator: Array | None
    ) -> tuple[float, float]:
        xp, residual = namespace(x), x - model
        seen = residual if weights is None else residual * xp.astype(weights > 0, x.dtype)
        squares = inner(seen, seen)
        if not self.loss.is_squared_error:
            total = self.loss.total(x, model, weights, numerator)
        else:
            total = squares / 2 if weights is None else inner(residual, weights * residual) / 2
        if self.sparse and self.background:
            energy = inner(model, model)
            at_zero = energy / 2 if self.loss.is_squared_error else float(xp.sum(model))
            total, squares = total - self.background * at_zero, squares - energy
        return total, squares


def _weighted(array: Array, weights: Array | None) -> Array:
    return array if weights is None else array * weights
