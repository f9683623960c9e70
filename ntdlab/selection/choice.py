"""`select_rank` and its result."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ..algebra.arrays import Array
from ..api import decompose
from ..checks.arguments import choice
from ..fit import Fit
from ..storage.observations import as_array
from . import rules
from .hidden import Holdout, holdout
from .rank_path import (
    EXACT,
    Rank,
    RankPath,
    as_ranks,
    capped,
    entries,
    positions,
    rank_limits,
    repeating,
)
from .rules import Verdict

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

DEFAULT_TOPS = (10, 20)
"""Without ``ranks``, go from 1 to the first of these, and on to the second if still in doubt."""
PATIENCE = 2
"""A search per mode leaves equal ranks behind once this many in a row bring no gain."""


@dataclass(frozen=True, eq=False, repr=False)
class RankChoice:
    """A chosen rank with its evidence.

    Attributes:
        rank: The choice, as `decompose` takes it.
        method: ``"curvature"`` or ``"holdout"``.
        doubt: Why the choice is not `clear`, or an empty string.
        table: A row per rank tried: rank, parameters, relative_error and loss; then curvature, or
            holdout_error, holdout_loss and the standard_error of its excess over the least one.
        fit: The model at that rank, fitted to all the observed cells.
    """

    rank: Rank
    method: str
    doubt: str
    table: "pd.DataFrame"
    fit: Fit

    @property
    def clear(self) -> bool:
        """Whether the curve has a clear knee, or the held-out error stops falling."""
        return not self.doubt

    def plot(self) -> "Figure":
        """Draw the error against the rank, and what the method read from it."""
        from ..plots.selection import plot_choice

        return plot_choice(self)

    def __repr__(self) -> str:
        verdict = f"rank {self.rank} by {self.method}; {self.doubt or 'a clear choice'}"
        return f"{verdict}\n{self.table.to_string(index=False, float_format='{:.4g}'.format)}"


def select_rank(
    x: Any,
    model: str,
    ranks: Any = None,
    method: str = "curvature",
    *,
    share: float = 0.1,
    **options: Any,
) -> RankChoice:
    """Fit ``model`` at several ranks and choose one.

    Args:
        x: Any data that `decompose` takes.
        model: Any model that `decompose` takes.
        ranks: Integers, or tuples such as ``[(r, None, None) for r in range(1, 11)]``. By default
            1 to 10, and on to 20 if those give no clear answer.
        method: ``"curvature"`` takes the knee of the error curve. ``"holdout"`` takes the smallest
            model that predicts hidden cells as well as any; given integers, it searches for a
            separate rank in each mode of a Tucker model, or each bond of a train.
        share: The share of the cells that ``"holdout"`` hides.
        **options: For `decompose`, at each rank. ``restarts`` is 2: a warm start and a fresh one.
    """
    import pandas as pd

    method = choice(method, "method", ("curvature", "holdout"))
    shape = tuple(as_array(x)[0].shape)
    limits, training = rank_limits(model, shape), options
    search: _Curvature | _HeldOut = _Curvature()
    if method == "holdout":
        hidden = {key: options[key] for key in ("seed", "mask", "absent") if key in options}
        search = _HeldOut(held := holdout(x, share, **hidden))
        training = options | {"mask": held.mask}
    path = RankPath(x, shape, model, training)
    if ranks is None:
        stages = [as_ranks(range(1, min(top, max(limits)) + 1)) for top in DEFAULT_TOPS]
    else:
        stages = [as_ranks(ranks)]
        for rank in stages[0]:
            path.shaped(capped(rank, limits))
        if method == "curvature" and len(stages[0]) < 3:
            raise ValueError(f"curvature needs at least three ranks, got {stages[0]}")
    for stage in stages:
        verdict = search.run(path, stage, limits)
        if not verdict.doubt:
            break

    fit, fits = path.fits[verdict.rank], path.fits
    if method == "holdout" or fit.relative_error < EXACT:
        options["init"] = fit
        with repeating():
            fit = decompose(x, model, verdict.rank, **options)
    columns = {
        "rank": list(fits),
        "parameters": [each.model.n_parameters for each in fits.values()],
        "relative_error": [each.relative_error for each in fits.values()],
        "loss": [each.loss for each in fits.values()],
    }
    table = pd.DataFrame(columns | search.columns(path))
    table = table.sort_values("parameters", kind="stable", ignore_index=True)
    return RankChoice(verdict.rank, method, verdict.doubt, table, fit)


class _Curvature:
    """Reads the root of the loss, which under least squares is the Frobenius error to scale."""

    def run(self, path: RankPath, ranks: list[Rank], limits: tuple[int, ...]) -> Verdict:
        ranks = list(dict.fromkeys(capped(rank, limits) for rank in ranks))
        if (np.diff(positions(ranks)) <= 0).any():
            raise ValueError(
                "curvature needs ranks that rise along one line; method='holdout' compares any"
            )
        fits = [path(rank) for rank in ranks]
        if fits[0].relative_error < EXACT:
            return Verdict(ranks[0])
        return rules.knee(ranks, *self._curve(path))

    def columns(self, path: RankPath) -> dict[str, Any]:
        return {"curvature": rules.curvature(*self._curve(path))}

    def _curve(self, path: RankPath) -> tuple[Array, Array]:
        losses = np.array([fit.loss for fit in path.fits.values()])
        return positions(list(path.fits)), np.sqrt(losses.clip(0))


class _HeldOut:
    """Takes the smallest model whose held-out loss is not clearly above the least."""

    def __init__(self, held: Holdout) -> None:
        self.held = held
        self.losses: dict[Rank, Array] = {}
        self.errors: dict[Rank, float] = {}

    def run(self, path: RankPath, ranks: list[Rank], limits: tuple[int, ...]) -> Verdict:
        if len(limits) > 1 and isinstance(ranks[0], int):
            values = [np.unique(positions(ranks).clip(1, limit)).tolist() for limit in limits]
            best: Any = self._by_mode(path, values)
            tops = [own[-1] for own in values]
        else:
            for rank in ranks:
                best = self._choose(path, rank)
            tried = np.array([entries(rank) for rank in ranks])
            tops = np.where(np.ptp(tried, axis=0) > 0, tried.max(axis=0), 0).tolist()
        full = np.broadcast_to(limits, len(path.fits[best].model.rank))
        full = full[[r is not None for r in path.fits[best].model.rank]]
        at_edge = (entries(best) == tops) & (entries(best) < full)
        if at_edge.any() and self.errors[best] > EXACT:
            return Verdict(
                best, "no clear minimum: the held-out error falls to the last rank tried"
            )
        return Verdict(best)

    def columns(self, path: RankPath) -> dict[str, Any]:
        least = min(self.losses.values(), key=np.sum)
        return {
            "holdout_error": list(self.errors.values()),
            "holdout_loss": [own.sum() for own in self.losses.values()],
            "standard_error": [rules.standard_error(own - least) for own in self.losses.values()],
        }

    def _by_mode(self, path: RankPath, values: list[list[int]]) -> Rank:
        """Raise all the ranks together while that helps, then move them one at a time."""
        misses = 0
        for step in range(max(map(len, values))):
            rank = tuple(own[min(step, len(own) - 1)] for own in values)
            best: Any = self._choose(path, rank)
            misses = misses + 1 if (entries(best) < rank).any() else 0
            if misses == PATIENCE:
                break
        rules.walk(best, values, lambda rank: self._choose(path, rank))
        return self._choose(path, best)

    def _choose(self, path: RankPath, rank: Rank) -> Rank:
        """Score ``rank``, and return the best of all the ranks so far."""
        if rank not in self.losses:
            fit = path(rank)
            self.losses[rank] = self.held.group_losses(fit, fit.settings["loss"])
            self.errors[rank] = self.held.error(fit)
        least = min(self.losses.values(), key=np.sum)
        good = [
            rank
            for rank, losses in self.losses.items()
            if self.errors[rank] < EXACT or not rules.is_worse(losses, least)
        ]
        return min(good, key=lambda rank: path.fits[rank].model.n_parameters)
