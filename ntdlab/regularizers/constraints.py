"""Sets that a block must stay in. Each lies within the nonnegative orthant."""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf, prod

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from ..algebra.arrays import Array
from ..checks.arguments import number
from .regularizer import Constraint, Entrywise
from .traits import Shape, Traits

Axis = int | tuple[int, ...] | None


@dataclass(frozen=True)
class Box(Constraint):
    """Every entry lies in ``[lower, upper]``."""

    lower: float = 0.0
    upper: float = 1.0

    def __post_init__(self) -> None:
        if not number(self.lower, "the lower bound of a Box") < self.upper:
            raise ValueError(f"a Box needs lower < upper, got {self.lower} and {self.upper}")

    def project(self, block: Array) -> Array:
        floored = np.maximum(block, float(self.lower))
        return floored if self.upper == inf else np.minimum(floored, float(self.upper))

    def enter(self, block: Array) -> Array:
        return self.project(block / max(1.0, float(block.max()) / self.upper))

    def project_weighted(self, block: Array, weights: Array) -> Array | None:
        return self.project(block) if self.entrywise else None

    @property
    def entrywise(self) -> Entrywise | None:
        if self._overrides(Box, "project"):
            return None
        return Entrywise(float(self.lower), float(self.upper))

    def traits(self, shape: Shape) -> Traits:
        if not self.entrywise:
            return super().traits(shape)
        axes, is_cone = tuple(range(len(shape))), self.entrywise == Entrywise()
        return Traits(is_cone, axes if is_cone else (), axes)


class Nonnegative(Box):
    """Every entry is at least zero: what holds for any block without another constraint."""

    def __init__(self) -> None:
        super().__init__(0.0, inf)

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


@dataclass(frozen=True)
class Simplex(Constraint):
    """Entries are nonnegative and sum to 1 along ``axis`` (several axes, or None for all)."""

    axis: Axis = 0

    def project(self, block: Array) -> Array:
        return self._project(block, np.ones_like(block))

    def enter(self, block: Array) -> Array:
        total = block.sum(self.axis, keepdims=True)
        return self.project(block / np.where(total > 0, total, 1))

    def project_weighted(self, block: Array, weights: Array) -> Array | None:
        return None if self._overrides(Simplex, "project") else self._project(block, weights)

    def _project(self, block: Array, weights: Array) -> Array:
        from ..kernels.simplex import project_rows

        axes = normalize_axis_tuple(
            range(block.ndim) if self.axis is None else self.axis, block.ndim
        )
        order = [n for n in range(block.ndim) if n not in axes] + list(axes)
        points, weights = (np.array(a.transpose(order), float, order="C") for a in (block, weights))
        length = prod(block.shape[n] for n in axes)
        project_rows(points.reshape(-1, length), weights.reshape(-1, length))
        projected = np.empty_like(block)
        projected.transpose(order)[...] = points
        return projected


@dataclass(frozen=True)
class UnitNorm(Constraint):
    """Entries are nonnegative, with Euclidean norm 1 along ``axis`` (several, or None for all)."""

    axis: Axis = 0

    def project(self, block: Array) -> Array:
        top = block.max(self.axis, keepdims=True)
        # With no positive entry, the nearest point puts all its weight on the largest one.
        point = np.where(top > 0, np.maximum(block, 0) / np.where(top > 0, top, 1), block == top)
        return point / np.sqrt((point * point).sum(self.axis, keepdims=True))

    def project_weighted(self, block: Array, weights: Array) -> Array | None:
        """Return ``w max(block, 0) / (w + shift)`` with the shift that gives norms of 1."""
        if self._overrides(UnitNorm, "project"):
            return None
        weights = weights.astype(float) / float(weights.max())
        pulled = weights * np.maximum(block, 0)
        lowest = np.where(pulled > 0, weights, weights.max()).min(self.axis, keepdims=True)
        gaps = np.maximum(weights - lowest, 0)

        def too_long(shift: Array) -> Array:
            return ((pulled / (gaps + shift)) ** 2).sum(self.axis, keepdims=True) > 1

        high = np.sqrt((pulled * pulled).sum(self.axis, keepdims=True)) + lowest
        shift = _bisect(too_long, high * 1e-20, high)
        return self.project(np.where(block > 0, pulled / (gaps + shift), block)).astype(block.dtype)


def _bisect(too_low: Callable[[Array], Array], low: Array, high: Array) -> Array:
    """Return where ``too_low`` turns false between two positive bounds, to about 1e-9."""
    for _ in range(36):
        middle = np.sqrt(low) * np.sqrt(high)
        below = too_low(middle)
        low, high = np.where(below, middle, low), np.where(below, high, middle)
    return high


@dataclass(frozen=True)
class Normalized(Constraint):
    """The points of a cone with Euclidean norm 1 along ``axis``."""

    cone: Constraint
    axis: Axis = 0

    def project(self, block: Array) -> Array:
        point = self.cone.project(block)
        vanished = ~point.any(self.axis, keepdims=True)
        if vanished.any():  # any point of the set will do there
            point = np.where(vanished, self.cone.project(np.ones_like(block)), point)
        return UnitNorm(self.axis).project(point)


NONNEGATIVE = Nonnegative()
