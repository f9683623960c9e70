"""A CP start that fits too many components and merges them, which avoids most poor minima."""

from collections.abc import Iterator
from functools import partial
from itertools import islice
from math import ceil

import numpy as np

from ..algebra.arrays import Array, Blocks
from ..models import Model, recast
from ..problem import Problem
from ..solvers import NAMED
from ..solvers.loop import Event
from .feasible import settle
from .random import uniform
from .surrogates import Workspace

SURPLUS = {True: (1.5, "auto", 6), False: (2.0, "mu", 15)}
"""For least squares and for the other losses: how many times the rank to fit, by which solver, and
for how many sweeps. Tuned on the faces, Indian Pines and the flights."""
MOST_MERGED = 500
"""Merging grows with the cube of the rank, and past this would cost more than the fit."""


def with_surplus(problem: Problem) -> Model:
    """Return the problem's CP model with surplus components."""
    model, (times, _, _) = problem.model, SURPLUS[problem.loss.is_squared_error]
    return recast(model, ranks=tuple(ceil(times * rank) for rank in model.rank))  # type: ignore[operator]


def overfactor(work: Workspace) -> Iterator[Event]:
    """Fit the model `with_surplus` for a few sweeps, then `merge_components`. It is our own."""
    narrow = work.surrogate
    merge = partial(merge_components, rank=narrow.shapes[0][1], degree=narrow.loss.degree)
    work.descend_to(narrow.changed(model=with_surplus(narrow)), merge)
    wide, (_, name, sweeps) = work.cheapest, SURPLUS[narrow.loss.is_squared_error]
    solver = work.loop.solver if name == "auto" else NAMED[name]
    start = settle(wide, uniform(wide, work.rng))
    for iterate in islice(solver.iterates(wide, start, momentum=True), sweeps):
        work.blocks = iterate.blocks if np.isfinite(iterate.score.loss) else work.blocks or start
        yield Event()
    work.ascend()


def merge_components(blocks: Blocks, rank: int, degree: float | None = 2) -> Blocks:
    """Merge the cheapest pair of components again and again, until ``rank`` are left.

    A merged column is the sum of the two, each weighted by its component's total. Costs are those
    of least squares on the columns to the power ``degree / 2``, for a loss of that degree held to
    [1, 2]. For KL that is Hellinger's distance.
    """
    power = min(max(2 if degree is None else degree, 1), 2)
    sums = [factor.sum(axis=0, dtype=float) for factor in blocks.values()]
    totals, order = np.prod(sums, axis=0), len(sums)
    shapes = [
        f.T / np.where(s > 0, s, 1)[:, None] for f, s in zip(blocks.values(), sums, strict=True)
    ]
    roots = [shape ** (power / 2) for shape in shapes]
    grams = np.array([root @ root.T for root in roots])
    costs = _costs(grams, totals**power, slice(None))
    np.fill_diagonal(costs, np.inf)
    alive: Array = np.ones(len(totals), np.bool_)
    for _ in range(len(totals) - rank):
        kept, gone = sorted(np.unravel_index(costs.argmin(), costs.shape))
        share = totals[gone] / ((totals[kept] + totals[gone]) or 1)
        for shape, root, gram in zip(shapes, roots, grams, strict=True):
            shape[kept] += share * (shape[gone] - shape[kept])
            root[kept] = shape[kept] ** (power / 2)
            gram[kept] = gram[:, kept] = root @ root[kept]
        totals[kept] += totals[gone]
        alive[gone] = False
        anew = _costs(grams, totals**power, slice(kept, kept + 1))[0]
        costs[kept] = costs[:, kept] = np.where(alive, anew, np.inf)
        costs[kept, kept] = costs[gone] = costs[:, gone] = np.inf
    scales = totals[alive] ** (1 / order)
    return {
        key: (shape[alive].T * scales).astype(blocks[key].dtype)
        for key, shape in zip(blocks, shapes, strict=True)
    }


def _costs(grams: Array, scales: Array, some: slice) -> Array:
    """Estimate the squared error of one component in place of each pair of ``some`` and any.

    It is zero for a pair that differs in only one mode, and for a small component it is the part
    that the other cannot take over.
    """
    squares = grams.diagonal(axis1=1, axis2=2)
    energies = scales * squares.prod(axis=0)
    both = squares[:, some, None] * squares[:, None, :]
    alike = grams[:, some] ** 2 / np.where(both > 0, both, 1)
    apart = (1 - alike).sum(axis=0) - (1 - alike.prod(axis=0))
    product = np.outer(energies[some], energies)
    joint = np.add.outer(energies[some], energies) + 2 * np.sqrt(product * alike.prod(axis=0))
    return product * apart / np.where(joint > 0, joint, 1)
