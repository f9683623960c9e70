"""Knees of the error curve: Richardson's greatest curvature, and knees on a log scale."""

from typing import Any

import numpy as np

from ...algebra.arrays import Array
from .path import EXACT, RankPath
from .ranks import Rank, Verdict, capped, neighbours, positions

STEP = 1 / 9
"""The width of one rank, where the first error is 1 high: ranks 1 to 10 fill a unit square."""
SHARP = 2.5
"""A knee is clear when the drop into it is this many times any later drop. Our choice."""
STRAIGHT = np.radians(5)
"""A curve that nowhere turns by more has no knee. Our choice."""
KNEE = 1.4
"""On a log scale, a rank is a knee if it gains this many times more than any later one. Our choice,
from real spectra, whose gains wander by about a third between ranks that mean nothing."""
TELLING = 0.25
"""A later knee casts doubt if it lowers the log loss by this much. Our choice."""
UNCONVERGED = 2e-3
"""Losses within this share of each other are as close as the solver's stopping rule brings them."""


class Curvature:
    """Takes the rank at which the root of the loss, the Frobenius error to scale, bends most."""

    def __init__(self, path: RankPath) -> None:
        self.path = path

    def choose(self, ranks: list[Rank], limits: tuple[int, ...]) -> Verdict:
        """Return the rank of greatest `curvature`, or the first if the curve is straight."""
        ranks = list(dict.fromkeys(capped(rank, limits) for rank in ranks))
        if (np.diff(places := positions(ranks)) <= 0).any():
            raise ValueError(
                "curvature needs ranks that rise along one line; the other methods compare any"
            )
        errors = np.sqrt([max(self.path.finish(rank, repair=False).loss, 0) for rank in ranks])
        if self.path.is_exact(ranks[0]):
            return Verdict(ranks[0])
        if len(ranks) < 3:
            doubt = "no clear knee: the data allows too few ranks for a curve"
            return Verdict(ranks[0], doubt, tuple(ranks))
        turns, drops = curvature(places, errors), _drops(places, errors)
        best, knees = int(np.nanargmax(turns)), log_knees(self.path, ranks)
        rivals = (
            *sorted(knees, key=knees.__getitem__, reverse=True),
            *neighbours(ranks[best], ranks),
        )
        after = zip(ranks[best + 1 :], log_gains(self.path, ranks)[best:], strict=True)
        if later := [rank for rank, gain in after if rank in knees and gain > TELLING]:
            doubt = f"no clear knee: smaller components follow, up to rank {later[-1]}"
            return Verdict(ranks[best], doubt, (later[-1], *rivals))
        if drops[best - 1] > max(SHARP * drops[best:].max(), UNCONVERGED):
            return Verdict(ranks[best])
        if turns[best] < STRAIGHT:
            return Verdict(ranks[0], "no clear knee: the error falls evenly over the ranks", rivals)
        return Verdict(ranks[best], "no clear knee: the error goes on falling after it", rivals)

    def columns(self) -> dict[str, dict[Rank, Any]]:
        """Return the method's columns of the table."""
        ranks = list(self.path.fits)
        errors = np.sqrt([max(fit.loss, 0) for fit in self.path.fits.values()])
        return {"curvature": dict(zip(ranks, curvature(positions(ranks), errors), strict=True))}


def curvature(positions: Array, errors: Array) -> Array:
    """Return the angle through which the curve turns at each rank, in radians; NaN at the ends.

    That is ``atan F'(r + 1/2) - atan F'(r - 1/2)`` for ``F = errors / errors[0]``, the integral of
    ``F'' / (1 + F'^2)^(3/2)`` along the curve (Richardson, SIAM PNW 2023). A rank is always `STEP`
    wide, so that trying more ranks changes no angle.
    """
    turns = np.full(len(errors), np.nan)
    turns[1:-1] = -np.diff(np.arctan(_drops(positions, errors) / STEP))
    return turns


def log_gains(path: RankPath, ranks: list[Rank]) -> Array:
    """Return the fall in the log of the loss into each rank after the first, per unit of rank."""
    losses = np.minimum.accumulate([path.fits[rank].loss for rank in ranks])
    exact = np.maximum.accumulate([path.is_exact(rank) for rank in ranks])
    logs = np.log(np.maximum(losses, losses[0] * EXACT**4))
    return np.where(exact[:-1], 0, -np.diff(logs)) / np.diff(positions(ranks)).clip(1)


def log_knees(path: RankPath, ranks: list[Rank]) -> dict[Rank, float]:
    """Return the ranks that gain `KNEE` times more than all later ones, with that ratio.

    On a log scale a small component counts as much as a large one. A knee needs two ranks after
    it, since one alone may be a local minimum.
    """
    gains = log_gains(path, ranks)
    ratios = {
        ranks[at + 1]: float(gain / max(gains[at + 1 :].max(), UNCONVERGED))
        for at, gain in enumerate(gains[:-2])
    }
    return {rank: ratio for rank, ratio in ratios.items() if ratio > KNEE}


def _drops(positions: Array, errors: Array) -> Array:
    # A larger model contains a smaller one, so a rise is a local minimum and counts as no gain.
    return -np.diff(np.minimum.accumulate(errors)) / (errors[0] or 1) / np.diff(positions)
