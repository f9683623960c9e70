"""The default start: cheap least-squares iterations from skewed random numbers."""

from collections.abc import Iterator
from math import inf, nan, prod

import numpy as np

from ..algebra.arrays import Blocks
from ..problem import Problem, Score, Terms
from ..problem.compressed import compress, compressed_sizes
from ..solver.loop import Run
from ..solver.methods import METHODS
from ..solver.stopping import Levelled
from ..solver.sweeps import Iterate
from ..tensors.dense import Tiled
from .random import settle, skewed

EFFORT = 20
"""The compressed iterations may cost about as much as this many real ones."""
MOST_ITERATIONS = 500
COMPRESSED_TOL = 3e-3
OTHER_LOSS_ITERATIONS = 30
LIFT = 0.01
"""For a loss that blows up at zero, entries start at no less than this share of their mean."""


def warm_up(problem: Problem, rng: np.random.Generator, run: Run) -> Blocks:
    """Iterate on compressed data where that pays, and under least squares before another loss."""
    blocks, storage = skewed(problem, rng), problem.storage
    if not isinstance(storage, Tiled):
        return blocks
    sizes = {} if storage.weighted else compressed_sizes(storage, problem.model)
    least_squares = stand_in = problem
    if problem.loss.beta != 2:
        free = {key: Terms(terms.constraint) for key, terms in problem.free.items()}
        least_squares = stand_in = Problem(storage, problem.summary, problem.model, 2.0, free)
    elif not sizes:
        return blocks
    if sizes:
        stand_in = least_squares.approximated(compress(storage, sizes, rng))
    iterates = METHODS["auto"].iterates(stand_in, settle(problem, blocks), momentum=True)
    if least_squares is problem:
        saving = _saving(problem, sizes)
        audited = _audited(problem, iterates, min(round(EFFORT * saving), MOST_ITERATIONS), saving)
        return run.prepare("init", audited, MOST_ITERATIONS)
    unscored = (Iterate(step.blocks, Score(nan, nan)) for step in iterates)
    blocks = run.prepare("init", unscored, OTHER_LOSS_ITERATIONS)
    return {key: np.maximum(block, LIFT * block.mean()) for key, block in blocks.items()}


def _saving(problem: Problem, sizes: dict[int, int]) -> float:
    """Estimate how many compressed iterations cost as much as a real one."""
    ratio = prod(problem.model.shape[mode] / size for mode, size in sizes.items())
    return (problem.pass_work + problem.block_work) / (
        problem.pass_work / ratio + problem.block_work
    )


def _audited(
    problem: Problem, iterates: Iterator[Iterate], most: int, gap: float
) -> Iterator[Iterate]:
    """Score the best iterate on the real data now and then, for as long as the real loss follows.

    Audits are ``gap`` iterations apart at first, and rarer as the run goes on.
    """
    levelled = Levelled(problem, COMPRESSED_TOL, slow=False)
    best, due, seen, real = None, 8.0, inf, inf
    for count, iterate in enumerate(iterates, 1):
        best = iterate if best is None or iterate.score.loss <= best.score.loss else best
        if (finished := levelled(best) or count == most) or count >= due:
            score = problem.score(best.blocks)
            yield Iterate(best.blocks, score)
            if finished or real - score.loss < 0.5 * (seen - best.score.loss):
                return
            due, seen, real = max(count + min(gap, 10), 1.15 * count), best.score.loss, score.loss
        else:
            yield Iterate(best.blocks, Score(nan, nan))
