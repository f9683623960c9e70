"""Losses: what it costs for the model to differ from the data in one cell."""

from .beta import LEAST_SQUARES, BetaDivergence
from .loss import Loss
from .named import BUILT_IN, as_loss

__all__ = ["BUILT_IN", "LEAST_SQUARES", "BetaDivergence", "Loss", "as_loss"]
