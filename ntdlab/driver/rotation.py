"""The default solver's last stage: among the fits of equal loss, take the sparsest."""

from collections.abc import Generator
from itertools import islice

import numpy as np

from ..algebra.arrays import Array, Blocks, Key, as_rows, inner
from ..initializers.compression import stoppable
from ..initializers.feasible import feasible
from ..models.freedom import EQUAL, Freedom, freedoms
from ..problem import Problem
from ..problem.curvature import Curvature
from ..solvers.loop import STATIONARY, Event, Outcome
from ..solvers.minimum_volume import Side, sparsest_mixing
from ..solvers.stationarity import remaining_gain
from ..solvers.stopping import out_of_reach
from ..solvers.sweeps import Iterate
from ..solvers.updates.newton import Newton
from ..solvers.variational import Variational
from .stages import Attempt

EXACT = 1e-6
"""Two losses are equal, whatever `EQUAL` says, if the relative errors are under this, or a hundred
times the data's rounding."""
ZEROS = 0.1
"""Two blocks with this share of zeros in each component fix one another, and are left alone."""
NEAR_ZERO = 0.1
"""To tell which block is the sparse one, entries under this share of their column's mean count."""
BUDGETS = (40, 1, 0.1)
"""The multiples of that which setting negative entries to zero may cost, tried in turn. Noise puts
half of the true zeros below zero, so the truest mixing costs most, until sweeps win the loss back.
The first was chosen on the Samson scene."""
BUDGETS_WITH_PRIOR = (0.3, 0.01)
"""With a prior no sweep follows, since it would change the missing cells, which no loss guards."""
SWEEPS = 80
"""How many sweeps may do so; they end once the loss is equal, or out of reach."""
QUICK = 0.03
"""They go on past that while each wins back this share of what an equal loss allows."""

Choice = tuple[Freedom, tuple[int, ...]]
"""A bond, and the sides of it that may be made sparse."""


def rotatable(problem: Problem, rotation: str | list[int] | None) -> list[Choice]:
    """Return the bonds to rotate. A penalty has already chosen among the fits of equal loss."""
    model = problem.model
    pinned = [key for key in model.shapes if key not in problem.free or problem.free[key].penalties]
    found = freedoms(model, pinned) if rotation else []
    if isinstance(rotation, str) or rotation is None:
        return [(bond, (0, 1)) for bond in found]
    keys = {(model.slice_axis(mode) or (mode, 0))[0] for mode in rotation}
    sides = [tuple(n for n, (key, _) in enumerate(bond.ends) if key in keys) for bond in found]
    return [(bond, own) for bond, own in zip(found, sides, strict=True) if own]


def rotate(bonds: list[Choice], attempt: Attempt) -> Generator[Event, None, str]:
    """Mix the components along each bond, and keep the result only if the real loss is equal."""
    problem, outcome = attempt.problem, attempt.outcome
    assert outcome is not None
    if outcome.status != "converged":
        return "not tried before convergence"
    blocks, score = outcome.best
    goal = equal_loss(problem, outcome.best, attempt.loop.tol)
    allowance = goal - score.loss
    for share in BUDGETS_WITH_PRIOR if attempt.posterior else BUDGETS:
        mixed, sparse = blocks, dict[Key, None]()
        for bond, sides in bonds:
            steps = _sparsest(problem, mixed, bond, sides, share * allowance / len(bonds))
            if found := (yield from stoppable(steps)):
                side, mixed = found
                sparse[bond.ends[side][0]] = None
        if not sparse:
            return "no sparser fit of equal loss"
        if polished := (yield from _polish(attempt, mixed, list(sparse), goal)):
            attempt.outcome = Outcome(polished, outcome.status)
            if attempt.loop.stop == "nash" and not attempt.posterior:
                attempt.outcome = yield from attempt.loop(problem, *polished)
            return "made sparsest: " + ", ".join(f"block {key!r}" for key in sparse)
    return "a sparser fit would raise the loss"


def equal_loss(problem: Problem, best: Iterate, tol: float) -> float:
    """Return the highest loss that counts as equal to that of ``best``; less at a tight ``tol``."""
    (blocks, (loss, _)), key = best, next(iter(problem.free))
    energy = inner(blocks[key], problem.gradient(blocks, key)[1])
    rounding = max(EXACT, 100 * problem.eps) ** 2 * energy / 2
    return loss + max(min(EQUAL, 5 * tol) * (loss - problem.least_loss(blocks)), rounding)


def _side(problem: Problem, blocks: Blocks, bond: Freedom, side: int) -> Side:
    """Return one block, with the loss's curvature in it as a weight per row times one matrix."""
    key, axis = bond.ends[side]
    gram = np.array(problem.gram(blocks, key).matrices[axis], float)
    curvature = Curvature(problem)(blocks, key, problem.gradient(blocks, key)[1])
    diagonals = as_rows(curvature.diagonal(blocks[key]), axis).T.astype(float)
    columns = bond.columns(blocks, side)
    # Weigh the components by their part in the row, since the others' curvature hardly matters.
    shares = (columns + 1e-3 * columns.mean(axis=0)) ** 2
    weights = (diagonals * shares).sum(axis=1) / np.maximum(shares @ gram.diagonal(), 1e-300)
    return Side(columns, weights, gram)


def _has_zeros(columns: Array) -> bool:
    zeros = (columns <= 1e-3 * columns.mean(axis=0)).sum(axis=0)
    return bool(zeros.min() >= ZEROS * len(columns) + len(zeros) - 1)


def _sparsest(
    problem: Problem, blocks: Blocks, bond: Freedom, sides: tuple[int, ...], budget: float
) -> Generator[None, None, tuple[int, Blocks] | None]:
    """Try each of ``sides``, and return the one with most zeros, with the blocks that give them."""
    if len(sides) == 2 and all(_has_zeros(bond.columns(blocks, side)) for side in sides):
        return None
    pair = [_side(problem, blocks, bond, side) for side in (0, 1)]
    if not all(side.columns.any(axis=0).all() for side in pair):
        return None  # a dead component has no volume
    found = []
    for side in sides:
        middle = bond.middle(blocks) if side == 0 else bond.middle(blocks).T
        inverse = np.linalg.inv(middle)
        partner = pair[1 - side].mixed(middle.T, inverse.T)
        mixing = yield from sparsest_mixing(pair[side], partner, budget)
        factor = pair[side].columns if mixing is None else pair[side].columns @ mixing
        found.append((_sparseness(factor), side, mixing, partner.columns, inverse))
    _, side, mixing, columns, inverse = max(found, key=lambda entry: entry[0])
    if mixing is None:
        return None
    mixed = pair[side].columns @ mixing, columns @ np.linalg.inv(mixing).T @ inverse.T
    for own, new in zip((side, 1 - side), mixed, strict=True):
        blocks = bond.with_columns(blocks, own, np.maximum(new, 0))
    return side, blocks


def _sparseness(columns: Array) -> float:
    """Return the components' typical share of entries near zero, less what any mixing gives."""
    size, rank = columns.shape
    zeros = (columns < NEAR_ZERO * columns.mean(axis=0)).sum(axis=0)
    return float(np.exp(np.log(np.maximum(zeros - (rank - 1), 0.1 * np.sqrt(size)) / size).mean()))


def _polish(
    attempt: Attempt, blocks: Blocks, clipped: list[Key], goal: float
) -> Generator[Event, None, Iterate | None]:
    """Return the first sweep from ``blocks`` that is stationary with a loss under ``goal``."""
    assert attempt.outcome is not None
    problem, loop, before = attempt.problem, attempt.loop, attempt.outcome.best.score.loss
    if not problem.loss.is_squared_error:  # which is infinite where the model vanishes
        blocks = {
            k: np.maximum(b, 1e-9 * b.mean()) if k in problem.free else b for k, b in blocks.items()
        }
    blocks, enough = feasible(problem, blocks), STATIONARY * loop.tol
    if attempt.posterior:
        if (score := problem.score(blocks)).loss > goal:
            return None
        attempt.posterior = Variational(problem, blocks, attempt.posterior.noise)
        attempt.posterior.sweep(move=False)
        yield Event(blocks, score, replaces=True)
        return Iterate(blocks, score)
    for key in clipped:  # first, or their partners would bend to them
        blocks = {**blocks, key: Newton(problem).searched(problem, blocks, key)}
    # Without momentum, which would carry on along the very directions that the loss leaves open.
    sweeps = loop.solver.iterates(problem, blocks, False, loop.rescale)
    least, losses = problem.least_loss(blocks), list[float]()
    for iterate in islice(sweeps, SWEEPS):
        losses.append(loss := min([iterate.score.loss, *losses[-1:]]))
        gained = losses[-2] - loss if len(losses) > 1 else np.inf
        is_quick = gained > QUICK * (goal - before) and len(losses) < SWEEPS
        is_done = iterate.score.loss <= goal and not (is_quick and loss > before)
        if is_done and remaining_gain(problem, iterate.blocks, goal - least, enough) <= enough:
            yield Event(*iterate, replaces=True)
            return iterate
        yield Event()
        if out_of_reach(losses, goal, SWEEPS):
            break
    return None
