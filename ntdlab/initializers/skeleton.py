"""A Tucker start that leaves no part of the data's leading subspaces uncovered."""

from collections.abc import Generator, Iterator
from math import prod

import numpy as np

from ..algebra.arrays import Array, Blocks
from ..algebra.products import mode_product, mode_products, unfold
from ..models import assemble_model
from ..problem.contractions.compressed import subspace_iteration
from ..solvers.loop import Event
from .compression import stoppable
from .embedding import BLUR
from .feasible import settle
from .random import skewed
from .surrogates import Workspace

OVERSAMPLING = 5
"""Halko, Martinsson & Tropp's (2011) usual number of extra columns."""
SMALL_CORE = 1 << 13
"""Past this size, oversampling may only triple the core; at high orders it would dwarf the fit."""
WIDEST = 0.3
"""How far the corners may move apart; tuned on the faces."""


def skeleton(work: Workspace) -> Iterator[Event]:
    """Start from factors that interpolate each mode's subspace between a few of its slices.

    With ``U`` a basis of the subspace, the factor is the positive part of ``U U[rows]^-1`` and the
    core is the data at those rows, which is a randomised successive projection algorithm (Gillis &
    Vavasis, 2014) in each mode. From random factors, whole clusters of the data are often lost.
    """
    problem, rng = work.surrogate, work.rng
    model, blocks = problem.model, skewed(problem, rng)
    modes = [key for key in model.parts if isinstance(key, int)]
    parts = yield from _leading_subspaces(work)
    corners = {n: _widened(parts[n][_spanning_rows(parts[n], rng)], parts[n]) for n in modes}
    found: Blocks = {n: (np.linalg.inv(corners[n]).T @ parts[n].T).T for n in modes}
    found["core"] = mode_products(parts["core"], [*map(corners.get, range(len(model.shape)))])
    for key, block in found.items():
        if level := float((positive := np.maximum(block, 0)).mean()):
            noise = blocks[key] * (BLUR * level / float(blocks[key].mean()))
            blocks[key] = (positive + noise).astype(model.dtype, copy=False)
    work.blocks = settle(problem, blocks)


def _leading_subspaces(work: Workspace) -> Generator[Event, None, Blocks]:
    """Return an orthogonal Tucker approximation at the model's ranks, cut from a wider one."""
    model = work.surrogate.model
    for extra in range(OVERSAMPLING, -1, -1):
        pairs = zip(model.rank, model.shape, strict=True)
        ranks = tuple(r and min(r + extra, 2 * r, size) for r, size in pairs)
        if prod(filter(None, ranks)) <= max(SMALL_CORE, 3 * prod(filter(None, model.rank))):
            break
    wide = assemble_model("ntd", model.shape, ranks, dtype=model.dtype)
    passes = work.surrogate.changed(model=wide, approximation=work.approximation).crosses
    modes = [mode for mode, rank in enumerate(ranks) if rank]
    steps = subspace_iteration(passes, wide.shapes, modes, wide.dtype, work.rng)
    parts = yield from stoppable(steps)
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
