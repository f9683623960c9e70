"""Counting the singular values that stand above the noise, in each mode of complete data."""

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

import numpy as np

from ...algebra.arrays import Array, other_axes
from ...algebra.products import mode_products, unfold
from ...checks.memory import available_memory
from ...storage.dense import Dense
from ...storage.observations import Observations
from .path import EXACT
from .sample import CellSample

MARGIN = 0.9
"""Added to the edge, in noise deviations. Our choice: in planted Tucker tensors noise passed it in
about one mode in 200."""
LARGEST_GRAM = 1500
"""Beyond this side, a Gram matrix and its eigenvalues cost more than the fits that they save."""
CLIFF = 100
"""A fall by this factor from one squared singular value to the next ends the signal."""
SHORT = 20
"""In a longer mode, noise should hold at least half of the singular values."""
MOST_SPENT = 0.75
"""And the signal may take this share of the degrees of freedom at most."""
ROUNDS = 4
"""Of orthogonal iteration; the counts settle in two or three."""


class Spectrum(NamedTuple):
    """The multilinear rank above the noise.

    Attributes:
        ranks: The count in each mode.
        last: By mode, the last squared singular value that counts, over the squared edge.
        following: The same for the first that does not.
        error: The relative error of the signed Tucker model at those ranks.
    """

    ranks: tuple[int, ...]
    last: Array
    following: Array
    error: float


def above_noise(data: Observations, sample: CellSample, modes: Sequence[int]) -> Spectrum | None:
    """Return the ranks along ``modes``, the others being left whole; None without even noise.

    The singular values of ``m x n`` white noise end near ``sigma (sqrt(m) + sqrt(n))`` (Marchenko &
    Pastur, 1967). Projecting the other modes on their leading subspaces keeps the signal and
    shrinks ``n``, so the count is repeated there, by higher-order orthogonal iteration (De
    Lathauwer, De Moor & Vandewalle, 2000).
    """
    if not _is_affordable(data):
        return None
    assert isinstance(data.storage, Dense)
    x = np.ascontiguousarray(data.storage.tile.values, float) / data.summary.squares**0.5
    found = {mode: _left_singular(unfold(x, mode)) for mode in modes}
    sides = {mode: (x.shape[mode], x.size // x.shape[mode]) for mode in modes}
    least = EXACT**2 / x.size
    variance = max(least, min(_variance(found[mode][0], *sides[mode]) for mode in modes))
    ratios = {mode: _over_edge(found[mode][0], *sides[mode]) / variance for mode in modes}
    bases: list[Array] = [None] * x.ndim
    for mode in modes:
        bases[mode] = found[mode][1][:, : _count(ratios[mode])].T
    for _ in range(ROUNDS * (len(modes) > 1)):
        for mode in modes:
            projected = unfold(mode_products(x, [*bases[:mode], None, *bases[mode + 1 :]]), mode)
            squares, vectors = _left_singular(projected)
            ratios[mode] = _over_edge(squares, *projected.shape) / variance
            bases[mode] = vectors[:, : _count(ratios[mode])].T
    # Uneven noise lifts value after value over the edge, until no bulk is left to compare with.
    for mode in modes:
        filled = min(x.any(other_axes(x.ndim, mode)).sum(), x.any(mode).sum())
        if 2 * len(bases[mode]) > filled > SHORT:
            return None
    core = mode_products(x, bases)
    spent = core.size + sum(bases[mode].size - len(bases[mode]) ** 2 for mode in modes)
    if spent > MOST_SPENT * x.size:
        return None
    x -= mode_products(core, [b if b is None else b.T for b in bases])
    error = float(np.linalg.norm(x))
    ranks = tuple(len(bases[mode]) for mode in modes)
    ends = [
        np.append(ratios[n], 0)[rank - 1 : rank + 1] for n, rank in zip(modes, ranks, strict=True)
    ]
    last, following = np.transpose(ends)
    if error < 10 * EXACT:
        # Exact data ends at a cliff, whereas the spectrum of smooth data only fades away.
        if (last > CLIFF * following).all():
            return Spectrum(ranks, last, following, error)
        if variance == least:
            return None
    is_even = sample.is_even(x[tuple(sample.cells)] ** 2)
    return Spectrum(ranks, last, following, error) if is_even else None


def _is_affordable(data: Observations) -> bool:
    storage, cells = data.storage, prod(data.storage.shape)
    if not isinstance(storage, Dense) or storage.weighted or storage.tile.xp is not np:
        return False
    side = max(min(size, cells // size) for size in storage.shape)
    return side <= LARGEST_GRAM and 32 * cells < available_memory()


def _left_singular(matrix: Array) -> tuple[Array, Array]:
    """Return the squared singular values, falling, and the left vectors, by the smaller Gram."""
    is_wide = len(matrix) <= matrix.shape[1]
    squares, vectors = np.linalg.eigh(matrix @ matrix.T if is_wide else matrix.T @ matrix)
    squares, vectors = squares[::-1].clip(1e-300), vectors[:, ::-1]
    return squares, vectors if is_wide else matrix @ vectors / np.sqrt(squares)


def _over_edge(squares: Array, rows: int, columns: int) -> Array:
    """Divide each by the squared edge of unit noise in what the earlier ones leave."""
    before = np.arange(len(squares))
    return squares / (np.sqrt(rows - before) + np.sqrt(columns - before) + MARGIN) ** 2


def _variance(squares: Array, rows: int, columns: int) -> float:
    """Return the noise variance left by the largest rank whose last value stands above it."""
    ranks = np.arange(1, len(squares))
    freedom = (rows - ranks) * (columns - ranks)
    variances = np.cumsum(squares[::-1])[::-1][1:] / freedom
    # Few cells give a variance that may be far too low by chance: allow three deviations.
    cautious = variances * np.exp(3 * np.sqrt(2 / freedom) + 6 / freedom)
    above = np.flatnonzero(_over_edge(squares, rows, columns)[:-1] > cautious)
    return float(variances[above[-1]] if len(above) else squares.sum() / (rows * columns))


def _count(ratios: Array) -> int:
    return max(1, int(np.argmin(np.append(ratios, 0) > 1)))
