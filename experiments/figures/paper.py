"""What the five figures of Kim & Choi (2007) share."""

from collections.abc import Callable, Iterable
from itertools import product
from typing import Any

from ..running.study import Study
from ..tracking.runs import Run

UPDATES = "solver=mu tol=0"
ALGORITHM = f"{UPDATES} initializer=kim_choi"
FACE = (48, 48)
WIDTH = 7.0
"""Inches: the two columns of a paper."""


def fit_grid(
    study: Study, command: Callable[..., str], **axes: Iterable[Any]
) -> list[tuple[dict[str, Any], Run]]:
    """Fit ``command(**point)`` at each point of ``axes`` by seed; return the points and runs."""
    axes["seed"] = range(study.settings.seeds)
    points = [dict(zip(axes, values, strict=True)) for values in product(*axes.values())]
    return list(zip(points, study.fits(command(**point) for point in points), strict=True))


def noisy_faces(density: float, seed: int) -> str:
    """Return the words for faces with salt and pepper; the seed decides the noise and the start."""
    return f"dataset=orl dataset.noise_density={density} dataset.seed={seed} seed={seed}"
