"""The default choice of a separate rank for each mode of a Tucker model, or bond of a train."""

from typing import Any

import numpy as np

from ...algebra.arrays import Array
from .evidence import NEAR, Evidence
from .likelihood import HIDDEN
from .noise_edge import Spectrum
from .ranks import Rank, Verdict, entries, walk
from .second_opinions import reaches


def from_spectrum(search: Evidence, spectrum: Spectrum, values: list[list[int]]) -> Verdict | None:
    """Return the ranks above the noise edge, unless a nonnegative model needs more than those."""
    rank = spectrum.ranks
    if any(count not in own for count, own in zip(rank, values, strict=True)):
        return None
    if not reaches(search.path.finish(rank).relative_error, spectrum):
        return None
    search.evidence[rank] = spectrum.last.min()
    return _verdict(search, rank, spectrum.last, spectrum.following, values)


def from_fits(search: Evidence, values: list[list[int]]) -> Verdict:
    """Choose among equal ranks, and then move each mode's while the likelihood favours that."""
    path, steps = search.path, range(max(map(len, values)))
    line: list[Any] = [tuple(own[min(n, len(own) - 1)] for own in values) for n in steps]
    verdict = search.choose(line, None, try_all=False)
    start: Any = verdict.rank
    bar = 1.0
    if not search.has_floor:
        # What the ranks past a knee gain stands in for the noise, and no mode rises above it.
        later = [gain for rank, gain in search.evidence.items() if sum(entries(rank)) > sum(start)]
        bar = max([bar, *later])
        values = [own[: own.index(top) + 1] for own, top in zip(values, start, strict=True)]
    gains: dict[tuple[Any, Any], float] = {}

    def better(best: Any, rank: Any) -> Rank:
        smaller, larger = sorted([best, rank])
        path.sketch(larger)
        path.finish(smaller)
        if (gain := search.gain(smaller, larger)) > bar:
            path.finish(larger)
        gains[smaller, larger] = search.evidence[larger] = gain
        return larger if gain > bar else smaller

    best: Any = walk(start, values, better)
    path.finish(best)
    if not search.has_floor:
        doubt = verdict.doubt or "more than noise is left at this rank"
        return Verdict(best, doubt, (start, *verdict.rivals))
    last = [gains.get((_moved(best, n, -1, values), best), np.inf) for n in range(len(best))]
    following = [gains.get((best, _moved(best, n, 1, values)), 0) for n in range(len(best))]
    return _verdict(search, best, np.array(last), np.array(following), values)


def _verdict(
    search: Evidence, rank: Any, last: Array, following: Array, values: list[list[int]]
) -> Verdict:
    """Judge by each mode's evidence for its ``last`` component and for the ``following`` one."""
    doubt = ""
    if search.likelihood.could_hide(search.path.fits[rank], last.min()):
        doubt = HIDDEN
    elif following.max() > NEAR:
        doubt = f"the next component of mode {following.argmax()} is at the edge of the noise"
    # The nearer a component is to the edge, on either side, the likelier it is misjudged.
    with np.errstate(divide="ignore"):
        nearness = {(n, -1): np.log(own) * 3 for n, own in enumerate(last)}
        nearness |= {(n, 1): min(-np.log(own), 9) for n, own in enumerate(following)}
    rivals = (_moved(rank, *move, values) for move in sorted(nearness, key=nearness.__getitem__))
    return Verdict(rank, doubt, tuple(rivals))


def _moved(rank: Any, mode: int, step: int, values: list[list[int]]) -> Rank:
    own = values[mode]
    index = np.clip(own.index(rank[mode]) + step, 0, len(own) - 1)
    return (*rank[:mode], own[index], *rank[mode + 1 :])
