"""The two rules that read a rank from scores."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from ..algebra.arrays import Array
from .rank_path import Rank

STEP = 1 / 9
"""The width of one rank, where the first error is 1 high: ranks 1 to 10 fill a unit square."""
SHARP = 2.5
"""A knee is clear when the drop into it is this many times any later drop."""
STRAIGHT = np.radians(5)
STANDARD_ERRORS = 2
UNCONVERGED = 2e-3
"""Losses within this share of each other are as close as the solver's stopping rule brings them."""


class Verdict(NamedTuple):
    """A rank, and what makes it doubtful: nothing, for a clear choice."""

    rank: Rank
    doubt: str = ""


def curvature(positions: Array, errors: Array) -> Array:
    """Return the angle through which the curve turns at each rank, in radians; NaN at the ends.

    That is ``atan F'(r + 1/2) - atan F'(r - 1/2)`` for ``F = errors / errors[0]``, the integral of
    ``F'' / (1 + F'^2)^(3/2)`` along the curve. A rank is always `STEP` wide, so that trying more
    ranks changes no angle.
    """
    turns = np.full(len(errors), np.nan)
    turns[1:-1] = -np.diff(np.arctan(_drops(positions, errors) / STEP))
    return turns


def knee(ranks: Sequence[Rank], positions: Array, errors: Array) -> Verdict:
    """Return the rank of greatest `curvature`, or the first if the curve is straight."""
    if len(ranks) < 3:
        return Verdict(ranks[0], "no clear knee: the data allows too few ranks for a curve")
    turns, drops = curvature(positions, errors), _drops(positions, errors)
    best = int(np.nanargmax(turns))
    if drops[best - 1] > max(SHARP * drops[best:].max(), UNCONVERGED):
        return Verdict(ranks[best])
    if turns[best] < STRAIGHT:
        return Verdict(ranks[0], "no clear knee: the error falls evenly over the ranks tried")
    return Verdict(ranks[best], "no clear knee: the error goes on falling after this rank")


def _drops(positions: Array, errors: Array) -> Array:
    # A larger model contains a smaller one, so a rise is a local minimum and counts as no gain.
    return -np.diff(np.minimum.accumulate(errors)) / (errors[0] or 1) / np.diff(positions)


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


def walk(start: tuple[int, ...], values: list[list[int]], choose: Callable[[Rank], Rank]) -> None:
    """Try the neighbours of the best rank, one mode at a time, until none of them displaces it.

    ``values`` lists each mode's candidates, and ``choose`` scores a rank and returns the best yet.
    """
    best, visited = start, set()
    while best not in visited:
        visited.add(best)
        for mode, own in enumerate(values):
            for step in (-1, 1):
                while 0 <= (index := own.index(best[mode]) + step) < len(own):
                    rank = (*best[:mode], own[index], *best[mode + 1 :])
                    if (best := choose(rank)) != rank:  # type: ignore[assignment]
                        break
