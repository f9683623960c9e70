"""One call's work: from checked arguments, through each start, to the best fit."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from math import prod
from time import perf_counter
from typing import Any

import numpy as np

from ..algebra.arrays import Blocks, Key
from ..fit import Fit
from ..initializers import Start
from ..models import Model, recast
from ..problem import Problem
from ..problem.domain import check_domain
from ..problem.prescaling import Units
from ..regularizers import Terms
from ..result.record import Row, StageRecord
from ..solvers.loop import Loop
from ..storage.observations import Observations
from .history import Recorder, StopError
from .objective import Objective
from .options import Options
from .plan import Wants, choose_stages, data_stages, start_name
from .progress import Progress
from .results import Results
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
    """Fits ``model`` to ``data`` from ``init``: a start, its name, or blocks to start from.

    ``is_named`` says that the components have names, which they must keep.
    """

    def __init__(
        self,
        data: Observations,
        model: Model,
        objective: Objective,
        init: str | Start | Blocks,
        options: Options,
        began: float,
        is_named: bool = False,
    ) -> None:
        loss, solver = options.loss_function, options.method
        check_domain(data, loss, options.loss)
        _check_sign(data, options)
        data, prepared = _prepared(data, data_stages(data, model, loss, solver))
        folding = Folding.choose(model, objective, init if isinstance(init, dict) else {})
        units = Units.choose(data, loss, folding.given, objective.scalable, objective.free)
        dtype, working = data.storage.dtype, folding.model
        working = working if working.dtype == dtype else recast(working, dtype=dtype)
        free = {key: units.terms(key, terms) for key, terms in objective.free.items()}
        _check_penalties(free, dtype)
        self.problem = Problem(data.storage, data.summary, working, loss, free)
        solver.check(self.problem, options.momentum)
        self.problem.require_memory("This fit", "Lower the rank, or use float32.")
        _check_size(model)

        self.options = options
        self.init = units.working(folding.given, dtype) if isinstance(init, dict) else init
        self.wants = Wants(bool(options.prior and data.n_missing), options.rotation, is_named)
        limits = options.max_iter, options.tol, options.stop, options.momentum
        self.loop = Loop(solver, *limits, partial(objective.rescaled, model, "sweep"))
        self.progress = Progress(options.progress, options.max_iter)
        self.recorder = Recorder(began, units.loss, self._watch)
        settings = options.settings() | objective.settings()
        settings |= {"init": start_name(init), "absent": data.absent}
        self.results = Results(
            data, model, objective, folding, units, settings, prepared, self.recorder
        )

    def run(self) -> Fit:
        """Return the best fit over the starts. `KeyboardInterrupt` leaves with ``fit`` attached."""
        problem, init = self.problem, self.init
        try:
            with problem.threads():
                for seed in np.random.SeedSequence(self.options.seed).spawn(self.options.restarts):
                    attempt = Attempt(problem, self.loop, np.random.default_rng(seed))
                    self.recorder.run(attempt, choose_stages(problem, self.loop, init, self.wants))
                    attempt.approximation = None
                    if isinstance(init, dict):
                        # Later starts keep only the frozen blocks, or they would all be the same.
                        init = {
                            key: block for key, block in init.items() if key not in problem.free
                        }
                return self.results.best()
        except StopError as stop:
            return self.results.best(str(stop))
        except KeyboardInterrupt as interrupt:
            so_far = self.results.best("interrupted") if self.recorder.starts else None
            interrupt.fit = so_far  # type: ignore[attr-defined]
            raise
        finally:
            self.progress.close()

    def _watch(self, row: Row) -> None:
        self.progress.show(row)
        callback, limit = self.options.callback, self.options.max_seconds
        if callback and callback(Step(*row, partial(self.results.best, "interrupted", False))):
            raise StopError("interrupted")
        if limit is not None and row.seconds >= limit:
            raise StopError("max_seconds")


def _prepared(data: Observations, stages: list[str]) -> tuple[Observations, list[StageRecord]]:
    """Return the data after these stages, and their records."""
    records = []
    for name in stages:
        began = perf_counter()
        data = data.with_zeros_unlisted() if name == "list nonzeros" else data.in_double_precision()
        records.append(StageRecord(name, 0, perf_counter() - began))
    return data, records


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
