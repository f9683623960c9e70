"""Scores for factors and reconstructions: sparseness, PSNR and congruence."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from .algebra.arrays import as_host_array

Components = ArrayLike | Sequence[ArrayLike]


def sparseness(array: ArrayLike, axis: int | None = None) -> Any:
    """Return Hoyer's sparseness, ``(sqrt(n) - |x|_1 / |x|_2) / (sqrt(n) - 1)``.

    It is 0 when all n entries are equal and 1 when only one is nonzero. Where the formula is
    undefined, an all-zero vector scores 1 and a single nonzero number 0. The result is a float for
    the whole array, or an array with ``axis`` removed: ``axis=0`` scores each column.
    """
    unit = _unit_norm(_finite(array, "array"), axis)
    root = np.sqrt(unit.size if axis is None else unit.shape[axis])
    ratio = np.abs(unit).sum(axis)
    score = np.clip((root - ratio) / (root - 1), 0, 1) if root > 1 else 1 - ratio
    return float(score) if np.ndim(score) == 0 else score


def psnr(
    clean: ArrayLike, estimate: ArrayLike, peak: float = 1.0, sample_mode: int | None = None
) -> float:
    """Return the peak signal-to-noise ratio ``10 log10(peak^2 / mean squared error)``, in dB.

    With ``sample_mode``, each slice along that mode (an image, say) is scored by itself and the
    mean is returned. A perfect estimate scores infinity.
    """
    clean, estimate = _finite(clean, "clean"), _finite(estimate, "estimate")
    if clean.shape != estimate.shape:
        raise ValueError(f"clean has shape {clean.shape} but estimate has {estimate.shape}")
    if not 0 < peak < np.inf:
        raise ValueError(f"peak must be positive and finite, not {peak}")
    error = (clean - estimate) / peak
    samples = error[None] if sample_mode is None else np.moveaxis(error, sample_mode, 0)
    with np.errstate(divide="ignore"):
        return float(-10 * np.log10((samples**2).reshape(len(samples), -1).mean(1)).mean())


def congruence_matrix(a: Components, b: Components) -> NDArray[np.float64]:
    """Return Tucker's congruence, the cosine, of each component of ``a`` with each one of ``b``.

    ``a`` and ``b`` are each a (size, rank) matrix or a list of CP factor matrices, whose cosines
    are multiplied over the modes. The result is (rank of a, rank of b). A zero column scores 0.
    """
    left, right = _unit_factors(a, "a"), _unit_factors(b, "b")
    sizes_a, sizes_b = [len(factor) for factor in left], [len(factor) for factor in right]
    if sizes_a != sizes_b:
        raise ValueError(f"the factors of a have {sizes_a} rows but those of b have {sizes_b}")
    return np.prod([p.T @ q for p, q in zip(left, right, strict=True)], axis=0).clip(-1, 1)


def match_components(a: Components, b: Components) -> tuple[NDArray[np.intp], NDArray[np.intp]]:
    """Pair the components of ``a`` and ``b`` one to one, for the greatest total congruence.

    Returns ``(in_a, in_b)``: column ``in_a[k]`` of ``a`` goes with column ``in_b[k]`` of ``b``.
    There are as many pairs as the smaller rank and ``in_a`` ascends, so unless ``b`` has fewer
    components, ``b[:, in_b]`` lines up with ``a``.
    """
    from scipy.optimize import linear_sum_assignment

    return linear_sum_assignment(congruence_matrix(a, b), maximize=True)


def congruence(a: Components, b: Components) -> float:
    """Return the mean congruence over the pairs that `match_components` finds.

    It is 1 when the components agree up to order and scale. For lists of CP factors this is the
    factor match score. Components left over when the ranks differ do not count.
    """
    return float(congruence_matrix(a, b)[match_components(a, b)].mean())


def _finite(values: Any, name: str) -> NDArray[np.float64]:
    array = as_host_array(values).astype(np.float64, copy=False)
    if array.size == 0:
        raise ValueError(f"{name} is empty")
    if not np.isfinite(array).all():
        raise ValueError(f"{name} holds NaN or infinity")
    return array


def _unit_norm(array: NDArray[np.float64], axis: int | None) -> NDArray[np.float64]:
    # Dividing by the largest entry first keeps the squares in range, whatever the units.
    largest = np.abs(array).max(axis, keepdims=True)
    array = array / np.where(largest > 0, largest, 1)
    return array / np.maximum(np.sqrt((array**2).sum(axis, keepdims=True)), 1)


def _unit_factors(components: Components, name: str) -> list[NDArray[np.float64]]:
    listed = isinstance(components, list | tuple) and any(np.ndim(c) == 2 for c in components)
    given: Any = components if listed else [components]
    if any(np.ndim(factor) != 2 for factor in given):
        raise ValueError(f"{name} must be a (size, rank) matrix or a list of such matrices")
    factors = [_finite(factor, name) for factor in given]
    if len(ranks := {factor.shape[1] for factor in factors}) > 1:
        raise ValueError(f"the factors of {name} must share one rank, not {sorted(ranks)}")
    return [_unit_norm(factor, 0) for factor in factors]
