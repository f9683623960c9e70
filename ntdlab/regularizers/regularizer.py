"""The base of constraints and penalties: a value, a proximal step, and traits."""

from abc import ABC, abstractmethod
from math import inf
from typing import NamedTuple

from ..algebra.arrays import Array
from .traits import Shape, Traits, measured_traits, separable_axes


class Entrywise(NamedTuple):
    """``l1 b + l2 b^2 / 2`` within bounds on each entry ``b``, which coordinate descent solves."""

    lower: float = 0.0
    upper: float = inf
    l1: float = 0.0
    l2: float = 0.0


class Regularizer(ABC):
    """A term ``g(B)`` of the objective that depends on one block: a `Constraint` or a `Penalty`."""

    @abstractmethod
    def value(self, block: Array) -> float:
        """Return ``g(block)`` for a feasible block."""

    @abstractmethod
    def prox(self, block: Array, step: float) -> Array:
        """Return the ``B`` that minimises ``g(B) + ||B - block||^2 / (2 step)``."""

    @abstractmethod
    def traits(self, shape: Shape) -> Traits:
        """Return what holds for blocks of this shape. By default, `prox` is tried to find out."""

    @property
    def entrywise(self) -> Entrywise | None:
        """The same term in the form that the compiled updates take, if it has one."""
        return None

    def _overrides(self, owner: type, *methods: str) -> bool:
        """Whether a subclass of ``owner`` has replaced what its shortcuts stand for."""
        return any(getattr(type(self), name) is not getattr(owner, name) for name in methods)

    def __repr__(self) -> str:
        return type(self).__name__


class Constraint(Regularizer):
    """A set of nonnegative arrays. To add one, subclass this and write `project`."""

    @abstractmethod
    def project(self, block: Array) -> Array:
        """Return the point of the set nearest to ``block``, which may have negative entries."""

    def enter(self, block: Array) -> Array:
        """Return a point of the set to start from, given a nonnegative guess of any scale."""
        return self.project(block)

    def project_weighted(self, block: Array, weights: Array) -> Array | None:
        """Return the nearest point in the norm ``sum w (a - b)^2``, or None if that is unknown.

        Optional. It speeds up the losses other than least squares.
        """
        return None

    def value(self, block: Array) -> float:
        return 0.0

    def prox(self, block: Array, step: float) -> Array:
        return self.project(block)

    def traits(self, shape: Shape) -> Traits:
        return measured_traits(self.project, shape)


class Penalty(Regularizer):
    """A cost on a block. To add one, subclass this and write `value` and `prox`.

    The step need not keep the block nonnegative; the solver sees to that, and to any constraint.
    """

    is_smooth = False
    """Whether it has the further methods of a `Gaussian`, which then stand in for `prox`."""

    def traits(self, shape: Shape) -> Traits:
        return Traits(separable_axes=separable_axes(lambda block: self.prox(block, 1.0), shape))
