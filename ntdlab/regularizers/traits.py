"""What the solver may assume of a regulariser, and how to find that out by trying it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from ..algebra.arrays import Array

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Traits:
    """Facts about a regulariser on blocks of one shape.

    Attributes:
        is_cone: Whether a feasible block stays feasible at any size.
        scalable_axes: The axes whose slices may each take a size of their own.
        separable_axes: The axes whose slices do not affect one another.
        fixes_scale: Whether a feasible block can be neither enlarged nor shrunk.
        fixed_sum_axis: An axis along which the sums are the same for every feasible block.
    """

    is_cone: bool = False
    scalable_axes: tuple[int, ...] = ()
    separable_axes: tuple[int, ...] = ()
    fixes_scale: bool = False
    fixed_sum_axis: int | None = None


def measured_traits(project: Callable[[Array], Array], shape: Shape) -> Traits:
    """Return the traits that a projection shows on a few random blocks."""
    rng, axes = np.random.default_rng(0), range(len(shape))
    first, second = rng.normal(0.5, size=(2, *shape))
    point, other = project(first.copy()), project(second.copy())

    def holds(block: Array) -> bool:
        return _same(project(block.copy()), block)

    def scalable(axis: int) -> bool:
        scales = rng.lognormal(0, 2, [shape[n] if n == axis else 1 for n in axes])
        return all(holds(block * scales**sign) for block in (point, other) for sign in (1, -1))

    def keeps_sums(axis: int) -> bool:
        return _same(point.sum(axis), other.sum(axis))

    is_cone = bool(point.any()) and all(holds(size * point) for size in (2.0**-60, 2.0**60))
    inner = project(1e-3 * np.abs(first))  # far from any upper bound
    fixes_scale = not (is_cone or holds(1.001 * inner) or holds(0.999 * inner))
    return Traits(
        is_cone=is_cone,
        scalable_axes=tuple(filter(scalable, axes)) if is_cone else (),
        separable_axes=separable_axes(project, shape),
        fixes_scale=fixes_scale,
        fixed_sum_axis=next(filter(keeps_sums, axes), None) if fixes_scale else None,
    )


def separable_axes(step: Callable[[Array], Array], shape: Shape) -> tuple[int, ...]:
    """Return the axes along which blocks can be joined without changing their ``step``."""
    # A large block between two small ones breaks any order, and shows any shared total.
    blocks = np.random.default_rng(0).normal(0.5, size=(3, *shape))
    blocks[1] = 10 * np.abs(blocks[1])
    apart = [step(block.copy()) for block in blocks]

    def separable(axis: int) -> bool:
        try:
            return _same(step(np.concatenate(blocks, axis)), np.concatenate(apart, axis))
        except (ValueError, IndexError):  # it holds something for each slice, such as a bound
            return False

    return tuple(filter(separable, range(len(shape))))


def _same(a: Array, b: Array) -> bool:
    return np.shape(a) == b.shape and bool(np.abs(a - b).max() <= 1e-7 * np.abs(b).max())
