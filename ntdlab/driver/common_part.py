"""A part that is in every sample, as the torso is in Donoho & Stodden's (2004) swimmer images.

Where the other parts come in sets of alternatives, their weights add up to a constant, so the
common part can hide in them at no loss and leave its own component idle. No mixing of the
components undoes that. So we give it the component that is least needed, and keep the fit if its
loss is equal.
"""

from collections.abc import Generator
from math import prod

import numpy as np

from ..algebra.arrays import Array, Blocks
from ..initializers.compression import stoppable
from ..initializers.overfactor import merge_components
from ..problem import Problem
from ..solvers.loop import Event
from .rotation import equal_loss
from .stages import Attempt

DEPENDENT = 1e-4
"""Unit columns with a singular value below this are linearly dependent, up to the solver's
error."""
MOST_CELLS = 1 << 24
"""Finding the common part forms the whole model, which here takes at most 128 MB."""


def may_hide_one(problem: Problem) -> bool:
    """Whether this is a free factorisation of a matrix, of a size that can be searched."""
    model = problem.model
    is_free = problem.free.keys() == {0, 1} and all(t.is_default for t in problem.free.values())
    is_matrix = model.is_cp and model.is_direct and len(model.shape) == 2
    return is_matrix and is_free and model.shapes[0][1] > 2 and prod(model.shape) <= MOST_CELLS


def common_part(attempt: Attempt) -> Generator[Event, None, str]:
    """If a factor's columns are dependent, solve again with each row's least value as a part."""
    problem, outcome = attempt.problem, attempt.outcome
    assert outcome is not None
    blocks = outcome.best.blocks
    if outcome.status != "converged" or not any(map(_is_dependent, blocks.values())):
        return "none is hidden"
    whole = problem.model.reconstruct(blocks)
    floors = [whole.min(axis=1 - mode) for mode in (0, 1)]
    mode = int(floors[1].mean() > floors[0].mean())
    if floors[mode].max() <= DEPENDENT * whole.max():
        return "none is hidden"
    rest = merge_components(blocks, blocks[0].shape[1] - 1)
    columns = {mode: floors[mode], 1 - mode: np.ones_like(floors[1 - mode])}
    start: Blocks = {n: np.asfortranarray(np.column_stack([rest[n], columns[n]])) for n in (0, 1)}
    # The parts give up their share of it first, while the weights are still right.
    parts_first = problem.changed(free={key: problem.free[key] for key in (mode, 1 - mode)})
    found = yield from stoppable(attempt.loop(parts_first, start))
    if found.status != "converged" or found.best.score.loss > equal_loss(
        problem, outcome.best, attempt.loop.tol
    ):
        return "giving it a component would raise the loss"
    attempt.outcome = found
    yield Event(*found.best, replaces=True)
    return f"gave it a component, along mode {mode}"


def _is_dependent(factor: Array) -> bool:
    gram = factor.T.astype(float) @ factor
    norms = np.sqrt(gram.diagonal())
    return not norms.all() or np.linalg.eigvalsh(gram / norms / norms[:, None])[0] < DEPENDENT**2
