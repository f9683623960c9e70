"""A Tucker start that leaves no part of the data's leading subspaces uncovered."""

from collections.abc import Callable

import numpy as np

from ..algebra.arrays import Array, Blocks
from ..algebra.products import mode_product, mode_products, unfold
from ..models import Model, assemble_model
from ..problem import Problem
from ..problem.compressed import subspace_iteration
from .random import skewed

OVERSAMPLING = 5
WIDEST = 0.3
BLUR = 0.05
"""Random numbers of this share of a block's mean are added, so that no entry starts at zero."""


def skeleton(
    problem: Problem, stand_in: Callable[[Model], Problem], rng: np.random.Generator
) -> Blocks:
    """Return factors that interpolate each mode's subspace between a few of its slices.

    With ``U`` a basis of the subspace, the factor is the positive part of ``U U[rows]^-1`` and the
    core is the data at those rows. From random factors, whole clusters of the data are often lost.
    """
    model, blocks = problem.model, skewed(problem, rng)
    modes = [key for key in model.parts if key != "core"]
    parts = _leading_subspaces(model, stand_in, rng)
    corners = {n: _widened(parts[n][_spanning_rows(parts[n], rng)], parts[n]) for n in modes}
    found: Blocks = {n: (np.linalg.inv(corners[n]).T @ parts[n].T).T for n in modes}
    found["core"] = mode_products(parts["core"], [*map(corners.get, range(len(model.shape)))])
    for key, block in found.items():
        if level := float((positive := np.maximum(block, 0)).mean()):
            noise = blocks[key] * (BLUR * level / float(blocks[key].mean()))
            blocks[key] = (positive + noise).astype(model.dtype, copy=False)
    return blocks


def _leading_subspaces(
    model: Model, stand_in: Callable[[Model], Problem], rng: np.random.Generator
) -> Blocks:
    """Return an orthogonal Tucker approximation at the model's ranks, cut from a wider one."""
    pairs = zip(model.rank, model.shape, strict=True)
    ranks = tuple(r and min(r + OVERSAMPLING, 2 * r, size) for r, size in pairs)
    wide = assemble_model("ntd", model.shape, ranks, dtype=model.dtype)
    modes = [mode for mode, rank in enumerate(ranks) if rank]
    parts = subspace_iteration(stand_in(wide).passes, wide.shapes, modes, wide.dtype, rng)
    core = parts["core"].astype(float)
    for mode in modes:
        rows = unfold(core, mode)
        leading = np.linalg.eigh(rows @ rows.T)[1][:, ::-1][:, : model.rank[mode]]
        parts[mode], core = parts[mode] @ leading, mode_product(core, leading.T, mode)
    return {**parts, "core": core}


def _widened(corners: Array, basis: Array) -> Array:
    """Move the corners apart until their cone holds every row, by at most `WIDEST` of their mean.

    Alternating updates widen a cone that is too narrow only slowly.
    """
    weights = basis @ np.linalg.inv(corners)
    means = weights.mean(axis=1)
    inside = means > 0
    lack = max(0.0, float((-weights.min(axis=1)[inside] / means[inside]).max()))
    return corners - min(lack / (1 + lack), WIDEST) * corners.mean(axis=0)


def _spanning_rows(basis: Array, rng: np.random.Generator) -> list[int]:
    """Draw as many rows as there are columns, each favoured by its distance from those before."""
    rest, rows = basis.T.astype(float), []
    luck = rng.random(len(basis))
    for _ in range(len(rest)):
        squares = np.einsum("ri,ri->i", rest, rest)
        rows.append(row := int(np.argmax(squares * luck)))
        rest -= np.outer(rest[:, row] / squares[row], rest[:, row] @ rest)
    return rows
