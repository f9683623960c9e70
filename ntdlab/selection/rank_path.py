"""Fits at a series of ranks, each started from the nearest one before it."""

import warnings
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from ..algebra.arrays import Blocks
from ..api import decompose
from ..checks.arguments import choice, whole_number
from ..driver.job import Step
from ..fit import EMPTY_SLICES, Fit
from ..models import Model, build_model
from ..models.cp import CP
from ..models.presets import PRESETS
from ..models.scaling import sort_components
from ..models.train import Train

Rank = int | tuple[int | None, ...]

EXACT = 1e-4
"""Relative errors below this reflect where the solver stopped, and not the rank."""
NEW_SIZE = 0.3
"""New entries of a warm start average this share of their block's mean."""


def rank_limits(model: str, shape: tuple[int, ...]) -> tuple[int, ...]:
    """Return, for each of the model's separate ranks, the value at which any data fits exactly."""
    network, cells = PRESETS[choice(model, "model", PRESETS)].network, np.prod(shape, dtype=object)
    if network is CP:
        return (cells // max(shape),)
    if network is Train:
        return tuple(min(n, cells // n) for n in np.cumprod(shape[:-1], dtype=object))
    return shape


def as_ranks(ranks: Any) -> list[Rank]:
    """Return the distinct ranks in rising order, as plain integers or tuples."""
    if isinstance(ranks, str) or not isinstance(ranks, Iterable):
        raise TypeError(f"ranks must list the ranks to try, such as range(1, 11); got {ranks!r}")
    checked: list[Rank] = [
        tuple(None if r is None else whole_number(r, "a rank", least=1) for r in rank)
        if isinstance(rank, Iterable) and not isinstance(rank, str)
        else whole_number(rank, "a rank", least=1)
        for rank in ranks
    ]
    if not checked:
        raise ValueError("ranks is empty")
    if len({isinstance(rank, int) or tuple(r is None for r in rank) for rank in checked}) > 1:
        raise ValueError(
            "ranks must be all integers, or all tuples that leave the same modes whole; to scan "
            "one mode, use [(r, None, None) for r in range(1, 11)]"
        )
    return sorted(dict.fromkeys(checked), key=lambda rank: entries(rank).sum())


def entries(rank: Rank) -> np.ndarray:
    """Return the integers in ``rank``."""
    return np.array([rank] if isinstance(rank, int) else [r for r in rank if r is not None])


def positions(ranks: list[Rank]) -> np.ndarray:
    """Return where each rank lies along a curve: at its greatest entry among those that vary."""
    table = np.array(np.broadcast_arrays(*map(entries, ranks)))
    varies = np.ptp(table, axis=0) > 0
    return table[:, varies if varies.any() else slice(None)].max(axis=1)


def capped(rank: Rank, limits: tuple[int, ...]) -> Rank:
    """Return an integer rank as one per mode, if a mode is too short for it."""
    if isinstance(rank, int) and len(limits) > 1 and rank > min(limits):
        return tuple(min(rank, limit) for limit in limits)
    return rank


@contextmanager
def repeating(again: bool = True) -> Iterator[None]:
    """If the same data is being fitted ``again``, do not warn of its empty slices again."""
    with warnings.catch_warnings():
        if again:
            warnings.filterwarnings("ignore", EMPTY_SLICES)
        yield


class RankPath:
    """Fits ``x`` at any rank on request, once.

    Unless ``restarts`` says otherwise, each rank gets a warm start and a fresh one and keeps the
    better: the first makes the error fall with the rank, and the second escapes its local minima.
    A fit is cut short once it is well within `EXACT`.
    """

    def __init__(self, x: Any, shape: tuple[int, ...], model: str, options: dict[str, Any]) -> None:
        if not isinstance(options.get("init", "auto"), str):
            raise ValueError("given blocks have one rank, so init must name an initialiser here")
        self.x, self.shape, self.model = x, shape, model
        self.options: dict[str, Any] = {"restarts": 2, **options, "callback": self._is_enough}
        self._callback = options.get("callback")
        self.fits: dict[Rank, Fit] = {}

    def shaped(self, rank: Rank) -> Model:
        """Return the model at ``rank``, or raise why there is none."""
        spec = {key: self.options.get(key) for key in ("theta", "core_rank", "structure")}
        return build_model(self.model, self.shape, rank, **spec)

    def __call__(self, rank: Rank) -> Fit:
        if rank not in self.fits:
            options = self.options
            if self.fits:
                near = min(self.fits, key=lambda r: np.abs(entries(r) - entries(rank)).sum())
                rng = np.random.default_rng(options.get("seed", 0)).spawn(len(self.fits))[-1]
                options = options | {"init": resized(self.fits[near], self.shaped(rank), rng)}
            with repeating(bool(self.fits)):
                self.fits[rank] = decompose(self.x, self.model, rank, **options)
        return self.fits[rank]

    def _is_enough(self, step: Step) -> bool:
        return bool(self._callback and self._callback(step)) or step.relative_error < EXACT / 3


def resized(fit: Fit, model: Model, rng: np.random.Generator) -> Blocks:
    """Return the fit's blocks for another rank: its largest components, then small random ones."""
    blocks = {}
    for key, old in sort_components(fit.model, fit.learned).items():
        shape, mean = model.shapes[key], old.mean() or 1.0
        if key == "core" and model.has_weights:
            block = np.full(shape, mean)
        else:
            block = NEW_SIZE * mean * rng.exponential(size=shape)
        kept = tuple(map(slice, np.minimum(shape, old.shape)))
        # Multiplicative updates never leave an exact zero.
        block[kept] = np.maximum(old[kept], 1e-4 * mean)
        blocks[key] = block.astype(old.dtype)
    return blocks
