"""The beta divergences: least squares at 2, the I-divergence at 1, Itakura-Saito at 0."""

from dataclasses import dataclass

from ..algebra.arrays import Array, inner, namespace
from ..checks.arguments import number
from .loss import Loss

BETA_RANGE = (-1, 4)
"""Beyond these, powers of ordinary data overflow float32."""


@dataclass(frozen=True)
class BetaDivergence(Loss):
    """``d(x, m) = (x^b + (b - 1) m^b - b x m^(b-1)) / (b (b - 1))`` (Fevotte & Idier, 2011).

    That is ``(x - m)^2 / 2`` at ``b = 2``, and its limits are ``x log(x / m) - x + m`` at 1 and
    ``x / m - log(x / m) - 1`` at 0.
    """

    beta: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "beta", number(self.beta, "loss, as a beta,", *BETA_RANGE))

    def __init_subclass__(cls) -> None:
        raise TypeError("BetaDivergence's shortcuts would ignore a subclass; subclass ntdlab.Loss")

    @property
    def degree(self) -> float:
        return self.beta

    @property
    def is_squared_error(self) -> bool:
        return self.beta == 2

    @property
    def is_poisson(self) -> bool:
        return self.beta == 1

    @property
    def is_finite_at_zero(self) -> bool:
        return self.beta > 0

    @property
    def is_convex(self) -> bool:
        return 1 <= self.beta <= 2

    def check_domain(self, least: float, has_zeros: bool) -> None:
        if least < 0 and self.beta != 2:
            raise ValueError(
                f"is undefined for negative data, and the least value is {least:.3g}; use "
                "loss='ls', or mask those cells"
            )
        if has_zeros and self.beta <= 0:
            raise ValueError(
                "is infinite where the data is zero; mask those cells, or add the noise floor to "
                "the data"
            )

    def multiplicative_power(self, has_ridge: bool) -> float:
        if has_ridge and self.beta < 2:
            return 1 / (3 - self.beta)  # the penalty curves more than the divergence
        return 1 / (2 - self.beta) if self.beta < 1 else 1 / max(self.beta - 1, 1)

    def value(self, x: Array, model: Array) -> Array:
        xp, beta = namespace(x), self.beta
        if beta == 2:
            return (x - model) ** 2 / 2
        if beta == 1:
            return x * _log(x / model) + (model - x)
        if beta == 0:
            return (ratio := x / model) - 1 - xp.log(ratio)
        power = model ** (beta - 1)
        return (x**beta + power * ((beta - 1) * model - beta * x)) / (beta * (beta - 1))

    def derivative(self, x: Array, model: Array) -> Array:
        negative, positive = self.split(x, model)
        return positive - negative

    def split(self, x: Array, model: Array) -> tuple[Array, Array | float]:
        if self.beta == 2:
            return x, model
        if self.beta == 1:
            return x / model, 1.0
        power = 1 / model if self.beta == 0 else model ** (self.beta - 1)
        return x / model * power, power

    def curvature(self, x: Array, model: Array) -> Array:
        """Return the second derivative, or at least ``m^(b-2)`` if that can be negative."""
        xp, beta = namespace(x), self.beta
        if beta == 2:
            return xp.ones_like(x)
        factor = (beta - 1) + (2 - beta) * (x / model)
        if not self.is_convex:
            factor = xp.maximum(factor, xp.ones_like(factor))
        return factor / model if beta == 1 else factor * model ** (beta - 2)

    def total(
        self, x: Array, model: Array, weights: Array | None, numerator: Array | None = None
    ) -> float:
        if self.beta != 1:
            return super().total(x, model, weights)
        logs, excess = _log(x / model if numerator is None else numerator), model - x
        if weights is None:
            return inner(x, logs) + float(namespace(x).sum(excess))
        return inner(weights * x, logs) + inner(weights, excess)


def _log(ratio: Array) -> Array:
    """Return a logarithm that is finite at zero, where it is multiplied by zero."""
    xp = namespace(ratio)
    return xp.log(ratio + xp.finfo(ratio.dtype).smallest_normal)


LEAST_SQUARES = BetaDivergence(2)
