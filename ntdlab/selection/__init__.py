"""Choosing a rank, and judging whether a fit can be trusted."""

from .choice import RankChoice, select_rank
from .diagnostics import SliceResiduals, core_consistency, slice_residuals
from .hidden import Holdout, holdout
from .restarts import Stability, StabilityByRank, stability, stability_by_rank

__all__ = [
    "Holdout",
    "RankChoice",
    "SliceResiduals",
    "Stability",
    "StabilityByRank",
    "core_consistency",
    "holdout",
    "select_rank",
    "slice_residuals",
    "stability",
    "stability_by_rank",
]
