"""Looking for a component that the solver has lost, and putting it back. The method is our own.

The residual of a right fit is noise, from which one more component gains little. If it gains much,
either the rank is low or a component was lost. Merging back to the rank tells which, and the result
is kept only if the real loss falls.
"""

from collections.abc import Callable, Generator, Iterator
from itertools import islice

import numpy as np

from ..algebra.arrays import Blocks, as_rows, on_axis
from ..initializers.embedding import blocks_from_parts
from ..initializers.feasible import feasible
from ..initializers.overfactor import MOST_MERGED, merge_components
from ..models import PRESETS, Model, assemble_model, recast
from ..models.scaling import Scaling
from ..problem import Problem
from ..problem.curvature import slice_curvatures
from ..solvers.loop import Event
from ..solvers.stopping import RelativeDecrease, out_of_reach
from ..solvers.sweeps import Iterate
from .stages import Attempt, Stage

# These were tuned on the tuning half of `make accuracy`.
WORTHWHILE = 0.01
"""A repair must lower the loss by this share, and two starts within it agree."""
CHANCE = 2.5
"""From noise, new parameters gain their share of the cells, and up to this many times that."""
SWEEPS = 15
"""How many sweeps the wider model gets, and then the merged one to pass the fit."""
SMALL = 0.03
"""A new component starts at this share of each block's mean, so that it disturbs nothing."""
MOST_REPAIRS, MOST_RESTARTS = 10, 4


def wider_model(problem: Problem) -> Model | None:
    """Return the bare network with one more component along each bond, if a repair can use it."""
    model, shapes = problem.model, problem.model.part_shapes
    name = next((n for n in ("ntf", "ntd", "tt") if type(model.network) is PRESETS[n].network), "")
    if not name or any(key not in (*problem.free, *model.redundant) for key in model.shapes):
        return None
    modes = range(len(model.shape) - (name == "tt"))
    ranks = tuple(shapes[n][-1] + 1 if n in shapes else None for n in modes)
    if name == "ntd":
        ranks = tuple(r and min(r, size) for r, size in zip(ranks, model.shape, strict=True))
    wide = assemble_model(name, model.shape, ranks, dtype=model.dtype, weighted=False)
    added = wide.n_parameters - model.n_parameters
    noticeable = 0 < CHANCE * added < problem.summary.count
    return wide if noticeable and 2 < max(filter(None, ranks)) <= MOST_MERGED else None


def repair(attempt: Attempt) -> Generator[Event, None, str]:
    """Widen, merge and solve again, for as long as that lowers the loss."""
    problem, loop, repairs = attempt.problem, attempt.loop, 0
    wide = problem.changed(model=wider_model(problem))
    chance = CHANCE * (wide.model.n_parameters - problem.model.n_parameters) / problem.summary.count
    while repairs < MOST_REPAIRS and attempt.outcome and attempt.outcome.status != "max_iter":
        blocks, score = attempt.outcome.best
        attempt.is_suspect = False
        if score.relative_error < RelativeDecrease(problem, 0).exact:
            break
        least = problem.least_loss(blocks)
        excess = score.loss - least - sum(t.penalty(blocks[k]) for k, t in problem.free.items())
        goal = least + excess * (1 - max(chance, 2 * WORTHWHILE))
        start = _widened(problem, blocks, wide.model, attempt.rng)
        found = yield from _chase(loop.solver.iterates(wide, start, loop.momentum), goal, False)
        if found is None:
            break
        attempt.is_suspect = True
        merged = feasible(problem, _narrowed(wide.model, found.blocks, problem.model, attempt.rng))
        goal = score.loss - WORTHWHILE * (score.loss - least)
        if (found := (yield from _chase(loop.iterates(problem, merged), goal, True))) is None:
            break
        attempt.outcome, repairs = (yield from loop(problem, *found)), repairs + 1
    return f"lowered the loss {repairs} time{'s' * (repairs > 1)}" if repairs else "no change"


def restart(plan: Callable[[int], list[Stage]], attempt: Attempt) -> Generator[Event, None, str]:
    """Run the stages ``plan(n)`` afresh, while the fit is in doubt and no two starts agree.

    It is in doubt if its residual is more than noise, or the loss is not known to be convex.
    """
    tried = better = 0
    is_convex = attempt.problem.loss.is_convex
    while (attempt.is_suspect or not is_convex) and tried < MOST_RESTARTS:
        assert attempt.outcome is not None
        if attempt.outcome.status == "max_iter":
            break
        fresh = Attempt(attempt.problem, attempt.loop, attempt.rng)
        for stage in plan(tried):
            yield from stage.run(fresh)
        assert fresh.outcome is not None
        old, new = attempt.outcome.best.score.loss, fresh.outcome.best.score.loss
        tried, margin = tried + 1, WORTHWHILE * (old - attempt.problem.least_loss(fresh.blocks))
        if new < old:
            attempt.outcome, attempt.is_suspect, better = (
                fresh.outcome,
                fresh.is_suspect,
                better + 1,
            )
        if abs(new - old) <= margin:
            break
    return f"{better} of {tried} fresh starts did better" if tried else "not needed"


def _chase(
    iterates: Iterator[Iterate], goal: float, is_real: bool
) -> Generator[Event, None, Iterate | None]:
    """Return the best of `SWEEPS` iterates if it is under ``goal``, giving up once out of reach.

    On the real problem, the first such iterate is returned at once.
    """
    best, losses = None, []
    for iterate in islice(iterates, SWEEPS):
        best = iterate if best is None or iterate.score.loss <= best.score.loss else best
        losses.append(loss := best.score.loss)
        yield Event(*iterate) if is_real else Event()
        if (is_real and loss < goal) or out_of_reach(losses, goal, SWEEPS):
            break
    return best if best and best.score.loss < goal else None


def _widened(problem: Problem, blocks: Blocks, wide: Model, rng: np.random.Generator) -> Blocks:
    """Return the network's arrays with a small new component, largest where the residual is."""
    parts, network, widened = problem.parts(blocks), wide.network, {}
    for name, shape in wide.shapes.items():
        widened[name] = 1 + rng.random(shape[::-1]).T
    for mode, curvature in enumerate(slice_curvatures(problem)):
        name, axis = network.slice_axis(parts, mode)
        residual = np.sqrt(problem.slice_losses(blocks, mode).clip(0) / curvature)
        widened[name] *= on_axis(residual + 1e-9 * residual.max(), axis, widened[name].ndim)
    for name, part in parts.items():
        widened[name] *= SMALL * float(part.mean()) / (widened[name].mean() or 1)
        widened[name][tuple(map(slice, part.shape))] = part
    return {name: part.astype(wide.dtype) for name, part in widened.items()}


def _narrowed(wide: Model, parts: Blocks, model: Model, rng: np.random.Generator) -> Blocks:
    """Merge along each bond until the arrays have the model's shapes, and return its blocks."""
    parts = Scaling(carrier=list(parts)[-1]).rescale(wide, parts)
    for bond in wide.bonds:
        (name, axis), *_ = bond
        columns: Blocks = {key: as_rows(parts[key], own).T for key, own in bond}
        merged = merge_components(columns, model.part_shapes[name][axis])
        for key, own in bond:
            rest = np.delete(parts[key].shape, own)
            parts[key] = np.moveaxis(merged[key].T.reshape(-1, *rest), 0, own)
    return blocks_from_parts(recast(model, weighted=False), parts, int(rng.integers(1 << 62)))
