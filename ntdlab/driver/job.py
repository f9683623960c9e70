"""One call's work: from checked arguments, through each start, to the best fit."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property, partial
from math import prod
from time import perf_counter
from typing import Any

import numpy as np

from ..algebra.arrays import Blocks, Key, along
from ..fit import Fit
from ..initializers import Start
from ..models import Model, recast
from ..problem import Problem
from ..problem.domain import check_domain
from ..problem.prescaling import Units
from ..regularizers import Terms
from ..result.record import Plan, Row, StageRecord
from ..solvers.loop import Loop
from ..solvers.stationarity import nash_distance
from ..storage.observations import Observations
from .history import Recorder, StartRecord, StopError
from .objective import Objective
from .options import Options
from .plan import choose_stages, data_stages, start_name
from .progress import Progress
from .stages import Attempt
from .weights import Folding

NEGATIVE_SHARE = 0.25
"""Data is refused when negative cells hold more of its total magnitude; centred data has 0.5."""
OVERSIZED, MANY = 10, 1e6
"""A model is refused with this many times more numbers than the data has cells, if it has many."""


@dataclass(frozen=True)
class Step:
    """What a callback sees: the history's latest row, and ``fit()``, the best fit so far."""

    iteration: int
    phase: str
    seconds: float
    loss: float
    relative_error: float
    current_loss: float
    restart: int
    fit: Callable[[], Fit]


class Job:
    """Fits ``model`` to ``data`` from ``init``: a start, its name, or blocks to start from."""

    def __init__(
        self,
        data: Observations,
        model: Model,
        objective: Objective,
        init: str | Start | Blocks,
        options: Options,
        began: float,
    ) -> None:
        loss, solver = options.loss_function, options.method
        check_domain(data, loss, options.loss)
        _check_sign(data, options)
        self._prepared: list[StageRecord] = []
        for name in data_stages(data, model, loss, solver):
            before = perf_counter()
            data = (
                data.with_zeros_unlisted()
                if name == "list nonzeros"
                else data.in_double_precision()
            )
            self._prepared.append(StageRecord(name, 0, perf_counter() - before))
        self.data, self.model, self.objective, self.options = data, model, objective, options
        self.folding = Folding.choose(model, objective, init if isinstance(init, dict) else {})
        given, dtype = self.folding.given, data.storage.dtype
        self.units = Units.choose(data, loss, given, objective.scalable, objective.free)
        self.init = self.units.working(given, dtype) if isinstance(init, dict) else init
        working = self.folding.model
        working = working if working.dtype == dtype else recast(working, dtype=dtype)
        free = {key: self.units.terms(key, terms) for key, terms in objective.free.items()}
        _check_penalties(free, dtype)
        self.problem = Problem(data.storage, data.summary, working, loss, free)
        solver.check(self.problem, options.momentum)
        self.problem.require_memory("This fit", "Lower the rank, or use float32.")
        _check_size(model)
        limits = options.max_iter, options.tol, options.stop, options.momentum
        self.loop = Loop(solver, *limits, partial(self._rescale, "sweep"))
        self.progress = Progress(options.progress, options.max_iter)
        self.recorder = Recorder(began, self.units.loss, self._watch)

    def run(self) -> Fit:
        """Return the best fit over the starts. `KeyboardInterrupt` leaves with ``fit`` attached."""
        problem, init = self.problem, self.init
        try:
            with problem.threads():
                stages = choose_stages(problem, self.loop, init)
                for seed in np.random.SeedSequence(self.options.seed).spawn(self.options.restarts):
                    attempt = Attempt(problem, self.loop, np.random.default_rng(seed))
                    self.recorder.run(attempt, stages)
                    attempt.approximation = None
                    if isinstance(init, dict):
                        # Later starts keep only the frozen blocks, or they would all be the same.
                        frozen = {k: block for k, block in init.items() if k not in problem.free}
                        stages = choose_stages(problem, self.loop, frozen)
                return self._fit()
        except StopError as stop:
            return self._fit(str(stop))
        except KeyboardInterrupt as interrupt:
            so_far = self._fit("interrupted") if self.recorder.starts else None
            interrupt.fit = so_far  # type: ignore[attr-defined]
            raise
        finally:
            self.progress.close()

    def _rescale(self, moment: str, blocks: Blocks) -> Blocks:
        scaling = self.objective.scaling
        if scaling is None or scaling.when not in (moment, "sweep"):
            return blocks
        return scaling.rescale(self.model, blocks, [*self.objective.asked, *self.objective.frozen])

    def _watch(self, row: Row) -> None:
        self.progress.show(row)
        callback, limit = self.options.callback, self.options.max_seconds
        if callback and callback(Step(*row, partial(self._fit, "interrupted", False))):
            raise StopError("interrupted")
        if limit is not None and row.seconds >= limit:
            raise StopError("max_seconds")

    @cached_property
    def _empty_slices(self) -> dict[int, np.ndarray]:
        return self.data.empty_slices()

    def _fit(self, stopped: str | None = None, with_starts: bool = True) -> Fit:
        """Return the best point so far, with the history and the plan of all the starts."""
        recorder = self.recorder
        starts, best = recorder.starts, recorder.best_start
        if len(starts) == 1:
            return self._fit_of(best, stopped)
        others = [s for s in starts if s.is_finished and with_starts]
        fits = {
            start.restart: self._fit_of(start, stopped)
            for start in {id(s): s for s in [*others, best]}.values()
        }
        fit = fits[best.restart]
        last = recorder.rows[-1] if recorder.rows else fit.rows[-1]
        last = last._replace(
            seconds=perf_counter() - recorder.began,
            loss=fit.loss,
            relative_error=fit.relative_error,
        )
        return replace(
            fit,
            status=stopped or fit.status,
            rows=(*recorder.rows[:-1], last),
            plan=Plan((*self._prepared, *recorder.plan(starts))),
            restart_losses=tuple(self.units.loss(start.loss) for start in starts),
            starts=tuple(fits[start.restart] for start in others),
        )

    def _fit_of(self, start: StartRecord, stopped: str | None) -> Fit:
        """Return one start's best point, scored directly and in the user's units."""
        problem, attempt = self.problem, start.attempt
        blocks = start.best.blocks if start.best else attempt.draft()
        distance = nash_distance(problem, blocks)
        blocks = self._with_empty_slices_zeroed(blocks)
        score = problem.score(blocks, direct=True)
        loss, rows = (
            self.units.loss(score.loss),
            [row._replace(restart=0) for row in start.rows] if start.restart else start.rows,
        )
        last = rows[-1] if rows else Row(1, "start", 0.0, loss, 0.0, loss, 0)
        is_latest = start is self.recorder.starts[-1]
        seconds = perf_counter() - self.recorder.began if is_latest else last.seconds
        last = last._replace(seconds=seconds, loss=loss, relative_error=score.relative_error)
        blocks = self.folding.unfold(self.units.original(blocks, self.model.dtype))
        init = self.init
        name = (
            "given"
            if isinstance(init, dict)
            else init
            if isinstance(init, str)
            else start_name(init)
        )
        scaling = self.objective.scaling
        scale = {"scale": [scaling.norm, scaling.carrier]} if scaling else {}
        return Fit(
            model=self.model,
            learned=self._rescale("end", {key: blocks[key] for key in self.model.shapes}),
            status=attempt.outcome.status
            if start.is_finished and attempt.outcome
            else stopped or "",
            rows=(*rows[:-1], last),
            nash_distance=distance,
            modes=self.data.modes,
            n_missing=self.data.n_missing,
            empty_slices=self._empty_slices,
            terms=self.objective.asked,
            settings=self.options.settings() | {"init": name, "absent": self.data.absent} | scale,
            restart_losses=(loss,),
            loss_function=problem.loss,
            plan=Plan((*self._prepared, *start.stages)),
            added=self.objective.added,
        )

    def _with_empty_slices_zeroed(self, blocks: Blocks) -> Blocks:
        """Zero what belongs to wholly missing slices, where nothing else has a say in it."""
        for mode, indices in self._empty_slices.items():
            key, axis = self.model.slice_axis(mode) or (None, 0)
            if (
                key is not None
                and key in self.problem.free
                and self.problem.free[key].clips_at_zero
            ):
                block = blocks[key].copy("K")
                block[along(axis, indices)] = 0
                blocks = {**blocks, key: block}
        return blocks


def _check_penalties(free: dict[Key, Terms], dtype: np.dtype[Any]) -> None:
    for key, terms in free.items():
        if max(terms.l1, terms.l2) > float(np.finfo(dtype).max) ** 0.5:
            raise ValueError(
                f"the penalty on block {key!r} dwarfs the data, beyond the range of {dtype}; "
                "penalties are in the data's units"
            )


def _check_sign(data: Observations, options: Options) -> None:
    summary = data.summary
    if summary.negative > NEGATIVE_SHARE * summary.mass and not options.allow_negative:
        raise ValueError(
            f"the data is substantially negative ({summary.negative / summary.mass:.0%} of its "
            "magnitude), which a nonnegative model cannot fit. If it was centred, use the raw "
            "data; to fit it as it is, pass allow_negative=True"
        )


def _check_size(model: Model) -> None:
    """Refuse a rank so absurd that one update, which cannot be interrupted, would take minutes."""
    if model.n_parameters > max(OVERSIZED * prod(model.shape), MANY):
        raise ValueError(
            f"at rank {model.rank} the model has {model.n_parameters:,} numbers, for data of "
            f"{prod(model.shape):,} cells; a far lower rank already fits any such data exactly"
        )
