"""Models: a tensor network that meets the data, and the maps from learned blocks to its arrays."""

from .building import assemble_model, build_model, recast
from .family import ModelFamily
from .model import Model
from .parts import Dictionary, Templates
from .presets import PRESETS, as_family

__all__ = [
    "PRESETS",
    "Dictionary",
    "Model",
    "ModelFamily",
    "Templates",
    "as_family",
    "assemble_model",
    "build_model",
    "recast",
]
