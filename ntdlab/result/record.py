"""The record of a run: its history, row by row, and its plan, stage by stage."""

from typing import NamedTuple

SOLVE = "solve"
"""The name of the solver's own stage, and of its phase in the history."""


class Row(NamedTuple):
    """One iteration in a fit's history.

    Attributes:
        loss, relative_error: Those of the best point so far on the real data; NaN before the first.
        current_loss: That of this iteration's own point; NaN if it worked on a surrogate.
    """

    iteration: int
    phase: str
    seconds: float
    loss: float
    relative_error: float
    current_loss: float
    restart: int


class StageRecord(NamedTuple):
    """A stage that ran, summed over the restarts, with a note on what it used or found."""

    name: str
    iterations: int
    seconds: float
    note: str = ""


class Plan(tuple[StageRecord, ...]):
    """The stages of a fit, in order. It prints as a table."""

    @property
    def names(self) -> list[str]:
        """The stages' names."""
        return [stage.name for stage in self]

    def __repr__(self) -> str:
        lines = [f"{'stage':<17} {'iterations':>10} {'seconds':>8}"]
        lines += [f"{s.name:<17} {s.iterations:>10,} {s.seconds:>8.3f}  {s.note}" for s in self]
        return "\n".join(line.rstrip() for line in lines)
