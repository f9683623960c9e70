"""The nonnegative double SVD start of Boutsidis & Gallopoulos (2008), on each unfolding."""

from collections.abc import Generator

import numpy as np

from ..algebra.arrays import Array, Blocks
from ..algebra.products import unfold
from ..losses import LEAST_SQUARES
from ..problem import Problem
from ..problem.contractions.compressed import subspace_iteration
from ..solvers.loop import Event
from .compression import stoppable
from .feasible import settle
from .kim_choi import clipped_solution
from .random import skewed
from .surrogates import relaxed, unfolded

OVERSAMPLING, POWER_STEPS = 10, 4
"""As in scikit-learn's randomised SVD."""
LIFT = 0.01
"""Zeros are raised to this share of their column's mean, so that multiplicative steps move them."""


def nndsvd(problem: Problem, rng: np.random.Generator) -> Generator[Event, None, Blocks]:
    """Return factors made of the dominant sign of each singular pair, and a core to match.

    Columns past an unfolding's rank stay random. Missing cells count as zeros here.
    """
    model = problem.model
    if model.network.mode_axis or not all(model.has_rows(n) for n in model.parts if n != "core"):
        raise ValueError("init='nndsvd' needs free factor matrices; use 'auto' or 'kim_choi'")
    surrogate = relaxed(problem).changed(loss=LEAST_SQUARES)
    blocks, order = skewed(surrogate, rng), len(model.shape)
    is_nmf = order == 2 and model.is_cp
    for mode in (n for n in range(1 if is_nmf else order) if n in blocks):
        pairs = yield from _leading_pairs(problem, mode, blocks[mode].shape[1], rng)
        left, right = _dominant_parts(*pairs)
        for key, columns in [(mode, left), (1, right)][: 1 + is_nmf if left.size else 0]:
            blocks[key] *= LIFT * columns.mean()
            blocks[key][:, : columns.shape[1]] = np.maximum(columns, LIFT * columns.mean(0))
    blocks = settle(surrogate, blocks)
    for name in [name for name in surrogate.free if isinstance(name, str)]:
        core = clipped_solution(surrogate, blocks, name)
        blocks = {**blocks, name: np.maximum(core, LIFT * core.mean())}
    return blocks


def _leading_pairs(
    problem: Problem, mode: int, rank: int, rng: np.random.Generator
) -> Generator[Event, None, tuple[Array, Array]]:
    """Return the unfolding's leading singular vectors, each times the root of its value."""
    size, dtype = problem.model.shape[mode], problem.storage.dtype
    nmf, key = unfolded(problem, mode, min(size, rank + OVERSAMPLING))
    steps = subspace_iteration(nmf.passes, nmf.shapes, [key] * (POWER_STEPS + 1), dtype, rng)
    parts = yield from stoppable(steps)
    projected = unfold(parts["core"], key).astype(float)
    squares, rotation = np.linalg.eigh(projected @ projected.T)
    keep = np.flatnonzero(squares > 1e-10 * squares[-1])[::-1][:rank]
    rotation, roots = rotation[:, keep], squares[keep] ** 0.25
    return parts[key] @ rotation * roots, projected.T @ rotation / roots


def _dominant_parts(left: Array, right: Array) -> tuple[Array, Array]:
    """Return the positive or the negative part of each pair, whichever is larger, balanced."""

    def norms(vectors: Array) -> Array:
        return np.linalg.norm(np.maximum(vectors, 0), axis=0)

    sign = np.where(norms(left) * norms(right) >= norms(-left) * norms(-right), 1, -1)
    left, right = np.maximum(left * sign, 0), np.maximum(right * sign, 0)
    useful = norms(left) * norms(right) > 0
    left, right = left[:, useful], right[:, useful]
    balance = np.sqrt(norms(right) / norms(left))
    return left * balance, right / balance
