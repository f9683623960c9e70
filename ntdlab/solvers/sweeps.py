"""Endless sequences of iterates: what one iteration of each kind of solver does."""

from collections.abc import Callable, Iterator
from functools import partial
from math import inf
from typing import Any, NamedTuple

import numpy as np

from ..algebra.arrays import Array, Blocks, Key, inner
from ..problem import Problem, Score
from ..regularizers.constraints import Box
from .pace import Nesterov, OverRelaxation, Pace
from .updates import Rule

Rescale = Callable[[Blocks], Blocks]
MOST_DAMPING = 30


class Iterate(NamedTuple):
    """A feasible point and its score."""

    blocks: Blocks
    score: Score


def alternate(
    problem: Problem, blocks: Blocks, rules: dict[Key, Rule], rescale: Rescale = dict
) -> Iterator[Iterate]:
    """Update each block in turn by its rule."""
    while True:
        for key, rule in rules.items():
            blocks = {**blocks, key: rule(problem, blocks, key)}
        score = problem.score(blocks)
        yield Iterate(blocks := rescale(blocks), score)


def extrapolate(
    problem: Problem, blocks: Blocks, rules: dict[Key, Rule], rescale: Rescale = dict
) -> Iterator[Iterate]:
    """Like `alternate`, but carry each block on past its update (Ang, Cohen, Gillis & Hien).

    When the loss rises, the sweep's plain updates are taken instead and the weight is cut. So the
    loss is not monotone, and the caller keeps the best point.
    """
    # Smoothing leaves a long curved valley, which momentum follows better.
    pace: Pace = OverRelaxation() if problem.exact and not problem.model.theta else Nesterov()
    updates, last_loss, watched = blocks, inf, list(rules)[-1]
    while True:
        start, origins, updates = blocks, pace.origins(blocks, updates), dict(updates)
        for key, rule in rules.items():
            updates[key] = ahead = rule(problem, blocks, key)
            if pace.weight:
                ahead = _beyond(problem, key, ahead, origins[key], pace.weight)
            blocks = {**blocks, key: ahead}
        score = problem.score(blocks)
        yield Iterate(blocks := rescale(blocks), score)
        updates = rescale(updates)
        if score.loss <= last_loss:
            pace.advance(start[watched], updates[watched])
        else:
            blocks = updates
            pace.retreat()
        last_loss = score.loss


def boldly_at_first(
    problem: Problem, blocks: Blocks, rules: dict[Key, Rule], rescale: Rescale = dict
) -> Iterator[Iterate]:
    """Take quadratic steps, damped after each failure; if too many fail, use ``rules``."""
    from .updates.quadratic_step import quadratic_step

    best, damping = Iterate(blocks, problem.score(blocks)), 1.0
    while damping < MOST_DAMPING:
        bold = dict.fromkeys(rules, partial(quadratic_step, damping=damping))
        for iterate in extrapolate(problem, best.blocks, bold, rescale):  # type: ignore[arg-type]
            if not iterate.score.loss < best.score.loss:
                break
            yield (best := iterate)
            damping = max(damping / 1.05, 1.0)
        damping *= 1.5
    yield from extrapolate(problem, best.blocks, rules, rescale)


def _beyond(problem: Problem, key: Key, new: Array, old: Array, weight: float) -> Array:
    """Return a feasible point near ``new + weight (new - old)``."""
    from ..kernels.coordinate_descent import step_beyond

    constraint, least_squares = problem.free[key].constraint, problem.loss.beta == 2
    box = constraint if isinstance(constraint, Box) else None
    bounds = (float(box.lower), float(box.upper)) if box else (0.0, inf)
    order: Any = "F" if new.flags.f_contiguous else "C"
    ahead = np.empty_like(new, order=order)
    # The other losses blow up where the model vanishes, so there an entry may only shrink by half.
    keep = 0.0 if least_squares else 0.5
    step_beyond(new.ravel(order), old.ravel(order), ahead.ravel(order), weight, keep, *bounds)
    if box:
        return ahead
    return constraint.project(ahead) if least_squares else constraint.enter(ahead)


def full_gradient(problem: Problem, blocks: Blocks, rescale: Rescale = dict) -> Iterator[Iterate]:
    """Move all blocks at once along the projected gradient, the slides' first naive method.

    The full gradient has no Lipschitz constant, so the step is found by backtracking.
    """
    score, step = problem.score(blocks), inf
    while True:
        gradients = {}
        for key in problem.free:
            numerator, denominator = problem.gradient(blocks, key)
            gradients[key] = denominator - numerator
            if (curvature := inner(blocks[key], denominator)) > 0:
                step = min(step, 4 * inner(blocks[key], blocks[key]) / curvature)
        for _ in range(40 if step < inf else 0):
            trial = {
                key: terms.constraint.project(blocks[key] - step * gradients[key])
                for key, terms in problem.free.items()
            }
            slope = sum(inner(gradients[key], trial[key] - blocks[key]) for key in trial)
            if (found := problem.score(blocks | trial)).loss <= score.loss + 1e-4 * slope:
                blocks, score, step = rescale(blocks | trial), found, 1.5 * step
                break
            step /= 2
        yield Iterate(blocks, score)
