"""A fit's own time: that of the call, less loading kernels, scoring and logging."""

import sys
import time
import warnings
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

import ntdlab
from ntdlab.fit import Fit
from ntdlab.result.record import Plan
from ntdlab.storage.labels import unlabel
from ntdlab.storage.sparse_input import is_sparse

from ..config.arguments import chosen, decompose_options
from ..config.schema import COMPONENTS, Config
from ..datasets import Data

_warm: set[str] = set()


@dataclass
class Clock:
    """Converts the seconds that `ntdlab.decompose` reports, which count everything."""

    stopped_for: float = 0.0
    readings: list[float] = field(default_factory=list)
    deductions: list[float] = field(default_factory=list)

    def read(self, seconds: float) -> float:
        """Return the fit's own time at the step that has just been reported."""
        self.readings.append(seconds)
        self.deductions.append(self.stopped_for)
        return seconds - self.stopped_for

    def retimed(self, fit: Fit) -> Fit:
        """Return ``fit`` with its own time in its history and its plan."""
        deductions = [*self.deductions, self.stopped_for]
        before = [deductions[bisect_left(self.readings, row.seconds)] for row in fit.rows]
        rows = (
            row._replace(seconds=row.seconds - deducted)
            for row, deducted in zip(fit.rows, before, strict=True)
        )
        # A phase has its stage's name, apart from those of the start.
        names, phases = fit.plan.names, {row.phase for row in fit.rows}
        start = next((s.name for s in fit.plan if s.iterations and s.name not in phases), "")
        by_stage: defaultdict[str, float] = defaultdict(float)
        for row, deducted in zip(fit.rows, np.diff(before, prepend=0).tolist(), strict=True):
            by_stage[row.phase if row.phase in names else start] += deducted
        stages = (s._replace(seconds=max(0, s.seconds - by_stage[s.name])) for s in fit.plan)
        return replace(fit, rows=tuple(rows), plan=Plan(stages))

    @contextmanager
    def stopped(self) -> Iterator[None]:
        """Leave the block out of the fit's time."""
        began, before = time.perf_counter(), self.stopped_for
        try:
            yield
        finally:
            self.stopped_for = before + time.perf_counter() - began

    @contextmanager
    def stopping_for_numba(self) -> Iterator[None]:
        """Leave out the time in which Numba compiles or loads a kernel that `warm_up` missed."""
        if "numba" not in sys.modules:
            yield
            return
        from numba.core import event

        clock, entered = self, list[Any]()

        class Listener(event.Listener):
            def on_start(self, _: Any) -> None:
                entered.append(clock.stopped())
                entered[-1].__enter__()

            def on_end(self, _: Any) -> None:
                entered.pop().__exit__(None, None, None)

        with event.install_listener("numba:compiler_lock", Listener()):
            yield


def warm_up(config: Config, data: Data) -> None:
    """Fit a tiny problem of the same kind, once in a process, to load the code that it needs."""
    array = unlabel(data.x)[0]
    order, single = len(array.shape), getattr(array, "dtype", None) == np.float32
    gaps = bool(config.holdout) or data.mask is not None
    names = [getattr(config, group).name for group in COMPONENTS]
    kind = repr((names, order, single, gaps, is_sparse(array), bool(config.constraints)))
    if kind in _warm:
        return
    _warm.add(kind)
    # Settings that do not suit the tiny problem only leave some loading for the real one.
    with suppress(Exception), warnings.catch_warnings(action="ignore"):
        rng = np.random.default_rng(0)
        x = rng.random((6 if order < 6 else 2,) * order, np.float32 if single else np.float64)
        options = decompose_options(config)
        kept = {key: options[key] for key in ("theta", "loss", "solver", "momentum", "constraints")}
        if not isinstance(options["init"], Fit):
            kept["init"] = options["init"]
        if is_sparse(array):
            import sparse

            x = sparse.COO.from_numpy(x * (x > 0.5))
        elif gaps:
            x[x < 0.1] = np.nan
        ntdlab.decompose(x, chosen(config.model), 2, max_iter=3, progress=False, **kept)
