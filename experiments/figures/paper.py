"""What the figures of Kim & Choi (2007) share."""

import re
import shlex

from omegaconf import DictConfig

FACE = (48, 48)
WIDTH = 7.0
"""Inches: the two columns of a paper."""


def method(settings: DictConfig) -> str:
    """Return the words for a figure's loss and solver."""
    return f"loss={settings.loss} solver={settings.solver}"


def algorithm(settings: DictConfig) -> str:
    """Return the words for a figure's loss, solver and start, with no stop before the limit."""
    return f"{method(settings)} initializer={settings.initializer} tol=0"


def named(name: str, pictures: bool = False) -> str:
    """Return the words that name a fit as its figure does, and draw it if it is a main one."""
    return shlex.quote(f"name={name}") + " pictures=true" * pictures


def acronym(model: str) -> str:
    """Return ``nsNTF`` for ``nsntf``, leaving out any settings after the name."""
    return re.sub("^NS", "ns", model.split()[0].upper())


def noisy_faces(density: float, seed: int) -> str:
    """Return the words for faces with salt and pepper; the seed decides the noise and the start."""
    return f"dataset=orl dataset.noise_density={density} dataset.seed={seed} seed={seed}"
