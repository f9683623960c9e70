"""Hiding cells from a fit, and scoring it on them."""

from collections.abc import Iterable
from dataclasses import dataclass
from math import prod, sqrt
from typing import Any

import numpy as np

from ..algebra.arrays import Array, other_axes
from ..checks.arguments import as_mode, choice, number
from ..checks.memory import require_memory
from ..fit import Fit
from ..losses.beta import Loss, as_beta
from ..storage.dense import Tiled
from ..storage.entries import Entries
from ..storage.observations import Observations, as_array, as_data
from ..storage.sparse_input import is_sparse
from .observed import model_at, squares_by_slice, tiles

GROUPS = 20
"""The hidden cells are scored in this many random groups, whose spread gives a standard error."""
LISTED_ZEROS = 100_000
"""Sparse data has its hidden zeros listed up to this many, or twice its own length."""
FLOOR = 1e-3
"""Outside least squares a prediction of zero costs infinitely much, so it counts as this share of
the data's mean, or of its least positive value if that is lower."""


@dataclass(frozen=True, eq=False, repr=False)
class Holdout:
    """Cells kept from a fit. Pass ``mask`` to `decompose`, then call `error` or `loss`.

    Attributes:
        mask: The training mask: an array for dense data, a ``sparse.COO`` for sparse data.
        cells: The (order, n) hidden cells, in random order.
        values: The data there.
        weights: The user's weights there.
        zero_weight: The weight in the score of each zero that sparse data does not list.
        listed: The cells that are not such zeros, where that weight is positive.
    """

    mask: Any
    cells: Array
    values: Array
    weights: Array
    zero_weight: float = 0.0
    listed: Array = None

    def error(self, fit: Fit) -> float:
        """Return ``||x - model|| / ||x||`` over the hidden cells."""
        return sqrt(2 * self.group_losses(fit, "ls").sum() / (self.weights @ self.values**2))

    def loss(self, fit: Fit) -> float:
        """Return the divergence that ``fit`` minimised, summed over the hidden cells."""
        return float(self.group_losses(fit, fit.settings["loss"]).sum())

    def group_losses(self, fit: Fit, loss: str | float) -> Array:
        """Return the divergence in each of `GROUPS` equal parts of the hidden cells."""
        if fit.model.shape != self.mask.shape:
            raise ValueError(f"the fit has shape {fit.model.shape}, not {self.mask.shape}")
        if is_sparse(self.mask):
            model = model_at(fit, self.cells)
        else:
            model = fit.reconstruct()[tuple(self.cells)].astype(float)
        beta, floor = as_beta(loss), 0.0
        if beta != 2:
            cells = self.weights.sum() + self.zero_weight * prod(fit.model.shape)
            mean = self.weights @ self.values / cells
            floor = FLOOR * min(mean, self.values[self.values > 0].min())
        arrays = self.values, np.maximum(model, floor), self.weights
        parts = (np.array_split(array, GROUPS) for array in arrays)
        losses = [Loss(beta, 1e-30 * floor).divergence(*part) for part in zip(*parts, strict=True)]
        return np.array(losses) + self._loss_at_zeros(fit, beta) / GROUPS

    def _loss_at_zeros(self, fit: Fit, beta: float) -> float:
        """Sum ``model^beta / beta`` over every cell in closed form, less the listed ones."""
        if not self.zero_weight:
            return 0.0
        whole = squares_by_slice(fit, 0).sum() if beta == 2 else fit.model.total(fit.learned)
        return self.zero_weight * max(whole - np.sum(model_at(fit, self.listed) ** beta), 0) / beta

    def __repr__(self) -> str:
        return f"Holdout of {len(self.values):,} cells from data of shape {self.mask.shape}"


def holdout(
    x: Any,
    share: float = 0.1,
    seed: int | None = 0,
    mask: Any = None,
    absent: str = "zero",
    fitted: Iterable[int] | None = None,
) -> Holdout:
    """Hide each observed cell of ``x`` with probability ``share``, be it zero or not.

    Where sparse data has too many zeros to list the hidden ones, every zero is split instead:
    ``1 - share`` of its weight trains the fit and ``share`` scores it, so zeros and nonzeros keep
    their proportions on both sides. ``mask`` and ``absent`` are those of `decompose`. No slice
    loses its last nonzero along the modes to be ``fitted``, which by default are all of them.
    """
    if not 0 < number(share, "share", most=1) < 1:
        raise ValueError(f"share must lie strictly between 0 and 1, got {share}")
    x, modes = as_array(x)
    data = as_data(x, modes, mask, choice(absent, "absent", ("zero", "missing")), rescale=False)
    rng = np.random.default_rng(seed)
    kept = [as_mode(n, len(modes)) for n in (range(len(modes)) if fitted is None else fitted)]
    split = _from_entries if isinstance(data.storage, Entries) else _from_tiles
    held = split(data, share, kept, rng)
    if not held.values.any():
        raise ValueError(
            f"no nonzero cell can be hidden at share {share}: the data has too few of them"
        )
    return held


def _from_tiles(
    data: Observations, share: float, modes: list[int], rng: np.random.Generator
) -> Holdout:
    storage, shape = data.storage, data.storage.shape
    assert isinstance(storage, Tiled)
    require_memory(prod(shape) * (26 + share * 16 * len(shape)), "Holding out cells of this data")
    values, weights = np.empty(shape, storage.dtype), np.empty(shape)
    for region, some_values, some_weights in tiles(storage):
        values[region], weights[region] = some_values, some_weights * data.heaviest
    cells = np.array(np.nonzero((rng.random(shape, np.float32) < share) & (weights > 0)), np.int32)
    nonzeros = {n: np.count_nonzero(values, other_axes(len(shape), n)) for n in modes}
    spared = _spared(cells, values[tuple(cells)], nonzeros)
    where = tuple(cells := cells[:, rng.permutation(np.flatnonzero(~spared))])
    hidden = values[where].astype(float), weights[where]
    weights[where] = 0
    return Holdout(_narrowed(weights), cells, *hidden)


def _from_entries(
    data: Observations, share: float, modes: list[int], rng: np.random.Generator
) -> Holdout:
    import sparse

    storage, shape = data.storage, data.storage.shape
    assert isinstance(storage, Entries)
    cells, values, background = storage.cells, storage.values, storage.background * data.heaviest
    weights = np.ones(len(values)) if storage.weights is None else storage.weights * data.heaviest
    drawn = (rng.random(len(values)) < share) & (weights > 0)
    zero_weight = background * share
    if background and share * prod(shape) <= max(LISTED_ZEROS, 2 * len(values)):
        flat = rng.choice(prod(shape), rng.binomial(prod(shape), share), replace=False)
        flat = np.setdiff1d(flat, np.ravel_multi_index(tuple(cells), shape))
        cells = np.hstack([cells, np.array(np.unravel_index(flat, shape), np.int32)])
        values, weights, drawn = (
            np.append(array, np.full(len(flat), fill))
            for array, fill in ((values, 0.0), (weights, background), (drawn, True))
        )
        zero_weight = 0.0
    nonzeros = {n: np.bincount(cells[n], values != 0, shape[n]) for n in modes}
    hidden = np.flatnonzero(drawn)
    hidden = rng.permutation(hidden[~_spared(cells[:, hidden], values[hidden], nonzeros)])
    training = np.append(weights, background - zero_weight)
    training[hidden] = 0
    training = _narrowed(training)
    mask = sparse.COO(cells, training[:-1], shape, prune=True, fill_value=training[-1])
    return Holdout(mask, cells[:, hidden], values[hidden], weights[hidden], zero_weight, cells)


def _spared(cells: Array, values: Array, nonzeros: dict[int, Array]) -> Array:
    """Flag the drawn cells of slices that would have no nonzero left, given the counts by mode."""
    flags = np.zeros(len(values), bool)
    for mode, count in nonzeros.items():
        flags |= (np.bincount(cells[mode], values != 0, len(count)) == count)[cells[mode]]
    return flags


def _narrowed(weights: Array) -> Array:
    """Return weights that are all 0 or 1 as booleans, which the solver handles faster."""
    flags = weights.astype(bool)
    return flags if np.array_equal(flags, weights) else weights
