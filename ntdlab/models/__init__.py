"""Models: a network that the data sees, and the parts that turn learned blocks into it."""

from .model import Model
from .parts import Dictionary, Templates
from .presets import PRESETS, assemble_model, build_model, recast

__all__ = ["PRESETS", "Dictionary", "Model", "Templates", "assemble_model", "build_model", "recast"]
