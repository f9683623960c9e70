"""Surrogates: simpler problems on the same data, which a start solves first."""

from collections.abc import Callable, Iterator
from itertools import islice

import numpy as np

from ..algebra.arrays import Blocks
from ..losses import LEAST_SQUARES
from ..models import assemble_model, recast
from ..models.scaling import scaled_along
from ..problem import Problem
from ..solvers.loop import Event, Loop
from ..solvers.stopping import RelativeDecrease
from ..solvers.updates.hals import CoordinateDescent
from ..storage.dense import Dense
from .feasible import feasible, settle
from .random import skewed

LIFT = 0.01
"""For a loss that blows up at zero, entries start at no less than this share of their mean."""
WARM_UP_TOL = 0.05
"""A warm-up ends early once its last third gains less than this share of the loss."""


class Workspace:
    """What the stages of one start hand on to one another.

    Attributes:
        problem: The user's problem.
        loop: The solver, with its settings.
        surrogate: The problem that the start works on now.
        blocks: A point of the surrogate, once there is one.
        approximation: The surrogate's data, compressed.
        warmed_up: Whether the solver has converged on compressed data.
    """

    def __init__(self, problem: Problem, loop: Loop, rng: np.random.Generator) -> None:
        self.problem, self.loop, self.rng = problem, loop, rng
        self.surrogate, self.warmed_up = problem, False
        self.blocks: Blocks = {}
        self.approximation: Blocks | None = None
        self._outer: list[tuple[Problem, Callable[[Blocks], Blocks]]] = []

    def descend_to(self, surrogate: Problem, way_back: Callable[[Blocks], Blocks] = dict) -> None:
        """Work on ``surrogate``, whose points ``way_back`` turns into the present problem's."""
        self._outer.append((self.surrogate, way_back))
        self.surrogate = surrogate

    def ascend(self) -> None:
        """Undo the last `descend_to`."""
        outer, way_back = self._outer[-1]
        blocks = way_back(self.blocks)
        if outer.storage is not self.surrogate.storage:
            self.approximation = None
        self.surrogate, self.blocks, self._outer = outer, blocks, self._outer[:-1]

    def finish(self) -> None:
        """Return to the user's problem, at a feasible point."""
        while self._outer:
            self.ascend()
        self.blocks = feasible(self.problem, self.blocks)

    def draft(self) -> Blocks:
        """Return the work so far as a feasible point of the user's problem, if a run stops."""
        if not (blocks := self.blocks):
            return settle(self.problem, skewed(self.problem, np.random.default_rng(0)))
        for _, way_back in reversed(self._outer):
            blocks = way_back(blocks)
        return feasible(self.problem, blocks)

    @property
    def cheapest(self) -> Problem:
        """The surrogate, on compressed data if there is any."""
        if self.approximation is None:
            return self.surrogate
        return self.surrogate.changed(approximation=self.approximation)


def relaxed(problem: Problem) -> Problem:
    """Return the problem with every block free, and no constraint, penalty or redundant block."""
    return problem.changed(model=recast(problem.model, weighted=False))


def unfolded(problem: Problem, mode: int, rank: int) -> tuple[Problem, int]:
    """Return the least-squares NMF of the unfolding along ``mode``, and its left factor's key.

    That is a Tucker model with every other mode left whole, so dense data is never unfolded.
    """
    storage, mode = problem.storage.along(mode)
    ranks = tuple(rank if n == mode else None for n in range(len(storage.shape)))
    model = assemble_model("ntd", storage.shape, ranks, dtype=storage.dtype)
    nmf = problem.changed(model=model, loss=LEAST_SQUARES, storage=storage, summary=problem.summary)
    nmf.require_memory("This initialiser", "init='auto' needs less.")
    return nmf, mode


def relax(work: Workspace) -> Iterator[Event]:
    """Drop the constraints and penalties, which tie the scales together and hide components."""
    work.descend_to(relaxed(work.surrogate))
    yield from ()


def equilibrate(scales: dict[int, np.ndarray], work: Workspace) -> Iterator[Event]:
    """Scale the data's slices, so that least squares weighs them as the user's loss does."""
    model = work.surrogate.model

    def unscale(blocks: Blocks) -> Blocks:
        blocks = dict(blocks)
        for mode, own in scales.items():
            key, axis = model.slice_axis(mode)  # type: ignore[misc]
            blocks[key] = scaled_along(blocks[key], 1 / own, axis)
        return blocks

    work.descend_to(work.surrogate.changed(storage=work.surrogate.storage.scaled(scales)), unscale)
    yield Event()


def least_squares(work: Workspace) -> Iterator[Event]:
    """Change the loss for least squares, whose sweeps cost a tenth as much and go further."""

    def lift(blocks: Blocks) -> Blocks:
        return {key: np.maximum(block, LIFT * block.mean()) for key, block in blocks.items()}

    work.descend_to(work.surrogate.changed(loss=LEAST_SQUARES), lift)
    yield from ()


def sample(mode: int, count: int, work: Workspace) -> Iterator[Event]:
    """Keep about ``count`` slices of a long mode; all its rows are solved for on the way back."""
    whole = work.surrogate
    assert isinstance(whole.storage, Dense)
    storage = whole.storage.sampled(mode, count, work.rng)

    def extend(blocks: Blocks) -> Blocks:
        blocks = {**blocks, mode: np.zeros(whole.shapes[mode], whole.model.dtype, order="F")}
        return {**blocks, mode: CoordinateDescent.balanced(whole, mode)(whole, blocks, mode)}

    work.descend_to(
        whole.changed(storage=storage, model=recast(whole.model, storage.shape)), extend
    )
    yield Event()


def draw(work: Workspace) -> Iterator[Event]:
    """Start the surrogate from `skewed` random numbers."""
    work.blocks = settle(work.surrogate, skewed(work.surrogate, work.rng))
    yield from ()


def warm_up(sweeps: int, work: Workspace) -> Iterator[Event]:
    """Run the solver on the surrogate, for at most this many sweeps."""
    surrogate, least = work.cheapest, np.inf
    levelled = RelativeDecrease(surrogate, WARM_UP_TOL)
    iterates = work.loop.solver.iterates(surrogate, work.blocks, work.loop.momentum)
    for blocks, score in islice(iterates, sweeps):
        if score.loss <= least:
            work.blocks, least = blocks, score.loss
        yield Event()
        if levelled(score._replace(loss=least)):
            return
