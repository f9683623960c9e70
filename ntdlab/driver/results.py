"""From the record of a run, in the solver's units, to the user's `Fit`."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from ..algebra.arrays import Blocks, along
from ..fit import Fit
from ..models import Model
from ..problem.prescaling import Units
from ..result.record import Plan, Row, StageRecord
from ..solvers.prior import Prior
from ..solvers.stationarity import nash_distance
from ..storage.observations import Observations
from .history import Recorder, StartRecord
from .objective import Objective
from .weights import Folding


@dataclass(frozen=True)
class Results:
    """Builds the best fit so far, at any moment of a run.

    Attributes:
        prepared: The stages that came before the starts.
    """

    data: Observations
    model: Model
    objective: Objective
    folding: Folding
    units: Units
    settings: dict[str, Any]
    prepared: list[StageRecord]
    recorder: Recorder

    def best(self, stopped: str = "", with_starts: bool = True) -> Fit:
        """Return the best start's fit, with the history and the plan of them all."""
        recorder, best = self.recorder, self.recorder.best_start
        fit = self._of_start(best, stopped)
        if len(recorder.starts) == 1:
            return fit
        finished = [start for start in recorder.starts if start.is_finished and with_starts]
        starts = tuple(fit if start is best else self._of_start(start, "") for start in finished)
        return replace(
            fit,
            status=stopped or fit.status,
            rows=_ending(recorder.rows, recorder.seconds, fit.loss, fit.relative_error),
            plan=Plan((*self.prepared, *recorder.plan())),
            restart_losses=tuple(self.units.loss(start.loss) for start in recorder.starts),
            starts=starts,
        )

    def _of_start(self, start: StartRecord, stopped: str) -> Fit:
        """Return one start's best point, scored directly."""
        attempt, problem = start.attempt, start.attempt.problem
        blocks, prior = attempt.result(start.best)
        distance = nash_distance(problem, blocks)
        learned = self._in_user_terms(blocks)
        if prior:
            prior = self._prior_in_user_terms(prior, blocks, learned)
        if self._empty_slices:
            blocks, learned = (self._with_empty_slices_zeroed(own) for own in (blocks, learned))
        loss, error = problem.score(blocks, direct=True)
        loss, rows = self.units.loss(loss), start.rows
        seconds = self.recorder.seconds if start is self.recorder.starts[-1] else rows[-1].seconds
        return Fit(
            model=self.model,
            learned=learned,
            status=attempt.outcome.status if start.is_finished and attempt.outcome else stopped,
            rows=_ending(rows, seconds, loss, error),
            nash_distance=distance,
            modes=self.data.modes,
            n_missing=self.data.n_missing,
            empty_slices=self._empty_slices,
            terms=self.objective.asked,
            settings=self.settings,
            restart_losses=(loss,),
            loss_function=problem.loss,
            plan=Plan((*self.prepared, *start.stages)),
            added=self.objective.added,
            prior=prior,
        )

    def _in_user_terms(self, blocks: Blocks) -> Blocks:
        blocks = self.folding.unfold(self.units.original(blocks, self.model.dtype))
        blocks = {key: blocks[key] for key in self.model.shapes}
        return self.objective.rescaled(self.model, "end", blocks)

    def _prior_in_user_terms(self, prior: Prior, blocks: Blocks, learned: Blocks) -> Prior:
        return replace(prior.following(blocks, learned), noise=self.units.loss(prior.noise))

    @cached_property
    def _empty_slices(self) -> dict[int, np.ndarray]:
        return self.data.empty_slices()

    def _with_empty_slices_zeroed(self, blocks: Blocks) -> Blocks:
        """Zero what belongs to wholly missing slices, where no constraint forbids that."""
        free = self.objective.free
        for mode, indices in self._empty_slices.items():
            end = self.model.slice_axis(mode)
            if end and end[0] in free and free[end[0]].clips_at_zero:
                block = blocks[end[0]].copy("K")
                block[along(end[1], indices)] = 0
                blocks = {**blocks, end[0]: block}
        return blocks


def _ending(rows: list[Row], seconds: float, loss: float, error: float) -> tuple[Row, ...]:
    """Return ``rows`` with the last one describing the returned fit."""
    last = rows[-1] if rows else Row(1, "start", seconds, loss, error, loss, 0)
    return (*rows[:-1], last._replace(seconds=seconds, loss=loss, relative_error=error))
