"""The prior of a fit with gaps, as it is learned and as it is kept."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from ..algebra.arrays import Array, Blocks, Key
from ..regularizers.gaussian import Gaussian


@dataclass(frozen=True, eq=False, repr=False)
class Prior:
    """Independent Gaussians on the entries of each block, the same for all the data's slices.

    It adds ``noise * sum ((B - mean) / deviation)^2 / 2`` to the loss, and so fades with the noise.

    Attributes:
        noise: Twice the expected loss of a new cell; for least squares, the noise's variance.
        means, deviations: By block, a value for each component, shaped to broadcast.
        slice_noise: For each mode, how many times ``noise`` a new cell of each slice may expect.
    """

    noise: float
    means: Blocks
    deviations: Blocks
    slice_noise: tuple[Array, ...] = ()

    def penalty(self, key: Key) -> Gaussian:
        """Return the term that one block adds to the loss."""
        return Gaussian(self.means[key], self.noise / self.deviations[key] ** 2)

    def mapped(self, function: Callable[[Blocks], Blocks]) -> "Prior":
        """Return the prior of blocks that ``function`` has reordered or rescaled."""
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
