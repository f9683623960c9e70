"""The beta divergences: least squares at 2, the I-divergence at 1, Itakura-Saito at 0."""

from dataclasses import dataclass
from typing import Any

from ..algebra.arrays import Array, inner, namespace
from ..checks.arguments import choice, number

NAMED = {"ls": 2.0, "kl": 1.0, "is": 0.0, "itakura-saito": 0.0}
BETA_RANGE = (-1, 4)
"""Beyond these, powers of ordinary data overflow float32."""


@dataclass(frozen=True)
class Loss:
    """``sum w d(x, m)`` over the cells, for data ``x``, model ``m`` and weights ``w``.

    ``d(x, m) = (x^b + (b - 1) m^b - b x m^(b-1)) / (b (b - 1))``. That is ``(x - m)^2 / 2`` at
    ``b = 2``, and its limits are ``x log(x / m) - x + m`` at 1 and ``x/m - log(x/m) - 1`` at 0.

    Attributes:
        beta: The ``b`` above.
        floor: Added to whatever is divided by, far below the rounding of the data.
    """

    beta: float
    floor: float = 0.0

    @property
    def step_power(self) -> float:
        """The power of the multiplicative ratio that guarantees descent."""
        if self.beta < 1:
            return 1 / (2 - self.beta)
        return 1 / (self.beta - 1) if self.beta > 2 else 1.0

    def terms(self, x: Array, model: Array) -> tuple[Array, Array | float]:
        """Return ``x m^(b-2)`` and ``m^(b-1)``; the second minus the first is ``dd/dm``."""
        if self.beta == 2:
            return x, model
        model = model + self.floor
        if self.beta == 1:
            return x / model, 1.0
        power = 1 / model if self.beta == 0 else model ** (self.beta - 1)
        return x / model * power, power

    def divergence(
        self, x: Array, model: Array, weights: Array | None, ratio: Array | None = None
    ) -> float:
        """Return ``sum w d(x, m)``. KL reuses ``ratio``, the first of its `terms`, if given."""
        xp, beta = namespace(x), self.beta
        if beta == 2:
            residual = x - model
            return inner(residual, residual if weights is None else weights * residual) / 2
        if beta == 1:
            ratio = self.terms(x, model)[0] if ratio is None else ratio
            logs, excess = xp.log(ratio + xp.finfo(x.dtype).smallest_normal), model - x
            if weights is None:
                return inner(x, logs) + float(xp.sum(excess))
            return inner(weights * x, logs) + inner(weights, excess)
        x, model = x + self.floor, model + self.floor
        if beta == 0:
            cells = (ratio := x / model) - 1 - xp.log(ratio)
        else:
            power = model ** (beta - 1)
            cells = (x**beta + power * ((beta - 1) * model - beta * x)) / (beta * (beta - 1))
        return float(xp.sum(cells)) if weights is None else inner(cells, weights)


def as_beta(loss: Any) -> float:
    """Return the beta that a ``loss`` argument names."""
    if isinstance(loss, str):
        return NAMED[choice(loss, "loss", NAMED)]
    return number(loss, "loss, as a beta,", *BETA_RANGE)
