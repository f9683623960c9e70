"""Damped Gauss-Newton steps on all the blocks at once, for when sweeps crawl along a valley.

A step solves ``(H + damping diag H) s = -gradient`` (Levenberg-Marquardt, as Tomasi & Bro, 2006,
use it for CP) on the entries that are not held at a bound.
"""

from collections.abc import Callable, Iterator
from itertools import islice
from math import inf

import numpy as np

from ..algebra.arrays import Array, Blocks, Key, as_rows
from ..problem import Problem, Score
from ..problem.hessian import hessian
from ..regularizers import Terms
from .sweeps import Iterate

FIRST_DAMPING, LEAST_DAMPING, MOST_DAMPING = 1e-4, 1e-10, 1.0
"""Sweeps act like a damping of about 1, and below the least the factorisation breaks down."""
ROUNDS = 4
"""How many times entries that cross a bound are held there, and the rest solved for again."""
KEEP = 0.1
"""Outside least squares each entry keeps this share of its value; see `updates.newton.KEEP`."""
STIFF = 1e3
"""A fixed sum is held by a spring this many times stiffer than its entries."""
WAIT = 6
"""Sweeps get as much work as this many steps would take, before the steps get their turn."""
TRIES = 6
"""Steps go on until this many in a row have gained less than sweeps did for the same work."""

Sweeps = Callable[[Blocks], Iterator[Iterate]]


def with_gauss_newton(
    problem: Problem, sweeps: Sweeps, single: Sweeps, cost: float, blocks: Blocks
) -> Iterator[Iterate]:
    """Take turns between ``sweeps`` and steps that ``cost`` so many sweeps, while those pay.

    Each step is followed by a ``single`` sweep, which brings it back to the floor of a curved
    valley, and is kept only if the real loss is then lower.
    """
    turn, damping = round(WAIT * cost), FIRST_DAMPING
    best = Iterate(blocks, Score(inf, inf))
    while True:
        losses = []
        for iterate in islice(sweeps(best.blocks), turn):
            best = iterate if iterate.score.loss <= best.score.loss else best
            losses.append(best.score.loss)
            yield iterate
        half = len(losses) // 2
        rival = max((losses[half] - losses[-1]) / half * cost, 1e-7 * abs(losses[-1]))
        misses, linearised, turn = 0, None, 2 * turn
        while misses < TRIES and damping <= MOST_DAMPING:
            linearised = linearised or GaussNewton(problem, best.blocks)
            point = linearised.step(damping)
            trial = next(single(point)) if point else Iterate(best.blocks, Score(inf, inf))
            misses = 0 if best.score.loss - trial.score.loss > rival else misses + 1
            if trial.score.loss < best.score.loss:
                best, linearised, damping = trial, None, max(damping / 5, LEAST_DAMPING)
            else:
                damping *= 8
            yield trial
        damping = min(damping, FIRST_DAMPING)


class GaussNewton:
    """The linearised problem at one point, from which steps of any damping can be had."""

    def __init__(self, problem: Problem, blocks: Blocks) -> None:
        self.problem, self.blocks = problem, blocks
        self._matrix = hessian(problem, blocks)
        self._point = _flat({key: blocks[key] for key in problem.free})
        pairs = {key: problem.gradient(blocks, key) for key in problem.free}
        self._gradient = _flat({key: second - first for key, (first, second) in pairs.items()})
        sizes = [blocks[key].size for key in problem.free]
        self._starts = np.cumsum([0, *sizes])
        terms = problem.free.values()
        self._lower, self._upper = np.repeat([t.bounds or (0, np.inf) for t in terms], sizes, 0).T
        if not problem.loss.is_squared_error:
            self._lower = np.maximum(self._lower, KEEP * self._point)
        self._matrix[np.diag_indices(sum(sizes))] += np.repeat([t.l2 for t in terms], sizes)
        self._scales = np.sqrt(self._matrix.diagonal())
        for key, start in zip(problem.free, self._starts, strict=False):
            self._hold_sums(key, start)

    def step(self, damping: float) -> Blocks | None:
        """Return the feasible point that this damping leads to, or None if there is none."""
        from scipy.linalg import LinAlgError, cho_factor, cho_solve

        point, gradient, scales = self._point, self._gradient, self._scales
        at_bound = np.where(gradient > 0, point <= self._lower, point >= self._upper)
        free, step = (scales > 0) & ~at_bound, np.zeros_like(point)
        for _ in range(ROUNDS):
            if not free.any():
                break
            own = scales[free]
            matrix = self._matrix[free][:, free] / own / own[:, None]
            matrix[np.diag_indices(len(own))] += damping
            pull = (gradient + self._matrix @ np.where(free, 0, step))[free] / own
            try:
                factor = cho_factor(matrix.T, overwrite_a=True, check_finite=False)
            except LinAlgError:
                return None
            step[free] = -cho_solve(factor, pull, check_finite=False) / own
            clipped = np.clip(step, self._lower - point, self._upper - point)
            crossed, step = clipped != step, clipped
            if not crossed.any():
                break
            free &= ~crossed
        moved = np.split(point + step, self._starts[1:-1])
        pairs = zip(self.problem.free.items(), moved, strict=True)
        return self.blocks | {k: _placed(t, flat, self.blocks[k]) for (k, t), flat in pairs}

    def _hold_sums(self, key: Key, start: int) -> None:
        """Add a spring against moves that would change the sums which a constraint fixes."""
        if (axis := self.problem.traits(key).fixed_sum_axis) is not None:
            places = start + np.arange(self.blocks[key].size).reshape(self.blocks[key].shape)
            for line in as_rows(places, axis).T:
                self._matrix[np.ix_(line, line)] += STIFF * self._scales[line].max() ** 2


def _flat(blocks: Blocks) -> Array:
    return np.concatenate([block.ravel() for block in blocks.values()], dtype=float)


def _placed(terms: Terms, flat: Array, like: Array) -> Array:
    block = np.empty_like(like)
    block[...] = flat.reshape(like.shape)
    return np.asarray(terms.constraint.project(block), like.dtype)
