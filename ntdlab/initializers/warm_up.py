"""The default start: cheap iterations on stand-ins for the problem, from random numbers."""

from collections.abc import Iterator
from math import ceil, inf, nan, prod

import numpy as np

from ..algebra.arrays import Blocks
from ..models import Model, assemble_model, recast
from ..models.tucker import Tucker
from ..problem import Problem, Score, Terms
from ..problem.compressed import LEAST_WORK, compress, compressed_sizes
from ..regularizers.constraints import is_cone
from ..solvers.loop import Run
from ..solvers.methods import METHODS
from ..solvers.stopping import Levelled
from ..solvers.sweeps import Iterate
from ..storage.dense import Dense
from .merging import merge_components
from .random import settle, skewed, uniform
from .skeleton import skeleton

SURPLUS = {"ls": (1.5, "auto", 6), "other": (2.0, "mu", 15)}
"""How many times CP's rank to fit before merging, by which solver, and for how many iterations."""
SAMPLE_ITERATIONS = 30
SAMPLE_PER_RANK, SAMPLE_SHARE = 50, 1 / 16
"""A sample has at least this many slices per column of its factor, and this share of them all."""
SKELETON_FILL = 0.25
"""With a smaller share of the cells observed, the subspaces show the gaps and not the data."""
LEAST_SAVING = 4
"""Sampling, and compressing after it, must each make an iteration this many times cheaper."""
EFFORT = 12
"""The compressed iterations may cost as much as this many real ones, or more if far cheaper."""
MOST_ITERATIONS = 2000
COMPRESSED_TOL = 2e-3
OTHER_LOSS_ITERATIONS = 15
LIFT = 0.01
"""For a loss that blows up at zero, entries start at no less than this share of their mean."""


def warm_up(problem: Problem, rng: np.random.Generator, run: Run) -> Blocks:
    """Return a start made by whichever of these shortcuts apply.

    A long mode is sampled. CP fits more components than it needs and merges them, which avoids
    most poor local minima; Tucker starts from its `skeleton`. Dense data is compressed, and gets
    least squares before any other loss.
    """
    if problem.sparse or problem.loss.beta == 2:
        return _shortcuts(problem, rng, run, audit=True)
    free = {key: Terms(terms.constraint) for key, terms in problem.free.items()}
    least_squares = Problem(problem.storage, problem.summary, problem.model, 2.0, free)
    blocks = _shortcuts(least_squares, rng, run, audit=False, iterations=OTHER_LOSS_ITERATIONS)
    return {key: np.maximum(block, LIFT * block.mean()) for key, block in blocks.items()}


def _shortcuts(
    problem: Problem, rng: np.random.Generator, run: Run, audit: bool, iterations: int = 0
) -> Blocks:
    """With ``audit``, go on while compression pays; without, for ``iterations`` in any case."""
    storage, blocks = problem.storage, _from_sample(problem, rng, run)
    wide = None if blocks else _widened(problem)
    sizes = compressed_sizes(storage, wide or problem.model) if problem.plain else {}
    saving = _saving(problem, sizes)
    if blocks and not (audit and saving >= LEAST_SAVING):
        return blocks
    steps = 1 + (problem.pass_work < 4 * problem.block_work)
    approximation = compress(storage, sizes, steps, rng) if sizes else None

    def stand_in(model: Model) -> Problem:
        beta = problem.loss.beta
        return Problem(storage, problem.summary, model, beta, problem.free, approximation)

    if wide:
        blocks = _merged(stand_in(wide), problem.model.shapes[0][1], rng, run)
    elif not blocks and _has_skeleton(problem):
        blocks = settle(problem, skeleton(problem, stand_in, rng))
    blocks = blocks or settle(problem, skewed(problem, rng))
    if audit and not sizes:
        return blocks
    iterates = METHODS["auto"].iterates(stand_in(problem.model), blocks, momentum=True)
    if not audit:
        return run.prepare("init", iterates, iterations, scored=False)
    return run.prepare("init", _audited(problem, iterates, saving, run), MOST_ITERATIONS)


def _from_sample(problem: Problem, rng: np.random.Generator, run: Run) -> Blocks | None:
    """Fit some slices of a long mode, then solve for all of its rows. None if it is not long."""
    storage, model = problem.storage, problem.model
    mode = int(np.argmax(model.shape))
    size = model.shape[mode]
    if not (isinstance(storage, Dense) and mode in problem.free and model.has_rows(mode)):
        return None
    count = max(SAMPLE_PER_RANK * prod(model.shapes[mode]) // size, round(SAMPLE_SHARE * size))
    small = problem.pass_work < LEAST_WORK or size < LEAST_SAVING * count
    if small or not _is_unfettered(problem) or storage.tile.xp is not np:
        return None
    sample = storage.sampled(mode, count, rng)
    part = Problem(
        sample, sample.summary(), recast(model, sample.shape, model.dtype), 2.0, problem.free
    )
    blocks = _shortcuts(part, rng, run, audit=False, iterations=SAMPLE_ITERATIONS)
    blocks = {**blocks, mode: np.zeros(model.shapes[mode], model.dtype, order="F")}
    rule = METHODS["auto"].rule
    assert rule is not None
    return {**blocks, mode: rule(problem, mode)(problem, blocks, mode)}


def _is_unfettered(problem: Problem) -> bool:
    return all(is_cone(t.constraint) and not (t.l1 or t.l2) for t in problem.free.values())


def _has_skeleton(problem: Problem) -> bool:
    model = problem.model
    plain = isinstance(model.network, Tucker) and "core" in model.shapes and not model.structure
    return plain and _is_unfettered(problem) and problem.fill >= SKELETON_FILL


def _surplus(problem: Problem) -> tuple[float, str, int]:
    return SURPLUS["ls" if problem.loss.beta == 2 else "other"]


def _widened(problem: Problem) -> Model | None:
    """Return the CP model with surplus components, if merging them would break nothing."""
    model = problem.model
    if not (model.has_weights and _is_unfettered(problem)) or model.theta or model.structure:
        return None
    rank = model.shapes[0][1]
    ranks = (ceil(rank * _surplus(problem)[0]),) * len(model.shape)
    return assemble_model(model.name, model.shape, ranks, dtype=model.dtype) if rank > 1 else None


def _merged(wide: Problem, rank: int, rng: np.random.Generator, run: Run) -> Blocks:
    _, solver, count = _surplus(wide)
    iterates = METHODS[solver].iterates(wide, settle(wide, uniform(wide, rng)), momentum=True)
    blocks = run.prepare("init", iterates, count, scored=False)
    return merge_components(blocks, rank, min(max(wide.loss.beta, 1), 2))


def _saving(problem: Problem, sizes: dict[int, int]) -> float:
    """Estimate how many compressed iterations cost as much as a real one."""
    ratio = prod(problem.model.shape[mode] / size for mode, size in sizes.items())
    return (problem.pass_work + problem.block_work) / (
        problem.pass_work / ratio + problem.block_work
    )


def _audited(
    problem: Problem, iterates: Iterator[Iterate], saving: float, run: Run
) -> Iterator[Iterate]:
    """Score the best iterate on the real data now and then, for as long as the real loss follows.

    An audit costs a pass, so they grow rarer as the run goes on.
    """
    most = min(round(saving * max(EFFORT, 4 * saving)), MOST_ITERATIONS)
    levelled = Levelled(problem, COMPRESSED_TOL, slow=False)
    best, due, seen, real = None, 5.0, inf, inf
    for count, iterate in enumerate(iterates, 1):
        best = iterate if best is None or iterate.score.loss <= best.score.loss else best
        run.settled = levelled(best)
        if not (finished := run.settled or count == most) and count < due:
            yield Iterate(best.blocks, Score(nan, nan))
            continue
        score = problem.score(best.blocks)
        yield Iterate(best.blocks, score)
        if finished or real - score.loss < 0.5 * (seen - best.score.loss):
            return
        due = count + max(min(saving, count), count / 4)
        seen, real = best.score.loss, score.loss
