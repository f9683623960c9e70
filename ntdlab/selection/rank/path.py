"""The rank path: fits at a series of ranks, each started from the nearest one before it."""

from typing import Any

import numpy as np

from ...algebra.arrays import Blocks
from ...api import decompose
from ...checks.arguments import whole_number
from ...driver.job import Step
from ...driver.mode_names import numbered
from ...fit import Fit
from ...initializers.labelled import matched_structure
from ...models import Model, build_model
from ...models.scaling import sort_components
from ...solvers import Auto
from ...storage.observations import as_array
from ..refitting import quietly
from .ranks import Rank, entries

EXACT = 1e-4
"""Relative errors below this reflect where the solver stopped, and not the rank."""
NEARLY_EXACT = 3e-3
"""And a slow fit to noiseless data may stop as high as this."""
ALL_BUT_EXACT = "a smaller model is all but exact, and may only be slow to converge"
NEW_SIZE = 0.3
"""New entries of a warm start average this share of their block's mean. Our choice: large enough
to grow in a few iterations, and small enough to leave the old components in place."""
SKETCH_ITERATIONS = 25
"""Enough for the default solver to grow one new component from a warm start. Surplus components
converge far more slowly, and are not worth waiting for."""


class RankPath:
    """Fits ``x`` at any rank on request, and keeps the best fit of each.

    A warm start makes the error fall with the rank, and a fresh one escapes its local minima.
    A fit is cut short once it is well within `EXACT`.

    Attributes:
        fits: The fit of least loss at each rank so far.
        finished: The ranks that `finish` has been given, with their warm and fresh fits.
    """

    def __init__(self, x: Any, model: Any, options: dict[str, Any]) -> None:
        if not isinstance(options.get("init", "auto"), str) and not callable(options["init"]):
            raise ValueError("given blocks have one rank, so init must name an initialiser here")
        self.x, self.model = x, model
        self.options: dict[str, Any] = {**options, "callback": self._is_enough, "restarts": 1}
        self.options.setdefault("prior", None)  # The likelihood compares plain minima.
        self._restarts = whole_number(options.get("restarts", 2), "restarts", least=1)
        self._is_default = options.get("solver", "auto") == "auto"
        self._callback = options.get("callback")
        self._rng = np.random.default_rng(options.get("seed", 0))
        array, modes = as_array(x)
        self._shape = tuple(array.shape)
        self._structure = matched_structure(numbered(options.get("structure"), modes), modes)[0]
        self.fits: dict[Rank, Fit] = {}
        self.finished: dict[Rank, list[Fit]] = {}

    def shaped(self, rank: Rank) -> Model:
        """Return the model at ``rank``, or raise why there is none."""
        spec = {key: self.options.get(key) for key in ("theta", "core_rank")}
        return build_model(self.model, self._shape, rank, structure=self._structure, **spec)

    def sketch(self, rank: Rank) -> Fit:
        """Return the fit at ``rank``; if there is none yet, a short one from the nearest rank."""
        if rank not in self.fits:
            self.grow(rank, self._nearest(rank))
        return self.fits[rank]

    def grow(self, rank: Rank, source: Fit | None) -> None:
        """Make a short fit at ``rank`` from ``source``, and keep it if it is the best there."""
        options = self._start(rank, source)
        if self._is_default:
            limit = self.options.get("max_iter") or SKETCH_ITERATIONS
            options["max_iter"] = min(limit, SKETCH_ITERATIONS)
        self._fit(rank, False, **options)

    def finish(self, rank: Rank, repair: bool = True) -> Fit:
        """Return the best of a warm fit, run to its end, and ``restarts - 1`` fresh ones.

        A scan of every rank does without ``repair``, which is slow where components are surplus.
        """
        if rank not in self.finished:
            source = self._nearest(rank)
            fits = [self._fit(rank, repair, **self._start(rank, source))]
            for seed in self._rng.integers(1 << 32, size=self._restarts - 1).tolist():
                fits.append(self._fit(rank, repair, seed=seed))
            self.finished[rank] = fits
        return self.fits[rank]

    def is_exact(self, rank: Rank) -> bool:
        """Whether the fit at ``rank`` leaves nothing to explain."""
        return self.fits[rank].relative_error < EXACT

    def _nearest(self, rank: Rank) -> Fit | None:
        if not self.fits:
            return None
        return self.fits[min(self.fits, key=lambda r: np.abs(entries(r) - entries(rank)).sum())]

    def _start(self, rank: Rank, source: Fit | None) -> dict[str, Any]:
        return {} if source is None else {"init": resized(source, self.shaped(rank), self._rng)}

    def _fit(self, rank: Rank, repair: bool, **changes: Any) -> Fit:
        if not repair:  # Only the loss of such a fit is read, and a rotation leaves that as it is.
            changes["rotation"] = None
        if self._is_default:  # The path makes its own restarts.
            changes["solver"] = Auto(without=("restart",) if repair else ("restart", "repair"))
        with quietly():
            fit = decompose(self.x, self.model, rank, **self.options | changes)
        if rank not in self.fits or fit.loss < self.fits[rank].loss:
            self.fits[rank] = fit
        return fit

    def _is_enough(self, step: Step) -> bool:
        return bool(self._callback and self._callback(step)) or step.relative_error < EXACT / 3


def resized(fit: Fit, model: Model, rng: np.random.Generator) -> Blocks:
    """Return the fit's blocks for another rank: its largest components, then small random ones."""
    blocks = {}
    for key, old in sort_components(fit.model, fit.learned).items():
        shape, mean = model.shapes[key], old.mean() or 1.0
        if key in model.redundant:
            block = np.full(shape, mean)
        else:
            block = NEW_SIZE * mean * rng.exponential(size=shape)
        kept = tuple(map(slice, np.minimum(shape, old.shape)))
        # Multiplicative updates never leave an exact zero.
        block[kept] = np.maximum(old[kept], 1e-4 * mean)
        blocks[key] = block.astype(old.dtype)
    return blocks
