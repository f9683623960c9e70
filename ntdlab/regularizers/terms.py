"""All the regularisers of one block, as one."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..algebra.arrays import Array
from .constraints import NONNEGATIVE
from .penalties import Rescaled
from .regularizer import Constraint, Entrywise, Penalty
from .traits import Shape, Traits

DYKSTRA_ROUNDS = 50
"""A limit for penalties that pull against the constraint; those that commute with it need two."""


@dataclass(frozen=True)
class Terms:
    """A block's constraint and penalties.

    The `entrywise` penalties, ``l1`` and ``l2``, are smooth on nonnegative blocks, and so are part
    of a `Problem`'s gradient and quadratic. The others and the constraint make up `prox`.
    """

    constraint: Constraint = NONNEGATIVE
    penalties: tuple[Penalty, ...] = ()
    _traits: dict[Shape, Traits] = field(
        default_factory=dict, init=False, repr=False, compare=False
    )

    @cached_property
    def l1(self) -> float:
        return sum((form.l1 for p in self.penalties if (form := p.entrywise)), 0.0)

    @cached_property
    def l2(self) -> float:
        return sum((form.l2 for p in self.penalties if (form := p.entrywise)), 0.0)

    @cached_property
    def proximal_penalties(self) -> tuple[Penalty, ...]:
        """The penalties that are known only by their value and their proximal step."""
        return tuple(p for p in self.penalties if not (p.entrywise or p.is_smooth))

    @cached_property
    def smooth(self) -> Any:
        """The `Gaussian` among the penalties, if there is one."""
        return next((penalty for penalty in self.penalties if penalty.is_smooth), None)

    @cached_property
    def bounds(self) -> tuple[float, float] | None:
        """The limits of each entry, if `prox` does nothing but clip to them."""
        form = None if self.proximal_penalties else self.constraint.entrywise
        return form and (form.lower, form.upper)

    @cached_property
    def clips_at_zero(self) -> bool:
        """Whether `prox` is only nonnegativity."""
        return self.bounds == Entrywise()[:2]

    @cached_property
    def is_default(self) -> bool:
        """Whether nothing is asked of the block beyond nonnegativity."""
        return self.clips_at_zero and not self.penalties

    def traits(self, shape: Shape) -> Traits:
        """Return the constraint's traits, separable only where the penalties are too."""
        if shape not in self._traits:
            traits = self.constraint.traits(shape)
            axes = set(traits.separable_axes).intersection(
                *(penalty.traits(shape).separable_axes for penalty in self.proximal_penalties)
            )
            self._traits[shape] = replace(traits, separable_axes=tuple(sorted(axes)))
        return self._traits[shape]

    def penalty(self, block: Array) -> float:
        """Return the sum of all the penalties."""
        return sum((float(penalty.value(block)) for penalty in self.penalties), 0.0)

    def proximal_penalty(self, block: Array) -> float:
        """Return the sum of the `proximal_penalties`."""
        return sum((float(penalty.value(block)) for penalty in self.proximal_penalties), 0.0)

    def usable_metric(self, metric: Array) -> Array | float:
        """Return the least metric above this positive one in which `prox` can be taken."""
        if self.proximal_penalties:
            return float(metric.max())
        if self.bounds or self.constraint.project_weighted(metric, metric) is not None:
            return metric
        separable = self.traits(metric.shape).separable_axes
        return metric.max(tuple(n for n in range(metric.ndim) if n not in separable), keepdims=True)

    def prox(self, point: Array, metric: Array | float = 1.0) -> Array:
        """Return the feasible B of least `proximal_penalty` plus ``sum metric (B - point)^2 / 2``.

        ``metric`` is a number, or comes from `usable_metric`. Several terms are combined by
        Dykstra's algorithm (Bauschke & Combettes, 2008), with the constraint last, so that it
        holds.
        """
        if self.proximal_penalties:
            return self._dykstra(point, 1 / float(metric))
        moved = None
        if np.shape(metric) == point.shape:
            moved = self.constraint.project_weighted(point, metric)
        return np.asarray(self.constraint.project(point) if moved is None else moved, point.dtype)

    def with_penalty(self, penalty: Penalty) -> "Terms":
        """Return these terms and one more smooth penalty, which changes no trait."""
        terms = Terms(self.constraint, (*self.penalties, penalty))
        object.__setattr__(terms, "_traits", self._traits)
        return terms

    def in_units(self, block_unit: float, loss_unit: float) -> "Terms":
        """Return the terms of ``B / block_unit`` in an objective divided by ``loss_unit``."""
        if not self.penalties or block_unit == loss_unit == 1:
            return self
        rescaled = tuple(Rescaled(penalty, block_unit, loss_unit) for penalty in self.penalties)
        return Terms(self.constraint, rescaled)

    def _dykstra(self, point: Array, step: float) -> Array:
        terms, dtype = (*self.proximal_penalties, self.constraint), point.dtype
        corrections = [np.zeros_like(point)] * len(terms)
        for _ in range(DYKSTRA_ROUNDS):
            before = point
            for n, term in enumerate(terms):
                shifted = point + corrections[n]
                point = np.asarray(term.prox(shifted, step), dtype)
                corrections[n] = shifted - point
            if np.abs(point - before).max() <= 1e-7 * np.abs(point).max():
                break
        return point

    def __str__(self) -> str:
        constraint = [] if self.constraint == NONNEGATIVE else [self.constraint]
        return ", ".join(map(repr, (*constraint, *self.penalties)))
