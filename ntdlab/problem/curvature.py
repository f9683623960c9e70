"""A quadratic model of any loss in one block, as cheap as that of least squares. It is our own.

The Hessian is ``L* diag(w c) L``, with ``c`` the loss's curvature in each cell. If ``w c`` were a
product of one weight per slice of each mode, that would be the Gram operator of a model with scaled
rows, which keeps its Kronecker form. So we take such weights from the data's means, and then scale
the operator entry by entry until it agrees with the true Hessian along the block itself.
"""

from functools import cached_property, partial

import numpy as np

from ..algebra.arrays import Array, Blocks, Key, on_axis
from ..algebra.kronecker import Kronecker, RowGrams, Scaled
from ..algebra.memo import Memo
from .problem import Problem

EVEN = 4.0
"""A mode whose slices' weights are within this factor is left unweighted, which saves a little."""


def slice_curvatures(problem: Problem) -> list[Array]:
    """Return, for each mode, the loss's curvature at each slice's mean; the typical one is 1."""
    if problem.loss.is_squared_error:
        return [np.ones(size) for size in problem.model.shape]
    curvatures = []
    for means in problem.storage.marginals.means:
        positive = means[means > 0]
        levels = np.maximum(means, positive.min()) if len(positive) else np.ones_like(means)
        found = problem.loss.curvature(levels, levels)
        found = np.maximum(found, 1e-30 * found.max()) if found.max() > 0 else np.ones_like(found)
        curvatures.append(found / np.exp(np.log(found).mean()))
    return curvatures


class Curvature:
    """Gives each block's exact Gram operator where there is one, and the model above elsewhere."""

    def __init__(self, problem: Problem) -> None:
        self.problem, self._memo = problem, Memo()

    def __call__(
        self, blocks: Blocks, key: Key, denominator: Array
    ) -> Kronecker | RowGrams | Scaled:
        """Return the operator, given the second term of `Problem.gradient`, ``Hessian(block)``.

        An exact operator leaves out an l2 penalty, and the model includes it.
        """
        if self.problem.has_exact_quadratic(key):
            return self.problem.quadratic(blocks, key).gram
        return self.approximate(blocks, key, denominator)

    def approximate(self, blocks: Blocks, key: Key, denominator: Array) -> Scaled:
        """Return the model above, even where there is an exact operator."""
        gram = self._weighted_gram(blocks, key)
        along = gram(blocks[key])
        known = (along > 0) & (denominator > 0)
        scales = np.sqrt(np.where(known, denominator, 1)) / np.sqrt(np.where(known, along, 1))
        if not known.all():
            scales[~known] = np.median(scales[known]) if known.any() else 1
        return Scaled(gram, scales)

    def _weighted_gram(self, blocks: Blocks, key: Key) -> Kronecker:
        problem, model = self.problem, self.problem.model
        if not self._roots:
            return problem.gram(blocks, key)
        parts = dict(problem.parts(blocks))
        for mode, roots in self._roots.items():
            name, axis = model.network.slice_axis(parts, mode)
            scale = partial(np.multiply, parts[name], on_axis(roots, axis, parts[name].ndim))
            parts[name] = self._memo(("scaled", mode), (parts[name],), scale)
        name = model.owner[key]
        return model.parts[name].gram(blocks, key, model.network.gram(parts, name, self._memo))

    @cached_property
    def _roots(self) -> dict[int, Array]:
        """The root of each slice's weight, for the modes where those are uneven."""
        problem, roots = self.problem, {}
        shares = problem.storage.marginals.weights
        for mode, (curvatures, share) in enumerate(
            zip(slice_curvatures(problem), shares, strict=True)
        ):
            weights = curvatures * share / share.mean()
            if weights.max() > EVEN * weights.min():
                roots[mode] = np.sqrt(weights).astype(problem.storage.dtype)
        return roots
