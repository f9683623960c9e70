"""Sweeps on compressed data, for as long as the real loss follows them."""

from collections.abc import Generator, Iterator
from math import inf, prod
from typing import Any, TypeVar

from ..problem import Problem
from ..problem.contractions import compressed
from ..solvers.loop import Event
from ..solvers.stopping import RelativeDecrease
from .surrogates import Workspace

T = TypeVar("T")

EFFORT = 12
"""The compressed sweeps may cost as much as this many real ones, or more if they are far
cheaper."""
MOST_SWEEPS = 2000
COMPRESSED_TOL = 2e-3
"""Twice the default ``tol``. These three were tuned on the faces and Indian Pines."""


def stoppable(steps: Generator[Any, None, T]) -> Generator[Event, None, T]:
    """Yield an empty `Event` for each step of a computation, and return its result."""
    while True:
        try:
            next(steps)
        except StopIteration as end:
            return end.value
        yield Event()


def compress(sizes: dict[int, int], work: Workspace) -> Iterator[Event]:
    """Project the surrogate's data on its leading subspaces (Bro & Andersson, 1998)."""
    surrogate = work.surrogate
    sizes = {mode: min(size, surrogate.model.shape[mode]) for mode, size in sizes.items()}
    steps = 1 + (surrogate.pass_work < 4 * surrogate.block_work)
    projection = compressed.compress(surrogate.storage, sizes, steps, work.rng)
    work.approximation = yield from stoppable(projection)


def saving(problem: Problem, sizes: dict[int, int]) -> float:
    """Estimate how many sweeps on data compressed to these sizes cost as much as a real one."""
    ratio = prod(problem.model.shape[mode] / size for mode, size in sizes.items())
    passes, rest = problem.pass_work, problem.block_work
    return (passes + rest) / (passes / ratio + rest)


def compressed_sweeps(sizes: dict[int, int], work: Workspace) -> Iterator[Event]:
    """Iterate on the compressed data, and score the best point on the real data now and then.

    It ends when the real loss gains under half of what the compressed one does, at the point of
    least real loss. Such an audit costs a pass, so they grow rarer as the run goes on.
    """
    problem, gain = work.problem, saving(work.problem, sizes)
    most = min(round(gain * max(EFFORT, 4 * gain)), MOST_SWEEPS)
    levelled = RelativeDecrease(problem, COMPRESSED_TOL)
    best, due, seen, real = None, 5.0, inf, inf
    for count, iterate in enumerate(work.loop.iterates(work.cheapest, work.blocks), 1):
        best = iterate if best is None or iterate.score.loss <= best.score.loss else best
        work.warmed_up = levelled(best.score)
        if not (finished := work.warmed_up or count == most) and count < due:
            work.blocks = best.blocks if real == inf else work.blocks
            yield Event()
            continue
        score = problem.score(best.blocks)
        work.blocks = best.blocks if score.loss <= real else work.blocks
        yield Event(best.blocks, score)
        if finished or real - score.loss < 0.5 * (seen - best.score.loss):
            return
        due = count + max(min(gain, count), count / 4)
        seen, real = best.score.loss, score.loss
