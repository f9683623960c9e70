"""The prior of a fit with gaps, as it is learned and as it is kept."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ..algebra.arrays import Array, Blocks, Key
from ..algebra.kronecker import RowGrams
from ..regularizers.gaussian import Gaussian


@dataclass(frozen=True, eq=False, repr=False)
class Prior:
    """A Gaussian on each block, the same for all the data's slices.

    It adds ``noise`` times its negative logarithm to the loss, and so fades with the noise.

    Attributes:
        noise: Twice the expected loss of a new cell; for least squares, the noise's variance.
        means, deviations: By block, a value for each component, shaped to broadcast.
        correlations: For a block with rows, the correlations of a row's entries.
        slice_noise: For each mode, how many times ``noise`` a new cell of each slice may expect.
    """

    noise: float
    means: Blocks
    deviations: Blocks
    correlations: Blocks
    slice_noise: tuple[Array, ...] = ()

    def penalty(self, key: Key, axis: int) -> Gaussian:
        """Return the term that one block adds to the loss, if any rows lie along ``axis``."""
        coupling = None
        if key in self.correlations:
            coupling = RowGrams(np.linalg.inv(self.correlations[key])[None], axis)
        return Gaussian(self.means[key], np.sqrt(self.noise) / self.deviations[key], coupling)

    def reordered(self, function: Callable[[Blocks], Blocks]) -> "Prior":
        """Return the prior of blocks whose components ``function`` has put in another order."""
        places = function({k: np.arange(m.size).reshape(m.shape) for k, m in self.means.items()})
        moved = {k: c[np.ix_(*[places[k].ravel()] * 2)] for k, c in self.correlations.items()}
        return replace(self.mapped(function), correlations=moved)

    def mapped(self, function: Callable[[Blocks], Blocks]) -> "Prior":
        """Return the prior of blocks that ``function`` has rescaled."""
        return replace(self, means=function(self.means), deviations=function(self.deviations))

    def following(self, old: Blocks, new: Blocks) -> "Prior":
        """Return the prior of ``new``, whose components are those of ``old`` in another scale."""

        def rescaled(arrays: Blocks) -> Blocks:
            return {key: a * _ratio(old[key], new[key], a.shape) for key, a in arrays.items()}

        return self.mapped(rescaled)

    def __repr__(self) -> str:
        blocks = ", ".join(map(repr, self.means))
        return (
            f"a learned Gaussian prior on blocks {blocks}, for noise of variance {self.noise:.3g}"
        )


def _ratio(old: Array, new: Array, shape: tuple[int, ...]) -> Array:
    axes = tuple(n for n, size in enumerate(shape) if size == 1)
    before, after = (block.sum(axes, float, keepdims=True) for block in (old, new))
    known = (before > 0) & (after > 0)
    return np.where(known, after, 1) / np.where(known, before, 1)
