"""`holdout`: dividing the observed cells into those that train a fit and those that score it."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import prod
from typing import Any

import numpy as np

from ...algebra.arrays import Array
from ...checks.arguments import choice, number
from ...checks.memory import require_memory
from ...checks.modes import mode_number
from ...storage.entries import Entries
from ...storage.labels import Mode
from ...storage.observations import Observations, as_array, as_data
from ...storage.sparse_input import is_sparse
from ..observed import tiles, weights_of
from ..refitting import own_generator
from . import patterns
from .scores import Baseline, Holdout, NewSlices

PATTERNS = ("auto", "cells", "gaps", "block", "fibre", "slice")
LISTED_ZEROS = 100_000
"""Sparse data has its hidden zeros listed up to this many, or twice its own length."""


def holdout(
    x: Any,
    share: float = 0.1,
    seed: int | None = 0,
    mask: Any = None,
    absent: str = "zero",
    fitted: Iterable[int | str] | None = None,
    *,
    pattern: str = "auto",
    mode: int | str | None = None,
) -> Holdout:
    """Hide about ``share`` of the observed cells of ``x``, be they zero or not.

    A scattered cell is far easier to predict than the middle of a hole, so the error on hidden
    cells predicts that in the real gaps only if both have one shape.

    Args:
        x: Any data that `decompose` takes.
        share: The share of the observed cells to hide.
        seed: Decides which.
        mask: As in `decompose`.
        absent: As in `decompose`.
        fitted: The modes along which no slice may lose its last nonzero; by default, all.
        pattern: ``"cells"`` hides cells at random, and ``"gaps"`` copies of the real gaps;
            ``"auto"`` is gaps unless those are scattered or there are none. ``"block"`` hides one
            box, and ``"fibre"`` whole fibres. ``"slice"`` hides whole samples, and scores each as
            a new one: half of its cells give its coefficients, and the rest its error.
        mode: The mode that a block runs through (by default none), that fibres run along (the
            last), or whose slices are hidden (the first).

    Where sparse data has too many zeros to list the scattered hidden ones, every zero is split
    instead: ``1 - share`` of its weight trains the fit and ``share`` scores it.
    """
    if not 0 < number(share, "share", most=1) < 1:
        raise ValueError(f"share must lie strictly between 0 and 1, got {share}")
    array, modes = as_array(x)
    data = as_data(array, modes, mask, choice(absent, "absent", ("zero", "missing")), rescale=False)
    kept = [mode_number(n, modes) for n in (range(len(modes)) if fitted is None else fitted)]
    pattern, rng = choice(pattern, "pattern", PATTERNS), own_generator(seed)
    if mode is not None and pattern not in ("block", "fibre", "slice"):
        raise ValueError(f"mode belongs to the patterns block, fibre and slice, not {pattern!r}")
    mode = {"fibre": -1, "slice": 0}.get(pattern) if mode is None else mode
    along = None if mode is None else mode_number(mode, modes)

    cells = _Cells.of(data)
    pattern, region = _region(cells, pattern, share, along, rng)
    hidden, zero_weight = cells.hide(region, share, rng)
    hidden &= ~cells.in_emptied_slices(
        hidden, [n for n in kept if (pattern, n) != ("slice", along)]
    )
    scored, new_slices = hidden, None
    if pattern == "slice":
        assert along is not None
        scored = hidden & (rng.random(len(hidden)) < 0.5)
        scored &= ~cells.in_emptied_slices(scored, [along])
        new_slices = NewSlices(x, along, cells.mask(scored, zero_weight, is_sparse(array)))
    # Cells that are hidden together err together, so they stay together in the groups.
    order = (
        np.flatnonzero(scored) if region is not None else rng.permutation(np.flatnonzero(scored))
    )
    if not cells.values[order].any():
        raise ValueError(
            f"no nonzero cell can be hidden at share {share} with pattern {pattern!r}: the data "
            "has too few of them, or a slice would lose all of its own"
        )
    return Holdout(
        cells.mask(hidden, zero_weight, is_sparse(array)),
        cells.index[:, order],
        cells.values[order].astype(float),
        cells.weights[order],
        pattern,
        cells.baselines(hidden, zero_weight, modes),
        zero_weight,
        cells.index if zero_weight else None,
        new_slices,
    )


def _region(
    cells: "_Cells", pattern: str, share: float, mode: int | None, rng: np.random.Generator
) -> tuple[str, Array | None]:
    """Return the pattern that applies, and where it hides; None stands for scattered cells."""
    shape = cells.shape
    if pattern in ("auto", "gaps"):
        missing = cells.missing()
        if missing is None and pattern == "gaps":
            raise ValueError(
                "pattern='gaps' needs data with missing cells, and few enough cells to map them"
            )
        region = None if missing is None else patterns.like_gaps(missing, share, rng)
        return ("cells" if region is None else "gaps"), region
    if pattern == "cells":
        return pattern, None
    if pattern == "block":
        return pattern, patterns.block(shape, share, mode, rng)
    assert mode is not None
    if pattern == "fibre" and len(shape) == 2:
        raise ValueError("a fibre of a matrix is a whole row or column; use pattern='slice'")
    hide = patterns.fibres if pattern == "fibre" else patterns.slices
    return pattern, hide(shape, share, mode, rng)


@dataclass
class _Cells:
    """Listed cells with the user's weights. The others are zeros of weight ``background``."""

    shape: tuple[int, ...]
    index: Array
    values: Array
    weights: Array
    background: float

    @classmethod
    def of(cls, data: Observations) -> "_Cells":
        storage, shape, unit = data.storage, data.storage.shape, data.heaviest
        if isinstance(storage, Entries):
            weights = weights_of(storage) * unit
            return cls(shape, storage.cells, storage.values, weights, storage.background * unit)
        require_memory(prod(shape) * (42 + 12 * len(shape)), "Holding out cells of this data")
        values, weights = np.empty(shape, storage.dtype), np.empty(shape)
        for region, some_values, some_weights in tiles(storage):
            values[region], weights[region] = some_values, some_weights * unit
        seen = weights > 0
        return cls(shape, np.array(np.nonzero(seen), np.int32), values[seen], weights[seen], 0.0)

    def missing(self) -> Array | None:
        """Return a map of the gaps, unless there are none or it would dwarf the listed cells."""
        observed = self.weights > 0
        if observed.all() and (self.background or len(observed) == prod(self.shape)):
            return None
        # At a byte a cell, this is about what the list itself takes.
        if prod(self.shape) > max(LISTED_ZEROS, 30 * len(observed)):
            return None
        missing = np.full(self.shape, not self.background)
        missing[tuple(self.index)] = ~observed
        return missing

    def hide(
        self, region: Array | None, share: float, rng: np.random.Generator
    ) -> tuple[Array, float]:
        """List the zeros to hide; return which cells are hidden, and the unlisted zeros' weight."""
        size = prod(self.shape)
        if region is not None:
            everywhere = np.broadcast_to(region, self.shape)
            if self.background:
                needed = region.mean() * size * (40 + 12 * len(self.shape))
                require_memory(needed, "Listing the hidden zeros", "Use pattern='cells'.")
                self._list_zeros(np.ravel_multi_index(np.nonzero(everywhere), self.shape))
            return everywhere[tuple(self.index)] & (self.weights > 0), 0.0
        drawn = (rng.random(len(self.values)) < share) & (self.weights > 0)
        if not self.background or share * size > max(LISTED_ZEROS, 2 * len(drawn)):
            return drawn, self.background * share
        self._list_zeros(rng.choice(size, rng.binomial(size, share), replace=False))
        return np.append(drawn, np.ones(len(self.values) - len(drawn), bool)), 0.0

    def in_emptied_slices(self, hidden: Array, modes: list[int]) -> Array:
        """Flag the cells of the slices that would have no nonzero left."""
        flags, left = np.zeros(len(hidden), bool), (self.values != 0) & ~hidden
        for mode in modes:
            flags |= (np.bincount(self.index[mode], left, self.shape[mode]) == 0)[self.index[mode]]
        return flags

    def mask(self, hidden: Array, zero_weight: float, as_sparse: bool) -> Any:
        """Return the weights of the other cells; as booleans if possible, which fit faster."""
        weights = np.append(np.where(hidden, 0, self.weights), self.background - zero_weight)
        if np.array_equal(flags := weights.astype(bool), weights):
            weights = flags
        if as_sparse:
            import sparse

            fill = weights[-1]
            return sparse.COO(self.index, weights[:-1], self.shape, prune=True, fill_value=fill)
        mask = np.full(self.shape, weights[-1])
        mask[tuple(self.index)] = weights[:-1]
        return mask

    def baselines(
        self, hidden: Array, zero_weight: float, modes: tuple[Mode, ...]
    ) -> tuple[Baseline, ...]:
        """Return the training cells' overall mean, and their means along each mode."""
        weights, zeros = np.where(hidden, 0, self.weights), self.background - zero_weight
        found = []
        for mode, (index, size) in enumerate(zip(self.index, self.shape, strict=True)):
            totals = np.bincount(index, weights * self.values, size)
            unlisted = prod(self.shape) / size - np.bincount(index, minlength=size)
            counts = np.bincount(index, weights, size) + zeros * unlisted
            overall = np.full(size, totals.sum() / counts.sum())
            means = np.divide(totals, counts, out=overall.copy(), where=counts > 0)
            found.append(Baseline(f"the means by {modes[mode].name}", mode, means))
        return Baseline("the overall mean", mode, overall), *found

    def _list_zeros(self, flat: Array) -> None:
        flat = np.setdiff1d(flat, np.ravel_multi_index(tuple(self.index), self.shape))
        self.index = np.hstack([self.index, np.array(np.unravel_index(flat, self.shape), np.int32)])
        self.values = np.append(self.values, np.zeros(len(flat)))
        self.weights = np.append(self.weights, np.full(len(flat), self.background))
