"""What every loss offers."""

from abc import ABC, abstractmethod

from ..algebra.arrays import Array, inner, namespace


class Loss(ABC):
    """The cost ``d(x, model)`` of one cell. To add one, write `value` and `derivative`.

    Both get arrays of one shape, in which the model is positive and no cell is missing. The rest
    of this class has defaults that follow from those two; override it only for speed, or to say
    what is known of the loss.
    """

    @abstractmethod
    def value(self, x: Array, model: Array) -> Array:
        """Return the loss of each cell."""

    @abstractmethod
    def derivative(self, x: Array, model: Array) -> Array:
        """Return the derivative of `value` with respect to the model."""

    def check_domain(self, least: float, has_zeros: bool) -> None:  # noqa: B027
        """Raise ValueError, with the reason, if data with this least value cannot be fitted."""

    @property
    def degree(self) -> float | None:
        """The ``p`` in ``d(c x, c m) = c^p d(x, m)``, if any. It lets extreme data be rescaled."""
        return None

    @property
    def is_squared_error(self) -> bool:
        """Whether this is ``(x - m)^2 / 2``, which makes each block's problem a quadratic."""
        return False

    @property
    def is_poisson(self) -> bool:
        """Whether this is ``m - x log m`` plus a constant, whose zeros sum in closed form."""
        return False

    @property
    def is_finite_at_zero(self) -> bool:
        """Whether ``x = 0`` is known to be safe, so that missing cells may simply hold zeros."""
        return False

    @property
    def is_convex(self) -> bool:
        """Whether it is known to be convex in the model; any other has more local minima."""
        return False

    def multiplicative_power(self, has_ridge: bool) -> float | None:
        """Return the power of `split`'s ratio that is sure to descend, or None if unknown."""
        return None

    def curvature(self, x: Array, model: Array) -> Array:
        """Return a nonnegative stand-in for the second derivative.

        By default it is the slope of the derivative between the model and the data, which is the
        weight that iteratively reweighted least squares gives the cell.
        """
        return self._secant(x, model, self.derivative(x, model))

    def split(self, x: Array, model: Array) -> tuple[Array, Array | float]:
        """Return two terms of the derivative, which is the second less the first.

        By default they are ``c x`` and ``c m`` for the secant slope ``c``, as for a beta
        divergence.
        """
        derivative = self.derivative(x, model)
        positive = namespace(x).maximum(self._secant(x, model, derivative) * model, derivative)
        return positive - derivative, positive

    def total(
        self, x: Array, model: Array, weights: Array | None, numerator: Array | None = None
    ) -> float:
        """Return ``sum w d(x, m)``. ``numerator`` is the first term of `split`, if at hand."""
        cells = self.value(x, model)
        return float(namespace(x).sum(cells)) if weights is None else inner(cells, weights)

    def _secant(self, x: Array, model: Array, derivative: Array) -> Array:
        xp = namespace(x)
        # The usual step of a finite difference, for where the model is too near the data.
        nudge = xp.finfo(x.dtype).eps ** 0.5 * (xp.abs(x) + model)
        anchor = xp.where((xp.abs(model - x) > nudge) & (x > 0), x, model + nudge)
        slope = xp.abs((derivative - self.derivative(x, anchor)) / (model - anchor))
        # Where the data is not positive the loss may be undefined at it; aim there all the same.
        return xp.where(x > 0, slope, xp.abs(derivative) / (model + xp.abs(x)))

    def __repr__(self) -> str:
        return type(self).__name__
