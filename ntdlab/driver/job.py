"""One call's work: from checked arguments, through each start, to the best fit."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cached_property, partial
from time import perf_counter
from typing import Any

import numpy as np

from ..algebra.arrays import Blocks, Key, along
from ..fit import Fit
from ..initializers import INITIALIZERS, settle, skewed
from ..models import Model, recast
from ..problem import Problem, Terms
from ..solvers.loop import Row, Run, StopError
from ..solvers.progress import Progress
from ..solvers.stopping import Converged, Levelled, nash_distance
from ..solvers.sweeps import Iterate
from ..storage.observations import Observations
from .objective import Objective
from .options import Options
from .prescaling import Units
from .runaway import STRENGTHS, has_run_away, with_ridge

NEGATIVE_SHARE = 0.25
"""Data is refused when negative cells hold more of its total magnitude; centred data has 0.5."""


@dataclass(frozen=True)
class Step:
    """What a callback sees after each iteration. ``fit()`` builds the best fit so far."""

    iteration: int
    phase: str
    seconds: float
    loss: float
    relative_error: float
    restart: int
    fit: Callable[[], Fit]


class Job:
    """Fits ``model`` to ``data`` from ``init``: an initialiser's name, or blocks to start from."""

    def __init__(
        self,
        data: Observations,
        model: Model,
        objective: Objective,
        init: str | Blocks,
        options: Options,
        began: float,
    ) -> None:
        _check_suits(data, options)
        if options.solver == "auto" and options.beta == 1 and model.has_weights:
            data = data.with_zeros_unlisted()
        self.data, self.model, self.objective = data, model, objective
        self.options, self.began = options, began
        self.init, given = (init, {}) if isinstance(init, str) else ("given", init)
        self.units = Units.choose(data, objective, given, options.beta)
        storage = data.storage
        self.given = self.units.working(given, storage.dtype)
        working = (
            model if model.dtype == storage.dtype else recast(model, model.shape, storage.dtype)
        )
        free = {key: self.units.terms(key, terms) for key, terms in objective.free.items()}
        _check_penalties(free, storage.dtype)
        self.problem = Problem(storage, data.summary, working, options.beta, free)
        self.problem.require_memory("This fit", "Lower the rank, or use float32.")
        self.progress = Progress(options.progress, options.max_iter)
        self.runs: list[Run] = []
        self.steadied = False

    def run(self) -> Fit:
        """Return the best fit over the starts. `KeyboardInterrupt` leaves with ``fit`` attached."""
        seeds = np.random.SeedSequence(self.options.seed).spawn(self.options.restarts)
        try:
            with self.problem.threads():
                for restart, seed in enumerate(seeds):
                    self.runs.append(Run(self.began, self._watch, self.units.loss, restart))
                    self._start(self.problem, self.runs[-1], np.random.default_rng(seed))
                self._steady()
                return self._fit()
        except StopError as stop:
            return self._fit(str(stop))
        except KeyboardInterrupt as interrupt:
            interrupt.fit = self._fit("interrupted") if self.runs else None  # type: ignore[attr-defined]
            raise
        finally:
            self.progress.close()

    @property
    def _best(self) -> Run:
        return min(self.runs, key=lambda run: run.loss)

    def _steady(self) -> None:
        """Start the best run again with a ridge, if it is absurd where the data is missing."""
        problem, options, first = self.problem, self.options, self._best
        unaided = not self.objective.frozen and not any(t.l1 or t.l2 for t in problem.free.values())
        converging = options.solver == "auto" and options.max_iter and options.tol
        if not (unaided and converging and self.data.n_missing):
            return
        run = first
        for strength in STRENGTHS:
            if not (run.best and has_run_away(problem, run.best.blocks)):
                return
            free = with_ridge(problem, strength * first.loss)
            ridged = Problem(problem.storage, problem.summary, problem.model, options.beta, free)
            run = Run(self.began, self._watch, self.units.loss, first.restart)
            self.runs, self.steadied = [run], True
            self._start(ridged, run, np.random.default_rng(options.seed))

    def _start(self, problem: Problem, run: Run, rng: np.random.Generator) -> None:
        options = self.options
        if self.init == "given" and not self.steadied:
            # Later starts keep only the frozen blocks; the same start would give the same fit.
            given = {
                k: b for k, b in self.given.items() if not run.restart or k not in problem.free
            }
            blocks = settle(problem, skewed(problem, rng), given)
            run.best = Iterate(blocks, problem.score(blocks))
        elif self.steadied or (self.init == "auto" and options.solver not in ("auto", "hals")):
            # A warm-up would run away too, or do the work that the user chose this solver for.
            blocks = settle(problem, skewed(problem, rng))
        else:
            blocks = settle(problem, INITIALIZERS[self.init](problem, rng, run))
        run.latest = blocks
        iterates = options.method.iterates(
            problem, blocks, bool(options.momentum), partial(self._rescale, "sweep")
        )
        run.solve(iterates, options.max_iter, self._stopping_rule(problem, run))

    def _stopping_rule(self, problem: Problem, run: Run) -> Converged:
        tol = self.options.tol
        if not tol:
            return lambda best: False
        if self.options.stop == "nash":
            return lambda best: nash_distance(problem, best.blocks) <= tol
        return Levelled(problem, tol, self.options.method.slow, run.settled)

    def _rescale(self, moment: str, blocks: Blocks) -> Blocks:
        scaling = self.objective.scaling
        if scaling is None or scaling.when not in (moment, "sweep"):
            return blocks
        if self.model.has_weights and scaling.carrier == "core" and "core" not in blocks:
            blocks = {**blocks, "core": np.ones(self.model.shapes["core"], blocks[0].dtype)}
        pinned = [*self.objective.asked, *self.objective.frozen]
        return scaling.rescale(self.model, blocks, pinned)

    def _watch(self, run: Run, row: Row) -> None:
        self.progress.show(row, run.restart)
        callback, limit = self.options.callback, self.options.max_seconds
        if callback and callback(Step(*row, run.restart, partial(self._fit, "interrupted"))):
            raise StopError("interrupted")
        if limit is not None and row.seconds >= limit:
            raise StopError("max_seconds")

    @cached_property
    def _empty_slices(self) -> dict[int, np.ndarray]:
        return self.data.empty_slices()

    def _fit(self, status: str | None = None) -> Fit:
        """Return the best point so far, scored directly and in the user's units."""
        problem, run = self.problem, self._best
        if run.best:
            blocks = run.best.blocks
        else:
            blocks = settle(problem, run.latest or skewed(problem, np.random.default_rng(0)))
        distance = nash_distance(problem, blocks)
        blocks = self._without_inventions(blocks)
        last = run.row("start", problem.score(blocks, direct=True))
        if run.rows:
            last = last._replace(iteration=run.rows[-1].iteration, phase=run.rows[-1].phase)
        blocks = self._rescale("end", self.units.original(blocks, self.model.dtype))
        if self.model.has_weights:
            blocks.setdefault("core", np.ones(self.model.shapes["core"], self.model.dtype))
        settings = {f.name: getattr(self.options, f.name) for f in fields(Options)}
        del settings["progress"], settings["callback"]
        settings |= {"init": self.init, "absent": self.data.absent, "ridge": self.steadied}
        return Fit(
            model=self.model,
            learned=blocks,
            status=status or run.status,
            rows=(*run.rows[:-1], last._replace(seconds=perf_counter() - self.began)),
            nash_distance=distance,
            modes=self.data.modes,
            n_missing=self.data.n_missing,
            empty_slices=self._empty_slices,
            terms=self.objective.asked,
            settings=settings,
            restart_losses=tuple(self.units.loss(each.loss) for each in self.runs),
        )

    def _without_inventions(self, blocks: Blocks) -> Blocks:
        """Zero what belongs to wholly missing slices, where no constraint forbids that."""
        for mode, indices in self._empty_slices.items():
            key, axis = (mode, self.model.network.mode_axis) if mode in blocks else ("core", mode)
            if key in self.objective.scalable and key not in self.model.structure:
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


def _check_suits(data: Observations, options: Options) -> None:
    """Refuse data that the loss is not defined on, or that no nonnegative model could fit."""
    summary, beta = data.summary, options.beta
    if summary.least < 0 and beta != 2:
        raise ValueError(
            f"loss {options.loss!r} is undefined for negative data, and the least value is "
            f"{np.ldexp(summary.least, data.exponent):.3g}; use loss='ls', or mask those cells"
        )
    if data.storage.background and beta not in (1, 2):
        raise ValueError(
            f"loss {options.loss!r} needs the model at every absent cell of sparse data; use 'ls' "
            "or 'kl', absent='missing', or a dense array"
        )
    if summary.zeros and beta <= 0:
        raise ValueError(
            f"loss {options.loss!r} is infinite where the data is zero; mask those cells, or add "
            "the noise floor to the data"
        )
    if summary.negative > NEGATIVE_SHARE * summary.mass and not options.allow_negative:
        raise ValueError(
            f"the data is substantially negative ({summary.negative / summary.mass:.0%} of its "
            "magnitude), which a nonnegative model cannot fit. If it was centred, use the raw "
            "data; to fit it as it is, pass allow_negative=True"
        )
