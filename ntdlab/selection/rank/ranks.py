"""Ranks as numbers: checking a list of them, their limits, and their place along a curve."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

from ...checks.arguments import whole_number
from ...models.cp import CP
from ...models.presets import as_family
from ...models.train import Train

Rank = int | tuple[int | None, ...]

MOST_CANDIDATES = 3
"""More would not be a short list."""


class Verdict(NamedTuple):
    """A rank, why it is in doubt (nothing, for a clear choice), and its rivals, the best first."""

    rank: Rank
    doubt: str = ""
    rivals: tuple[Rank, ...] = ()

    @property
    def candidates(self) -> list[Rank]:
        """The rank and, if it is in doubt, its best rivals, in rising order."""
        ranks = dict.fromkeys([self.rank, *(self.rivals if self.doubt else ())])
        return sorted(list(ranks)[:MOST_CANDIDATES], key=lambda rank: entries(rank).sum())


def rank_limits(model: Any, shape: tuple[int, ...]) -> tuple[int, ...]:
    """Return, for each of the model's separate ranks, the value at which any data fits exactly."""
    network, cells = as_family(model)[1].network, np.prod(shape, dtype=object)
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


def neighbours(rank: Rank, ranks: list[Rank]) -> tuple[Rank, ...]:
    """Return the ranks just after and just before ``rank`` in the list, where it has them."""
    at = ranks.index(rank)
    return (*ranks[at + 1 : at + 2], *ranks[:at][-1:])


def walk(start: Any, values: list[list[int]], better: Callable[[Any, Any], Any]) -> Rank:
    """Try the neighbours of the best rank, one mode at a time, until none of them displaces it.

    ``values`` lists each mode's candidates, and ``better(best, neighbour)`` returns the new best.
    """
    best, visited = start, set()
    while best not in visited:
        visited.add(best)
        for mode, own in enumerate(values):
            for step in (-1, 1):
                while 0 <= (index := own.index(best[mode]) + step) < len(own):
                    rank = (*best[:mode], own[index], *best[mode + 1 :])
                    if (best := better(best, rank)) != rank:
                        break
    return best
