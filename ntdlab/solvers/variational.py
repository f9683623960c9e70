"""Learning the blocks, their prior and the noise together, by variational Bayes.

Each row of a factor has a Gaussian posterior (Lim & Teh, 2007). Its mean minimises the loss plus
the prior within the block's constraint, and its covariance is ``noise`` times the inverse Hessian,
as in Laplace's method. The covariances enter the other factors' Gram matrices, and with the means
they give the next prior and the next noise. A block without rows, such as a core, keeps only the
diagonal of its Hessian, and the factors beside it do not see one another's covariances.
"""

from collections.abc import Generator
from dataclasses import replace
from math import prod

import numpy as np

from ..algebra.arrays import Array, Blocks, Key, as_rows, from_rows, inner
from ..algebra.kronecker import RowGrams
from ..problem import Problem
from ..problem.curvature import Curvature
from ..regularizers.gaussian import Gaussian
from .loop import Event, Loop, Outcome
from .prior import Prior
from .stopping import RelativeDecrease
from .sweeps import Iterate
from .updates.newton import Newton

# These were tuned on planted matrices, wine and the digits.
FEWEST = 3
"""A mean and a variance are learned from no fewer values."""
CLIPPED = 0.9
"""The first prior ignores what lies above this quantile, where a plain fit may have run away."""
FIRST_NOISE = 0.25
"""With as many parameters as cells, a plain fit shows no noise, so it starts at this share of the
data's energy. The share falls with the fourth power of the parameters per cell, and with the square
of the share of cells that are missing."""
EXACT_WORK = 2e7
"""The covariances are applied exactly up to this many multiplications, and past it in two draws."""
SETTLED, WINDOW = 10, 10
"""The run ends once the loss has changed by under this many times ``tol`` over its last third, or
over so many sweeps. After that, weak components only fade, and the predictions stay as they are."""
POOLED = 10
"""A slice's own noise is averaged with this many cells' worth of the common one."""


class Variational:
    """The posterior of one problem: ``blocks``, its mean, and the `prior` learned with it."""

    def __init__(self, problem: Problem, blocks: Blocks, noise: float | None = None) -> None:
        """Begin at ``blocks``. Unless their ``noise`` is known, they may have run away."""
        self.problem, self.blocks, model = problem, blocks, problem.model
        self._newton, self._curvature = Newton(problem), Curvature(problem)
        self._axes = {key: _shared_axes(problem, key) for key in problem.free}
        self._learned = [
            key
            for key, axes in self._axes.items()
            if prod(problem.shapes[key][n] for n in axes) >= FEWEST and key not in model.redundant
        ]
        self._has_rows = {key: problem.affords_row_grams(key, often=False) for key in problem.free}
        rowwise = all(model.has_rows(key) or key in model.redundant for key in problem.free)
        self._spreads = rowwise and all(map(problem.affords_row_grams, self._learned))
        self._covariances: Blocks = {}
        self._used: dict[Key, Array] = {}  # how many parameters each row really spends
        self._least, self._count = problem.least_loss(blocks), problem.summary.count
        self._means: Blocks = {}
        self._deviations: Blocks = {}
        self._correlations: Blocks = {}
        for key in self._learned:
            self._learn(key, blocks[key] if noise else _clipped(blocks[key], self._axes[key]), 0.0)
        key, share = next(iter(problem.free)), min(model.n_parameters / self._count, 1)
        energy = inner(blocks[key], problem.gradient(blocks, key)[1]) / self._count
        self._least_noise = problem.eps**2 * energy
        self.score = problem.score(blocks)
        missing = 1 - self._count / prod(model.shape)
        guess = max(
            self._noise_given(model.n_parameters), FIRST_NOISE * share**4 * missing**2 * energy
        )
        self.noise = noise or guess

    @property
    def prior(self) -> Prior:
        """The prior so far, without the noise of each slice."""
        return Prior(
            self.noise, dict(self._means), dict(self._deviations), dict(self._correlations)
        )

    def sweep(self, move: bool = True) -> Iterate:
        """Update each block, if they may ``move``, with its prior; and then the noise."""
        for key in self.problem.free:
            blocks = self.blocks
            self._update(key)
            self.blocks = self.blocks if move else blocks
        self.score = self.problem.score(self.blocks)
        self.noise = self._noise_given(sum(float(np.sum(used)) for used in self._used.values()))
        return Iterate(self.blocks, self.score)

    def solve(self, loop: Loop) -> Generator[Event, None, Outcome]:
        """Sweep until the loss, which may rise as well as fall, has stopped moving."""
        losses, status = [], "max_iter"
        exact = RelativeDecrease(self.problem, loop.tol).exact
        for count in range(1, loop.max_iter + 1):
            before, (blocks, score) = self.blocks, self.sweep()
            self.blocks = loop.rescale(blocks)
            self.move_prior(blocks)
            yield Event(self.blocks, score, replaces=True)
            losses.append(score.loss - self._least)
            if loop.stop == "nash":
                settled = all(_moved(before[k], self.blocks[k]) <= loop.tol for k in before)
            else:
                lately = losses[-1 - min(max(count // 3, 3), WINDOW) :]
                settled = count > 3 and np.ptp(lately) <= SETTLED * loop.tol * losses[-1]
            if loop.tol and (settled or score.relative_error <= exact):
                status = "converged"
                break
        return Outcome(Iterate(self.blocks, self.score), status)

    def move_prior(self, old: Blocks) -> None:
        """Follow a change of scale from ``old`` to the present blocks."""
        if any(old[key] is not self.blocks[key] for key in old):
            prior = self.prior.following(old, self.blocks)
            self._means, self._deviations, self._covariances = prior.means, prior.deviations, {}

    def slice_noise(self) -> tuple[Array, ...]:
        """Return each slice's own noise over the common one, widened by its row's uncertainty."""
        problem, found = self.problem, []
        spent = sum(float(np.sum(used)) for used in self._used.values())
        for mode, weights in enumerate(problem.storage.marginals.weights):
            counts = weights * (self._count / weights.sum())
            own = self._used[mode] if mode in self._covariances else 0.0
            rest = (counts - own) * max(
                1 - (spent - np.sum(own)) / (self._count - np.sum(own)), 0.1
            )
            losses, rest = problem.slice_losses(self.blocks, mode).clip(0), np.maximum(rest, 0)
            losses *= rest.sum() / (losses.sum() or 1)
            ratios = (losses + POOLED) / (rest + POOLED)
            if mode in self._covariances:
                widening = 1 + self._leverages(mode)
                ratios *= widening / np.average(widening, weights=counts)  # noise holds its mean
            found.append(ratios)
        return tuple(found)

    def _leverages(self, mode: int) -> Array:
        """Return the variance that each row gives an average cell of its slice, over the noise."""
        problem, axis = self.problem, self.problem.model.network.mode_axis
        gram = problem.gram(self.blocks, mode).row_matrix(axis).astype(float)
        block = self.blocks[mode]
        # The loss's mean curvature, from the energy that it gives the observed cells.
        energy = inner(block, problem.gradient(self.blocks, mode)[1]) / problem.summary.weight
        per_cell = (
            energy
            * len(self._covariances[mode])
            / (inner(block, problem.gram(self.blocks, mode)(block)) or 1)
        )
        return np.einsum("irs,rs->i", self._covariances[mode], gram) * per_cell / self.noise

    def _noise_given(self, spent: float) -> float:
        """Return twice the loss to expect of a new cell, by generalised cross-validation.

        That is ``2 loss n / (n - spent)^2`` (Golub, Heath & Wahba, 1979). With one ``n - spent``
        less it is the variational estimate, which overfits where some slices are far noisier.
        """
        penalties = sum(t.penalty(self.blocks[key]) for key, t in self.problem.free.items())
        deviance = 2 * (self.score.loss - self._least - penalties)
        rest = max(self._count - spent, self._count / 10)
        noise = deviance / rest * self._count / max(rest, self._count / 3)
        return max(noise, self._least_noise, np.finfo(float).tiny)

    def _update(self, key: Key) -> None:
        problem, blocks = self.problem, self.blocks
        if key not in self._learned:
            self.blocks = {**blocks, key: self._newton.searched(problem, blocks, key)}
            self._used[key] = np.float64(blocks[key].size * (key not in problem.model.redundant))
            return
        penalty = replace(
            self.prior.penalty(key, problem.model.network.mode_axis), spread=self._spread(key)
        )
        problem = problem.with_penalty(key, penalty)
        if self._has_rows[key]:
            hessians = problem.row_grams(blocks, key)
            new = self._newton.searched(problem, blocks, key, hessians)
            variances = self._posterior_of_rows(key, hessians, penalty)
        else:
            new = self._newton.searched(problem, blocks, key)
            gram = self._curvature(blocks, key, self.problem.gradient(blocks, key)[1])
            curvatures = gram.diagonal(new).astype(float)
            variances = self.noise / (curvatures + penalty.scales**2)
            self._used[key] = (curvatures * variances).sum() / self.noise
        self.blocks = {**blocks, key: new}
        self._learn(key, new, variances)

    def _posterior_of_rows(self, key: Key, hessians: RowGrams, penalty: Gaussian) -> Array:
        """Keep each row's covariance, and return the variance of each entry."""
        matrices, axis = hessians.matrices.astype(float), hessians.axis
        scales = np.sqrt(matrices.diagonal(axis1=1, axis2=2))
        outer = scales[:, :, None] * scales[:, None, :]
        ridge = len(outer[0]) * self.problem.eps * np.eye(len(outer[0]))  # against rounding
        inverses = np.linalg.inv(matrices / outer + ridge) / outer
        self._covariances[key] = self.noise * inverses
        # The spread is shared between the two factors whose covariances make it.
        held = penalty.row_hessians(axis) - (penalty.spread.matrices / 2 if penalty.spread else 0)
        self._used[key] = len(ridge) - (inverses * held).sum(axis=(1, 2))
        variances = self._covariances[key].diagonal(axis1=1, axis2=2)
        return from_rows(variances, np.empty(self.blocks[key].shape), axis)

    def _spread(self, key: Key) -> RowGrams | None:
        """Return ``sum c E[d d^T] - sum c E[d] E[d]^T`` over each slice, for the design rows d.

        The model is linear in each block, so to first order that is the Gram matrix with another
        block replaced by its deviation, summed over the columns of a root of its covariance.
        """
        problem, total = self.problem, None
        axis = problem.model.network.mode_axis
        cells = problem.summary.count if problem.is_sparse else prod(problem.model.shape)
        for other, covariances in self._covariances.items() if self._spreads else ():
            if other == key:
                continue
            size, width, _ = covariances.shape
            count = width if cells * width**3 <= EXACT_WORK else min(width, 2)
            mixing = np.linalg.qr(np.random.default_rng(0).normal(size=(width, width)))[0]
            roots = np.linalg.cholesky(covariances) @ mixing * np.sqrt(width / count)
            for draw in range(count):
                deviation = roots[np.arange(size), :, (np.arange(size) * count + draw) % width]
                design = {**self.blocks, other: from_rows(deviation, self.blocks[other], axis)}
                matrices = problem.row_grams(self.blocks, key, design).matrices
                total = matrices if total is None else total + matrices
        return None if total is None else RowGrams(total, axis)

    def _learn(self, key: Key, block: Array, variances: Array) -> None:
        axes, block = self._axes[key], block.astype(float)
        mean = block.mean(axes, keepdims=True)
        deviation = np.sqrt(((block - mean) ** 2 + variances).mean(axes, keepdims=True))
        # A component may be constant or dead, but its prior must stay finite.
        least = self.problem.eps**0.5 * np.where(mean > 0, mean, mean.max() or 1)
        self._means[key], self._deviations[key] = mean, np.maximum(deviation, least)
        if key in self._covariances:
            axis = self.problem.model.network.mode_axis
            rows, scales = as_rows(block - mean, axis), self._deviations[key].ravel()
            size, width = rows.shape
            scatter = (rows.T @ rows + self._covariances[key].sum(axis=0)) / np.outer(
                scales, scales
            )
            # Shrunk towards independence, as by an inverse Wishart prior of the least weight.
            correlations = scatter / (size + width + 1)
            np.fill_diagonal(correlations, 1)
            self._correlations[key] = correlations


def _shared_axes(problem: Problem, key: Key) -> tuple[int, ...]:
    """Return the axes whose entries share one prior: those along the data, or else all."""
    ends = map(problem.model.slice_axis, range(len(problem.model.shape)))
    along_data = tuple(end[1] for end in ends if end and end[0] == key)
    return along_data or tuple(range(len(problem.shapes[key])))


def _clipped(block: Array, axes: tuple[int, ...]) -> Array:
    """Return ``block`` with each component held to the `CLIPPED` quantile of its positive part."""
    positive = np.where((block > 0) | ~block.any(axes, keepdims=True), block, np.nan)
    return np.minimum(block, np.nanquantile(positive, CLIPPED, axes, keepdims=True))


def _moved(old: Array, new: Array) -> float:
    return float(np.linalg.norm(new - old) / (np.linalg.norm(old) or 1))
