"""Holding a verdict of the likelihood against its last component, and against the noise edge."""

import numpy as np

from ..matching import component_sets, match
from .noise_edge import Spectrum
from .path import EXACT, RankPath
from .ranks import Rank, Verdict, entries

FLAT = 0.93
"""The cosine with a constant above which a column is flat; uniform random draws have 0.87."""
LONE, MANY_SLICES = 0.98, 10
"""A unit column with an entry this large serves one slice alone, if it has that many to serve."""


def less_nuisance(path: RankPath, verdict: Verdict, tried: list[Rank]) -> Verdict:
    """Step back from a last component that is a baseline or an outlier, unlike the others."""
    at, fit = tried.index(verdict.rank), path.fits[verdict.rank]
    if not (at and fit.model.is_cp) or path.is_exact(tried[at]):
        return verdict
    (columns,), (fewer,) = component_sets(fit), component_sets(path.fits[tried[at - 1]])
    is_new = ~np.isin(np.arange(len(fit.core)), match(fewer, columns).order)
    units = [a / np.linalg.norm(a, axis=0).clip(1e-300) for a in columns.values()]
    flat = np.all([a.sum(0) > FLAT * len(a) ** 0.5 for a in units], axis=0)
    lone = np.any([(a.max(0) > LONE) & (len(a) >= MANY_SLICES) for a in units], axis=0)
    kinds = {"a flat baseline, such as the noise's mean": flat, "one odd slice": lone}
    for kind, flags in kinds.items():
        if np.array_equal(flags, is_new):
            doubt = f"rank {verdict.rank} adds only {kind}"
            return Verdict(tried[at - 1], doubt, (verdict.rank,))
    return verdict


def against_spectrum(
    path: RankPath, verdict: Verdict, spectrum: Spectrum, tried: list[Rank]
) -> Verdict:
    """No model has a lower rank than its unfoldings; that of a matrix is seldom higher."""
    count = max(spectrum.ranks)
    counted = next((rank for rank in tried if entries(rank).max() == count), None)
    is_matrix = len(spectrum.ranks) == 1
    if counted is None or counted == verdict.rank:
        return verdict
    doubt = f"the likelihood favours {verdict.rank}, and {count} singular values pass the noise"
    if is_matrix and tried.index(counted) < tried.index(verdict.rank):
        if reaches(path.finish(counted).relative_error, spectrum):
            return Verdict(counted, doubt, (verdict.rank,))
    elif tried.index(counted) < tried.index(verdict.rank):
        return verdict
    return Verdict(verdict.rank, verdict.doubt or doubt, (counted, *verdict.rivals))


def reaches(error: float, spectrum: Spectrum) -> bool:
    """Whether a nonnegative fit with this error is as good as the signed one, give or take.

    The allowances, a tenth of the error and 1% of the data, are for slow convergence.
    """
    return error < max(1.1 * spectrum.error, spectrum.error + 100 * EXACT)
