"""Choosing the smallest model that predicts hidden cells as well as any."""

from typing import Any

import numpy as np

from ...algebra.arrays import Array
from ..holdouts.scores import Holdout
from .curvature import UNCONVERGED
from .likelihood import HIDDEN, Likelihood
from .path import ALL_BUT_EXACT, EXACT, NEARLY_EXACT, RankPath
from .ranks import Rank, Verdict, entries, positions, walk

STANDARD_ERRORS = 2
"""A difference within this many standard errors is put down to chance, as is usual."""
PATIENCE = 2
"""A search per mode leaves equal ranks behind once this many in a row bring no gain."""


class HeldOut:
    """Scores the fits of ``path``, which never saw the cells of ``held``, on those cells."""

    def __init__(self, path: RankPath, held: Holdout, likelihood: Likelihood | None = None) -> None:
        self.path, self.held, self.likelihood = path, held, likelihood
        self.losses: dict[Rank, Array] = {}
        self.errors: dict[Rank, float] = {}

    def choose(self, ranks: list[Rank], limits: tuple[int, ...]) -> Verdict:
        """Return the smallest model whose held-out loss is not clearly above the least."""
        if len(limits) > 1 and isinstance(ranks[0], int):
            values = [np.unique(positions(ranks).clip(1, limit)).tolist() for limit in limits]
            best: Any = self._by_mode(values)
            tops = [own[-1] for own in values]
        else:
            best = self.best_of(ranks)
            tried = np.array([entries(rank) for rank in ranks])
            tops = np.where(np.ptp(tried, axis=0) > 0, tried.max(axis=0), 0).tolist()
        fit = self.path.fits[best]
        full = np.broadcast_to(limits, len(fit.model.rank))[[bool(r) for r in fit.model.rank]]
        rivals = tuple(sorted(self.losses, key=lambda rank: self.losses[rank].sum()))
        if self.errors[best] < EXACT:
            smaller = [rank for rank in rivals if self._size(rank) < self._size(best)]
            near = tuple(rank for rank in smaller if self.errors[rank] < NEARLY_EXACT)
            return Verdict(best, ALL_BUT_EXACT if near else "", near)
        if not self.beats_baseline(best):
            doubt = f"no rank predicts hidden cells better than {self.held.baseline.name}"
            return Verdict(min(self.losses, key=self._size), doubt, (best,))
        if ((entries(best) == tops) & (entries(best) < full)).any():
            doubt = "no clear minimum: the held-out error falls to the last rank tried"
            return Verdict(best, doubt, rivals)
        return Verdict(best, self._doubt(best), rivals)

    def best_of(self, ranks: list[Rank]) -> Rank:
        """Score ``ranks``, and return the best of all the ranks so far."""
        for rank in ranks:
            if rank not in self.losses:
                fit = self.path.finish(rank, repair=False)
                self.losses[rank] = self.held.group_losses(fit)
                self.errors[rank] = self.held.error(fit)
        least = min(self.losses.values(), key=np.sum)
        good = [
            rank
            for rank, losses in self.losses.items()
            if self.errors[rank] < EXACT or not is_worse(losses, least)
        ]
        return min(good, key=self._size)

    def beats_baseline(self, rank: Rank) -> bool:
        """Whether the fit at ``rank`` predicts better than plain means, beyond chance."""
        excess = self.held.baseline_losses(self.path.fits[rank]) - self.losses[rank]
        return bool(excess.sum() > STANDARD_ERRORS * standard_error(excess))

    def columns(self) -> dict[str, dict[Rank, Any]]:
        """Return the method's columns of the table."""
        least, losses = min(self.losses.values(), key=np.sum), self.losses.items()
        return {
            "holdout_error": self.errors,
            "baseline_error": dict.fromkeys(self.errors, self.held.baseline_error),
            "holdout_loss": {rank: own.sum() for rank, own in losses},
            "standard_error": {rank: standard_error(own - least) for rank, own in losses},
        }

    def _doubt(self, best: Rank) -> str:
        """Held-out error also levels off where real data merely runs out of predictable detail."""
        assert self.likelihood is not None
        fits, gain = self.path.fits, self.likelihood.gain
        steps = {rank: (entries(rank) - entries(best)) for rank in fits if rank != best}
        above = [fits[rank] for rank, step in steps.items() if (step >= 0).all()]
        below = [fits[rank] for rank, step in steps.items() if (step <= 0).all()]
        if any(gain(fits[best], larger).evidence > 1 for larger in above):
            return "a larger model still explains more than noise would"
        weakest = min((gain(fit, fits[best]).evidence for fit in below), default=np.inf)
        return HIDDEN if self.likelihood.could_hide(fits[best], weakest) else ""

    def _size(self, rank: Rank) -> int:
        return self.path.fits[rank].model.n_parameters

    def _by_mode(self, values: list[list[int]]) -> Rank:
        """Raise all the ranks together while that helps, then move them one at a time."""
        misses = 0
        for step in range(max(map(len, values))):
            rank = tuple(own[min(step, len(own) - 1)] for own in values)
            best: Any = self.best_of([rank])
            misses = misses + 1 if (entries(best) < rank).any() else 0
            if misses == PATIENCE:
                break
        return walk(best, values, lambda _, rank: self.best_of([rank]))


def standard_error(losses: Array) -> float:
    """Return the standard error of the sum of independent groups' ``losses``."""
    return float(np.sqrt(len(losses)) * losses.std(ddof=1))


def is_worse(losses: Array, rival: Array) -> bool:
    """Whether held-out ``losses`` exceed ``rival``'s on the same groups by more than chance.

    A model that misses a few cells badly has a large spread, which must not excuse it.
    """
    spread = min(standard_error(losses - rival), standard_error(rival))
    margin = max(STANDARD_ERRORS * spread, UNCONVERGED * rival.sum())
    return bool(losses.sum() - rival.sum() > margin)
