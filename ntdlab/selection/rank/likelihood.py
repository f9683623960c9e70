"""The likelihood-ratio test of a larger model, against the most that noise alone would gain."""

from math import inf, prod
from typing import NamedTuple

import numpy as np

from ...algebra.arrays import Array
from ...fit import Fit
from ...models import Model
from ...storage.observations import Observations
from ..observed import floored, model_at, pearson, typical_value
from .sample import CellSample

TENSOR_EDGE = 0.8
"""For three or more modes the edge below is only a bound. The best nonnegative rank-one term of
simulated noise stays under this share of it."""
MATRIX_EDGE = 1.05
"""For a matrix the edge is sharp; the margin covers its Tracy-Widom fluctuation."""
STRONG = 3.0
"""The evidence that the weakest component of a clear choice has. With less, planted tensors too
often had a still weaker one below the edge."""
VISIBLE = (0.1, 0.01)
"""For a clear choice, a component with this share of the signal's norm must be detectable: with one
rank, and with a rank per mode, whose last directions in planted cores are often that weak."""
HIDDEN = "weaker components could hide in the noise"


class Gain(NamedTuple):
    """What a larger model gains.

    Attributes:
        evidence: The drop in loss over the most that fitting noise would give; above 1, it is real.
        cells: On how many cells the drop rests, ``(sum d)^2 / sum d^2`` over those that gain ``d``.
    """

    evidence: float
    cells: float


class Likelihood:
    """Compares fits to one data set, in any loss.

    ``evidence = 2 (loss of smaller - loss of larger) / (dispersion * edge)``.

    With ``p_b`` new parameters in block ``b``, ``edge = (sum_b sqrt(p_b))^2``. For a matrix that is
    the upper edge of the Marchenko-Pastur law, ``(sqrt(m) + sqrt(n))^2``; extending it to every
    model is our own rule. The dispersion is Pearson's estimate, or White's (1980) sandwich
    estimate along the step between the two models if that is larger: where the noise is uneven,
    a surplus component settles on the noisiest cells.
    """

    def __init__(self, data: Observations, rng: np.random.Generator) -> None:
        self.data, self.sample = data, CellSample.of(data, rng)
        self._typical = typical_value(data)
        self._models: dict[Fit, Array] = {}
        self._gains: dict[tuple[Fit, Fit], Gain] = {}

    def gain(self, smaller: Fit, larger: Fit) -> Gain:
        """Return what ``larger`` gains over ``smaller``."""
        if (smaller, larger) not in self._gains:
            self._gains[smaller, larger] = self._gain(smaller, larger)
        return self._gains[smaller, larger]

    def _gain(self, smaller: Fit, larger: Fit) -> Gain:
        sample, drop = self.sample, smaller.loss - larger.loss
        spare = 1 - _degrees_of_freedom(larger.model) / self.data.summary.count
        edge = _edge(smaller.model, larger.model)
        if drop <= 0 or spare <= 0 or not edge:
            return Gain(0.0, inf)
        before, after = self._at(smaller), self._at(larger)
        slope = floored(larger.loss_function.derivative, self._typical)(sample.values, after)
        sandwich = (
            sample.counts @ (sample.weights * slope * (after - before) / drop) ** 2 * drop / 2
        )
        overall = np.average(self._squares(larger), weights=sample.counts)
        dispersion = max(overall, sandwich) / spare
        evidence = 2 * drop / (dispersion * edge) if dispersion else inf
        return Gain(float(evidence), self._cells(larger, before))

    def cells_behind(self, fit: Fit) -> float:
        """Return on how many cells the gain of ``fit`` over the data's mean rests."""
        return self._cells(fit, np.full(len(self.sample.values), self._typical))

    def could_hide(self, fit: Fit, weakest: float) -> bool:
        """Whether the noise could hide more components, given the ``weakest`` one's evidence."""
        model, error = fit.model, fit.relative_error
        ranks = [rank for rank in model.rank if rank]
        edge = 2 * model.n_parameters / max(ranks)
        visible = VISIBLE[len(ranks) > 1 and not model.is_cp]
        limit = visible**2 * (1 - error**2) * self.data.summary.count
        return weakest < STRONG or error**2 * edge > limit

    def leaves_even_noise(self, fit: Fit) -> bool:
        """Whether the residuals of ``fit`` are like white noise."""
        return self.sample.is_even(self._squares(fit))

    def _cells(self, fit: Fit, before: Array) -> float:
        sample, loss = self.sample, floored(fit.loss_function.value, self._typical)
        drops = sample.weights * (loss(sample.values, before) - loss(sample.values, self._at(fit)))
        drops = drops.clip(0) / (np.abs(drops).max() or 1)
        return float((sample.counts @ drops) ** 2 / ((sample.counts @ drops**2) or 1))

    def _squares(self, fit: Fit) -> Array:
        squares = floored(pearson(fit), self._typical)(self.sample.values, self._at(fit))
        return self.sample.weights * squares

    def _at(self, fit: Fit) -> Array:
        if fit not in self._models:
            self._models[fit] = model_at(fit, self.sample.cells)
        return self._models[fit]


def _edge(smaller: Model, larger: Model) -> float:
    added = [
        prod(shape) - prod(smaller.shapes[key])
        for key, shape in larger.shapes.items()
        if key not in larger.redundant
    ]
    roots = np.sqrt([count for count in added if count > 0])
    return float(roots.sum() ** 2 * (TENSOR_EDGE if len(roots) > 2 else MATRIX_EDGE))


def _degrees_of_freedom(model: Model) -> int:
    """Return the number of parameters, less those that a rescaling or rotation leaves open."""
    order, ranks = len(model.shape), [rank or 0 for rank in model.rank]
    if model.structure or model.core_rank:
        return model.n_parameters
    if model.is_cp:
        return model.n_parameters - (ranks[0] ** 2 if order == 2 else ranks[0] * (order - 1))
    return model.n_parameters - sum(rank**2 for rank in ranks)
