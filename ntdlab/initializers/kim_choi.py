"""The initialisers of Kim & Choi's Tables 4 and 5."""

import numpy as np

from ..algebra.arrays import Array, Blocks, Key
from ..models.tucker import Tucker
from ..problem import Problem
from ..solvers.loop import Run
from ..solvers.sweeps import alternate
from ..solvers.updates import Rule
from ..solvers.updates.multiplicative import multiplicative, multiply
from .random import settle, uniform
from .stand_ins import relaxed, unfolded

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


def kim_choi(problem: Problem, rng: np.random.Generator, run: Run) -> Blocks:
    """Return the paper's start, which is for least squares whatever the loss to follow.

    Table 4 gives every block `clipped_solution`; it is stated for NMF and serves NTF and the train
    as well. Table 5, for Tucker models, runs Table 4 on each unfolding and then gives that rule to
    the core alone. A smoothed model is started with its smoothing in place.
    """
    stand_in, model = relaxed(problem), problem.model
    blocks = uniform(stand_in, rng)
    rules: dict[Key, Rule] = dict.fromkeys(stand_in.free, clipped_solution)
    if isinstance(model.network, Tucker):
        for mode in (n for n in range(len(model.shape)) if n in blocks and model.has_rows(n)):
            nmf, key = unfolded(problem, mode, blocks[mode].shape[1])
            steps = alternate(
                nmf, settle(nmf, uniform(nmf, rng)), dict.fromkeys(nmf.free, clipped_solution)
            )
            blocks[mode] = run.prepare(f"init: mode {mode}", steps, ITERATIONS, scored=False)[key]
            rules[mode] = multiplicative
    steps = alternate(stand_in, settle(stand_in, blocks), rules)
    rescored = (step._replace(score=_comparable(problem, step.score)) for step in steps)
    return run.prepare("init", rescored, ITERATIONS)


def _comparable(problem: Problem, score: Array) -> Array:
    """Keep the least-squares loss only if that is the loss being minimised."""
    same = problem.loss.beta == 2 and not any(t.l1 or t.l2 for t in problem.free.values())
    return score if same else score._replace(loss=float("nan"))
