"""Choosing a rank, scoring a fit on hidden cells, and judging whether it can be trusted."""

from .holdouts.scores import Holdout
from .holdouts.split import holdout
from .rank.choice import RankChoice, select_rank
from .trust.clustering import Consensus, consensus
from .trust.corcondia import core_consistency
from .trust.halves import SplitHalf, split_half
from .trust.influence import Leverage, leverage
from .trust.resampling import Bootstrap, bootstrap
from .trust.residuals import SliceResiduals, slice_residuals
from .trust.restarts import Stability, StabilityByRank, stability, stability_by_rank
from .trust.uniqueness import ambiguity

__all__ = [
    "Bootstrap",
    "Consensus",
    "Holdout",
    "Leverage",
    "RankChoice",
    "SliceResiduals",
    "SplitHalf",
    "Stability",
    "StabilityByRank",
    "ambiguity",
    "bootstrap",
    "consensus",
    "core_consistency",
    "holdout",
    "leverage",
    "select_rank",
    "slice_residuals",
    "split_half",
    "stability",
    "stability_by_rank",
]
