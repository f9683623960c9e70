"""Endless sequences of iterates, each made by updating every block once."""

from collections.abc import Callable, Iterator
from math import inf, isnan
from typing import Any, NamedTuple

import numpy as np

from ..algebra.arrays import Array, Blocks, Key
from ..problem import Problem, Score
from .extrapolation import Nesterov, OverRelaxation

Update = Callable[[Problem, Blocks, Key], Array]
"""Returns a new value of one block, and changes nothing."""
Rescale = Callable[[Blocks], Blocks]


class Iterate(NamedTuple):
    """A feasible point and its score."""

    blocks: Blocks
    score: Score

    def finite(self) -> "Iterate":
        """Return a trial whose loss overflowed as one that merely failed."""
        return Iterate(self.blocks, Score(inf, inf)) if isnan(self.score.loss) else self


def alternate(
    problem: Problem, blocks: Blocks, update: Update, rescale: Rescale = dict
) -> Iterator[Iterate]:
    """Update each block in turn."""
    while True:
        for key in problem.free:
            blocks = {**blocks, key: update(problem, blocks, key)}
        score = problem.score(blocks)
        yield Iterate(blocks := rescale(blocks), score)


def extrapolate(
    problem: Problem, blocks: Blocks, update: Update, rescale: Rescale = dict
) -> Iterator[Iterate]:
    """Like `alternate`, but take ``new + weight (new - old)`` (Ang, Cohen, Gillis & Hien, 2020).

    When the loss rises, the sweep's own updates are taken instead and the weight is cut. So the
    loss is not monotone, and the caller keeps the best point.
    """
    # Smoothing leaves a long curved valley, which momentum follows better.
    solved = all(map(problem.has_exact_quadratic, problem.free)) and not problem.model.theta
    schedule = OverRelaxation() if solved else Nesterov()
    updates, last_loss, watched = blocks, inf, list(problem.free)[-1]
    while True:
        start, origins, updates = blocks, schedule.origins(blocks, updates), dict(updates)
        for key in problem.free:
            updates[key] = ahead = update(problem, blocks, key)
            if schedule.weight:
                ahead = _beyond(problem, key, ahead, origins[key], schedule.weight)
            blocks = {**blocks, key: ahead}
        score = problem.score(blocks)
        yield Iterate(blocks := rescale(blocks), score)
        updates = rescale(updates)
        if score.loss <= last_loss:
            schedule.advance(start[watched], updates[watched])
        else:
            blocks = updates
            schedule.retreat()
        last_loss = score.loss


def _beyond(problem: Problem, key: Key, new: Array, old: Array, weight: float) -> Array:
    """Return a feasible point near ``new + weight (new - old)``."""
    from ..kernels.coordinate_descent import step_beyond

    terms, least_squares = problem.free[key], problem.loss.is_squared_error
    order: Any = "F" if new.flags.f_contiguous else "C"
    ahead = np.empty_like(new, order=order)
    # The other losses blow up where the model vanishes, so there an entry may only shrink by half.
    keep = 0.0 if least_squares else 0.5
    flat = (array.ravel(order) for array in (new, old, ahead))
    step_beyond(*flat, weight, keep, *(terms.bounds or (0.0, inf)))
    if terms.bounds:
        return ahead
    move_in = terms.constraint.project if least_squares else terms.constraint.enter
    return np.asarray(move_in(ahead), new.dtype)
