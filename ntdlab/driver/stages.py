"""What a stage is, and the stages that are not part of the default start."""

from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, replace
from inspect import isgenerator
from typing import Any

import numpy as np

from ..algebra.arrays import Blocks
from ..initializers import Start, given_blocks, settle, skewed
from ..initializers.surrogates import Workspace
from ..problem import Problem
from ..solvers.loop import Event, Loop, Outcome
from ..solvers.prior import Prior
from ..solvers.sweeps import Iterate
from ..solvers.variational import Variational

FIRST_SWEEPS = 6
"""The gaps of wine and the digits are sane after this many sweeps with a prior. A run that is
stopped before it has had them gets them then."""
OVERFITTED, OVERFITTED_SWEEPS = 0.2, 50
"""With more parameters per observed cell, the plain minimum is only a rough start for the prior."""


class Attempt(Workspace):
    """One start on its way through the plan.

    Attributes:
        outcome: Where the solver ended, once it has.
        is_given: Whether the start is the user's.
        is_suspect: Whether the residual is more than noise, and no repair has mended that.
        needs_prior: Whether its plan ends with a prior, without which its gaps are not to be
            trusted.
        posterior: The state of that stage, once it has begun.
    """

    def __init__(self, problem: Problem, loop: Loop, rng: np.random.Generator) -> None:
        super().__init__(problem, loop, rng)
        self.outcome: Outcome | None = None
        self.is_given = self.is_suspect = self.needs_prior = False
        self.posterior: Variational | None = None

    def result(self, best: Iterate | None) -> tuple[Blocks, Prior | None]:
        """Return the ``best`` point, or without one the work so far, and any prior that it has."""
        blocks = best.blocks if best else self.draft()
        if not self.needs_prior:
            return blocks, None
        if (posterior := self.posterior) is None or best is None:
            posterior = Variational(self.problem, blocks)
            for _ in range(FIRST_SWEEPS):
                blocks = posterior.sweep().blocks
        return blocks, replace(posterior.prior, slice_noise=posterior.slice_noise())


@dataclass(frozen=True)
class Stage:
    """A named part of a plan.

    Attributes:
        run: Yields an `Event` after each step, and may return a note on what it found.
        phase: What the history calls its steps.
        note: What is known of it beforehand.
        learns_prior: Whether it is the stage that does so.
    """

    name: str
    run: Callable[[Attempt], Iterator[Event]]
    phase: str = "init"
    note: str = ""
    learns_prior: bool = False


def call_start(start: Start, attempt: Attempt) -> Iterator[Event]:
    """Take the blocks of a named start or of the user's own."""
    problem = attempt.problem
    drawn = start(problem, attempt.rng)
    if isgenerator(drawn):
        drawn = yield from _watched(drawn, attempt)
    drawn = given_blocks(drawn, problem.model, may_vanish=True)
    if lacking := [key for key in problem.free if key not in (*drawn, *problem.model.redundant)]:
        raise ValueError(
            f"init must return a block for each of problem.shapes, but lacks {lacking}"
        )
    attempt.blocks = settle(problem, {k: b.astype(problem.model.dtype) for k, b in drawn.items()})


def _watched(steps: Any, attempt: Attempt) -> Generator[Event, None, Blocks]:
    while True:
        try:
            event = next(steps)
        except StopIteration as end:
            return end.value
        if isinstance(event, Event) and event.blocks:
            attempt.blocks = event.blocks
        yield event if isinstance(event, Event) else Event()


def take_given(given: Blocks, attempt: Attempt) -> Iterator[Event]:
    """Take the user's blocks, and draw the others."""
    attempt.blocks = settle(attempt.problem, skewed(attempt.problem, attempt.rng), given)
    attempt.is_given = True
    yield from ()


def solve(attempt: Attempt) -> Iterator[Event]:
    """Run the solver on the user's problem. A start that the user gave is never made worse."""
    problem, blocks = attempt.problem, attempt.blocks
    score = problem.score(blocks) if attempt.is_given else None
    attempt.outcome = yield from attempt.loop(problem, blocks, score, attempt.warmed_up)


def as_start(stage: Stage, attempt: Attempt) -> Generator[Event, None, Any]:
    """Run a stage on the loss alone, whose minimum is only the start of a fit with a prior."""
    problem, loop, least = attempt.problem, attempt.loop, np.inf
    if _is_overfitted(problem):
        attempt.loop = replace(loop, max_iter=min(loop.max_iter, OVERFITTED_SWEEPS))
    events = stage.run(attempt)
    least = attempt.outcome.best.score.loss if attempt.outcome else least
    while True:
        try:
            event = next(events)
        except StopIteration as end:
            attempt.loop = loop
            return end.value
        if event.blocks and event.score.loss <= least and attempt.surrogate is problem:
            attempt.blocks, least = event.blocks, event.score.loss
        yield Event(phase=event.phase)


def solve_with_prior(attempt: Attempt) -> Iterator[Event]:
    """Learn the blocks, their prior and the noise together."""
    assert attempt.outcome is not None
    posterior = Variational(attempt.problem, attempt.outcome.best.blocks)
    if attempt.loop.max_iter and _is_overfitted(attempt.problem):
        for _ in range(FIRST_SWEEPS):
            posterior.sweep()
            yield Event(phase="init")
    attempt.posterior = posterior
    attempt.outcome = yield from posterior.solve(attempt.loop)


def _is_overfitted(problem: Problem) -> bool:
    return problem.model.n_parameters > OVERFITTED * problem.summary.count
