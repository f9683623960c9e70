"""The hidden cells, and how well a fit and a plain baseline predict them."""

from dataclasses import dataclass, replace
from functools import cached_property
from math import prod, sqrt
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from ...algebra.arrays import Array
from ...fit import Fit
from ...storage.sparse_input import is_sparse
from ..observed import Cellwise, floored, model_at, squared_error, sums_at_zero

if TYPE_CHECKING:
    from matplotlib.figure import Figure

GROUPS = 20
"""The hidden cells are scored in this many groups, whose spread gives a standard error."""


class Baseline(NamedTuple):
    """Predicts each cell by the mean of the training cells in its slice of ``mode``."""

    name: str
    mode: int
    means: Array


class NewSlices(NamedTuple):
    """Slices hidden whole: their coefficients are found from the cells of ``x`` in ``mask``."""

    x: Any
    mode: int
    mask: Any


@dataclass(frozen=True, eq=False, repr=False)
class Holdout:
    """Cells kept from a fit. Pass ``mask`` to `decompose`, then call `report`, `error` or `loss`.

    Attributes:
        mask: The training mask: an array for dense data, a ``sparse.COO`` for sparse data.
        cells: The (order, n) cells that are scored.
        values: The data there.
        weights: The user's weights there.
        pattern: How they were hidden: cells, gaps, block, fibre or slice.
        baselines: The plain predictions that a fit is held against.
        zero_weight: The weight in the score of each zero that sparse data does not list.
        listed: The cells that are not such zeros, where that weight is positive.
        new_slices: What scores slices that were hidden whole.
    """

    mask: Any
    cells: Array
    values: Array
    weights: Array
    pattern: str
    baselines: tuple[Baseline, ...]
    zero_weight: float = 0.0
    listed: Array = None
    new_slices: NewSlices | None = None

    def error(self, fit: Fit) -> float:
        """Return ``||x - model|| / ||x||`` over the hidden cells."""
        return self._relative(self._sums(fit, squared_error))

    def loss(self, fit: Fit) -> float:
        """Return the loss that ``fit`` minimised, summed over the hidden cells."""
        return float(self.group_losses(fit).sum())

    @cached_property
    def baseline(self) -> Baseline:
        """The best of the plain predictions: the overall mean, or the means along one mode."""
        return min(self.baselines, key=lambda own: self._plain_sums(own, squared_error).sum())

    @property
    def baseline_error(self) -> float:
        """The `error` of the `baseline`. A fit that does not beat it should not fill gaps."""
        return self._relative(self._plain_sums(self.baseline, squared_error))

    def report(self, fit: Fit) -> str:
        """Return a sentence that holds the fit's error against the baseline's."""
        error = self.error(fit)
        verdict = "" if error < self.baseline_error else "; the fit is no better"
        return (
            f"held-out error {error:.4g} on {len(self.values):,} cells (pattern: {self.pattern}), "
            f"against {self.baseline_error:.4g} for {self.baseline.name}{verdict}"
        )

    def plot(self, fit: Fit) -> "Figure":
        """Draw the fit's and the baseline's predictions against the hidden values."""
        from ...plots.checks import plot_predictions

        name, mode, means = self.baseline
        predictions = {
            f"the fit: error {self.error(fit):.4g}": self._predict(self._completed(fit)),
            f"{name}: error {self.baseline_error:.4g}": means[self.cells[mode]],
        }
        return plot_predictions(self.values, predictions, f"{self} (pattern: {self.pattern})")

    def group_losses(self, fit: Fit) -> Array:
        """Return the fit's own loss in each of `GROUPS` equal parts of the hidden cells."""
        return self._sums(fit, self._own_loss(fit))

    def baseline_losses(self, fit: Fit) -> Array:
        """Return `group_losses` for the plain prediction that does best in the fit's loss."""
        loss = self._own_loss(fit)
        return min((self._plain_sums(own, loss) for own in self.baselines), key=np.sum)

    def _own_loss(self, fit: Fit) -> Cellwise:
        cells = self.weights.sum() + self.zero_weight * prod(self.mask.shape)
        mean = self.weights @ np.abs(self.values) / cells
        least = np.abs(self.values[self.values != 0]).min()
        return floored(fit.loss_function.value, min(mean, least))

    def _sums(self, fit: Fit, function: Cellwise) -> Array:
        fit, zeros = self._completed(fit), 0.0
        if self.zero_weight:
            listed = model_at(fit, self.listed)
            zeros = sums_at_zero(fit, 0, function).sum() - function(0 * listed, listed).sum()
        return self._by_group(function, self._predict(fit), zeros)

    def _plain_sums(self, baseline: Baseline, function: Cellwise) -> Array:
        _, mode, means = baseline
        zeros = 0.0
        if self.zero_weight:
            listed = np.bincount(self.listed[mode], minlength=len(means))
            zeros = (prod(self.mask.shape) / len(means) - listed) @ function(0 * means, means)
        return self._by_group(function, means[self.cells[mode]], zeros)

    def _by_group(self, function: Cellwise, predicted: Array, zeros: float) -> Array:
        cells = self.weights * function(self.values, predicted)
        sums = np.array([part.sum() for part in np.array_split(cells, GROUPS)])
        return sums + self.zero_weight * max(zeros, 0) / GROUPS

    def _predict(self, fit: Fit) -> Array:
        if is_sparse(self.mask):
            return model_at(fit, self.cells)
        return fit.reconstruct()[tuple(self.cells)].astype(float)

    def _completed(self, fit: Fit) -> Fit:
        """Return the fit, with coefficients for any slices that it never saw."""
        if fit.model.shape != self.mask.shape:
            raise ValueError(f"the fit has shape {fit.model.shape}, not {self.mask.shape}")
        if self.new_slices is None:
            return fit
        x, mode, mask = self.new_slices
        rows = np.nan_to_num(np.asarray(fit.transform(x, mode, mask)))
        block = fit.model.network.from_rows(rows, fit.learned[mode])
        return replace(fit, learned={**fit.learned, mode: block})

    def _relative(self, squares: Array) -> float:
        return sqrt(squares.sum() / (self.weights @ self.values**2))

    def __repr__(self) -> str:
        return f"Holdout of {len(self.values):,} cells from data of shape {self.mask.shape}"
