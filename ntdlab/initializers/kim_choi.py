"""The initialisers of Kim & Choi's Tables 4 and 5."""

from collections.abc import Generator
from itertools import islice
from math import nan

import numpy as np

from ..algebra.arrays import Array, Blocks, Key
from ..losses import LEAST_SQUARES
from ..models.tucker import Tucker
from ..problem import Problem
from ..solvers.loop import Event
from ..solvers.sweeps import alternate
from ..solvers.updates.multiplicative import multiplicative, multiply
from .feasible import settle
from .random import uniform
from .surrogates import relaxed, unfolded

ITERATIONS = 40
"""The paper says 30 to 50."""
EPSILON = 1e-6
"""The paper's epsilon, relative to the block's largest entry."""


def clipped_solution(problem: Problem, blocks: Blocks, key: Key) -> Array:
    """Return ``max(least-squares solution, epsilon)`` after one multiplicative update."""
    quadratic = problem.quadratic(blocks, key)
    solution = quadratic.gram.pseudo_inverse()(quadratic.cross)
    if not (peak := float(solution.max())) > 0:
        return blocks[key]
    clipped = np.maximum(solution, EPSILON * peak)
    return multiply(clipped, np.maximum(quadratic.cross, 0), quadratic.gram(clipped))


def kim_choi(problem: Problem, rng: np.random.Generator) -> Generator[Event, None, Blocks]:
    """Return the paper's start, which is for least squares whatever the loss to follow.

    Table 4 gives every block `clipped_solution`; it is stated for NMF and serves NTF and the train
    as well. Table 5, for Tucker models, runs Table 4 on each unfolding and then gives that update
    to the core alone. A smoothed model is started with its smoothing in place.
    """
    surrogate, model = relaxed(problem).changed(loss=LEAST_SQUARES), problem.model
    blocks = uniform(surrogate, rng)
    is_tucker = isinstance(model.network, Tucker)
    unfoldings = [n for n in range(len(model.shape)) if is_tucker and model.has_rows(n)]
    for mode in unfoldings:
        nmf, key = unfolded(problem, mode, blocks[mode].shape[1])
        start = settle(nmf, uniform(nmf, rng))
        for iterate in islice(alternate(nmf, start, clipped_solution), ITERATIONS):
            blocks[mode] = iterate.blocks[key]
            yield Event(phase=f"init: mode {mode}")

    def update(problem: Problem, blocks: Blocks, key: Key) -> Array:
        return (multiplicative if key in unfoldings else clipped_solution)(problem, blocks, key)

    is_real = problem.loss.is_squared_error and problem.free == surrogate.free
    is_real &= problem.model.shapes == surrogate.model.shapes
    iterates = alternate(surrogate, settle(surrogate, blocks), update)
    for blocks, score in islice(iterates, ITERATIONS):
        yield Event(blocks, score if is_real else score._replace(loss=nan))
    return blocks
