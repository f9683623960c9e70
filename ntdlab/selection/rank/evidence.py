"""The default way to choose a rank, which weighs four kinds of evidence. The rule is our own.

1. The likelihood finds the rank after which components gain no more than noise would.
2. The noise edge counts singular values, where the data is complete and its noise even.
3. Real data seldom has such a floor. Its candidates are the knees of the log loss, and stability
   across starts decides among them.
4. Held-out cells decide where a gain rests on a few cells, which may be outliers.
"""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np

from ..matching import least_match
from .curvature import SHARP, log_gains, log_knees
from .held_out import PATIENCE, HeldOut
from .likelihood import HIDDEN, Likelihood
from .noise_edge import Spectrum
from .path import ALL_BUT_EXACT, NEARLY_EXACT, RankPath
from .ranks import MOST_CANDIDATES, Rank, Verdict, entries, neighbours, positions
from .second_opinions import against_spectrum, less_nuisance

FIRST_TOP = 10
"""With no floor in sight, the path ends at this many ranks if it has passed a sharp knee."""
NEAR = 0.9
"""A component with this much evidence only just fails to count."""
STABLE = 0.85
"""The least factor match score at which two starts count as finding the same components: about a
cosine of 0.95 in each of three modes."""
ARBITRARY = 0.5
"""Below this score, a component of one start has no counterpart in the other."""
AFTER_KNEE = 4
"""A gentle knee needs this many ranks after it, since short fits gain unevenly."""
DECISIVE = 8.0
"""A stable knee this sharp is clear even with structure left. The amino acids have about 13, and
no wrong knee in our data had more than 4."""
FEW_CELLS = 6.0
"""A gain that rests on fewer cells may be the fit of an outlier; a lone one gives 1."""
PLAIN_KNEE, WANDER = 2.0, 1.1
"""The path may end past a knee this sharp, unless its last gains have grown by more than this."""
NOTABLE = 0.25
"""A fit that improves by this share of the next rank's gain may change what that rank gains."""


class Evidence:
    """Chooses along a line of ranks, each larger than the last.

    Args:
        path: The fits to all the observed cells.
        likelihood: Compares them.
        held_out: Makes the search on hidden cells, which is seldom needed.
    """

    def __init__(
        self, path: RankPath, likelihood: Likelihood, held_out: Callable[[], HeldOut]
    ) -> None:
        self.path, self.likelihood, self._held_out = path, likelihood, held_out
        self.evidence: dict[Rank, float] = {}
        self.has_floor = False
        self._hidden: HeldOut | None = None

    def choose(self, ranks: list[Rank], spectrum: Spectrum | None, try_all: bool) -> Verdict:
        """Return the verdict on ``ranks``; unless told to ``try_all``, stop once it is plain."""
        least = max(spectrum.ranks) if spectrum else 0
        while True:
            tried = self._extend(ranks, least, try_all)
            verdict, rests_on = self._read(tried)
            # Short warm fits may be unconverged, or caught in a local minimum.
            unsure = [
                rank
                for rank in rests_on
                if rank not in self.path.finished
                and (rank == verdict.rank or entries(rank).max() >= least)
            ]
            if not unsure:
                break
            self._finish(unsure[0], tried)
        self.evidence = {b: self.gain(a, b) for a, b in pairwise(tried)}
        if self.has_floor:
            verdict = less_nuisance(self.path, verdict, tried)
        verdict = self._against_outliers(verdict, tried)
        return against_spectrum(self.path, verdict, spectrum, tried) if spectrum else verdict

    def gain(self, smaller: Rank, larger: Rank) -> float:
        """Return the likelihood's evidence for the ``larger`` rank."""
        if self.path.is_exact(smaller):
            return 0.0
        if self.path.is_exact(larger):
            return np.inf
        return self.likelihood.gain(self.path.fits[smaller], self.path.fits[larger]).evidence

    def stability(self, rank: Rank) -> float:
        """Return how well the fresh starts at ``rank`` agree with the warm one; NaN with none."""
        fits = self.path.finished.get(rank, [])
        return min((least_match(fits[0], fresh) for fresh in fits[1:]), default=np.nan)

    def columns(self) -> dict[str, dict[Rank, Any]]:
        """Return the method's columns of the table."""
        stability = {rank: self.stability(rank) for rank in self.path.finished}
        hidden = self._hidden.columns() if self._hidden else {}
        return {"evidence": self.evidence, "stability": stability} | hidden

    def _extend(self, ranks: list[Rank], least: int, try_all: bool) -> list[Rank]:
        """Sketch fits along ``ranks`` as far as they can change the verdict; return those ranks."""
        for count, rank in enumerate(ranks, 1):
            self.path.sketch(rank)
            tried = ranks[:count]
            if try_all or entries(rank).max() < least:
                continue
            best = self._most_likely(tried)
            if self.path.is_exact(best) or count - tried.index(best) > PATIENCE:
                break
            if count >= FIRST_TOP and not least and self._is_past_knee(tried):
                break
        return tried

    def _is_past_knee(self, tried: list[Rank]) -> bool:
        """Gains that grow again are the sign of a floor ahead."""
        gains, knees = log_gains(self.path, tried), log_knees(self.path, tried)
        is_fading = gains[-2:].sum() < WANDER * gains[-4:-2].sum()
        return is_fading and max(knees.values(), default=0) > PLAIN_KNEE

    def _most_likely(self, tried: list[Rank]) -> Rank:
        best = tried[0]
        for rank in tried[1:]:
            if self.gain(best, rank) > 1:
                best = rank
        return best

    def _read(self, tried: list[Rank]) -> tuple[Verdict, list[Rank]]:
        """Return the verdict on the fits so far, and the ranks whose fits it rests on."""
        best = self._most_likely(tried)
        at, knees = tried.index(best), log_knees(self.path, tried)
        last = self.gain(tried[at - 1], best) if at else np.inf
        following = max((self.gain(best, rank) for rank in tried[at + 1 :]), default=np.inf)
        self.has_floor = self.path.is_exact(best) or (
            best != tried[-1]
            and (
                last > SHARP * following or self.likelihood.leaves_even_noise(self.path.fits[best])
            )
        )
        # Real data may reach its noise through a tail of small components that starts disagree on.
        is_arbitrary = self.path.fits[best].model.is_cp and self.stability(best) < ARBITRARY
        if is_arbitrary and any(knees.get(rank, 0) > SHARP for rank in tried[:at]):
            self.has_floor = False
        if not self.has_floor:
            return self._read_knees(tried, knees, best)
        after, before = tried[at + 1 : at + 2], tried[:at][-1:]
        rivals = (*after, *reversed(knees), *before)
        if not at and positions(tried)[0] > 1:
            doubt = "it is the smallest rank tried, and a smaller one may do"
        elif self.path.is_exact(best):
            is_near = any(self.path.fits[rank].relative_error < NEARLY_EXACT for rank in before)
            doubt, rivals = ALL_BUT_EXACT if is_near else "", tuple(before)
        elif self.likelihood.could_hide(self.path.fits[best], last):
            doubt = HIDDEN
        elif is_arbitrary:
            doubt = "different starts find different components at this rank"
        elif following > NEAR:
            doubt = "the next component is at the edge of the noise"
        else:
            doubt = ""
        return Verdict(best, doubt, rivals), [best, *before]

    def _read_knees(
        self, tried: list[Rank], knees: dict[Rank, float], likeliest: Rank
    ) -> tuple[Verdict, list[Rank]]:
        """Take the last of the sharpest knees that is stable."""
        firm = [rank for rank in knees if knees[rank] > SHARP or rank in tried[:-AFTER_KNEE]]
        sharpest = sorted(firm or knees, key=knees.__getitem__, reverse=True)[:MOST_CANDIDATES]
        if not sharpest:
            doubt = "the loss goes on falling, with no knee and no noise floor in the ranks tried"
            return Verdict(likeliest, doubt, neighbours(likeliest, tried)), [likeliest]
        decisive = knees[sharpest[0]] > DECISIVE
        order = sharpest[:1] if decisive else sorted(sharpest, key=tried.index, reverse=True)
        # Ranks with no fresh start yet pass here, and are read again once they have had one.
        stable = [rank for rank in order if not self.stability(rank) < STABLE]
        best = stable[0] if stable else sharpest[0]
        doubt = "more than noise is left after each of these knees of the loss"
        if decisive and self.stability(best) > STABLE and self._is_past_knee(tried):
            doubt = ""
        return Verdict(best, doubt, (*sharpest, *neighbours(best, tried))), [best]

    def _finish(self, rank: Rank, tried: list[Rank]) -> None:
        """Finish the fit at ``rank``; if that gains much, the next rank must build on it."""
        before, after = self.path.fits[rank], self.path.finish(rank)
        for larger in tried[tried.index(rank) + 1 :][:1]:
            lead = before.loss - self.path.fits[larger].loss
            if before.loss - after.loss > NOTABLE * lead and not self.path.is_exact(rank):
                self.path.grow(larger, after)

    def _against_outliers(self, verdict: Verdict, tried: list[Rank]) -> Verdict:
        """Let held-out cells decide if some of the chosen components each fit only a few cells."""
        at = tried.index(verdict.rank)
        if not at or self.path.is_exact(verdict.rank):
            return verdict
        fits = [self.path.fits[rank] for rank in tried[: at + 1]]
        cells = [self.likelihood.gain(*pair).cells for pair in pairwise(fits)]
        narrow = sum(count < FEW_CELLS for count in [self.likelihood.cells_behind(fits[0]), *cells])
        if not narrow:
            return verdict
        hidden = self._hidden = self._held_out()
        best = hidden.best_of([tried[max(at - narrow, 0)], verdict.rank])
        if not hidden.beats_baseline(best):
            doubt = "the gains rest on a few cells, and do not carry over to hidden ones"
            return Verdict(tried[0], doubt, (best,))
        doubt = f"{narrow} of the components of rank {verdict.rank} fit only a few cells each"
        return Verdict(best, doubt, (*hidden.losses, *verdict.rivals))
