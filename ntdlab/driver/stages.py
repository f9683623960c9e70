"""What a stage is, and the stages that are not part of the default start."""

from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass
from inspect import isgenerator
from typing import Any

import numpy as np

from ..algebra.arrays import Blocks
from ..initializers import Start, given_blocks, settle, skewed
from ..initializers.surrogates import Workspace
from ..problem import Problem
from ..solvers.loop import Event, Loop, Outcome


class Attempt(Workspace):
    """One start on its way through the plan.

    Attributes:
        outcome: Where the solver ended, once it has.
        is_given: Whether the start is the user's.
        is_suspect: Whether the residual is more than noise, and no repair has mended that.
    """

    def __init__(self, problem: Problem, loop: Loop, rng: np.random.Generator) -> None:
        super().__init__(problem, loop, rng)
        self.outcome: Outcome | None = None
        self.is_given = self.is_suspect = False


@dataclass(frozen=True)
class Stage:
    """A named part of a plan.

    Attributes:
        run: Yields an `Event` after each step, and may return a note on what it found.
        phase: What the history calls its steps.
        note: What is known of it beforehand.
    """

    name: str
    run: Callable[[Attempt], Iterator[Event]]
    phase: str = "init"
    note: str = ""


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
