"""Kim & Choi, figure 5: the basis images that NMF and NTD learn from noisy faces."""

from itertools import product
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from scipy.ndimage import median_filter

from ntdlab import plots

from ..running.study import Stored, Study
from .claims import Claim, Tables, spread
from .paper import FACE, WIDTH, acronym, algorithm, named, noisy_faces

TITLE = "Kim & Choi, figure 5: basis images under noise"
DETERIORATED = 1.5


def run(study: Study) -> dict[str, Any]:
    """Fit the noisy faces for each seed, and the clean ones once, as the yardstick."""
    settings = study.settings
    noises = [*product([settings.density], range(settings.seeds)), (0.0, 0)]
    models = settings.baseline, settings.model
    points = [(model, density, seed) for density, seed in noises for model in models]
    runs = study.fits(
        f"{noisy_faces(density, seed)} model={model} {algorithm(settings)} "
        f"max_iter={settings.iterations} "
        + named(f"{acronym(model)}, {'noisy' if density else 'clean'}, seed {seed}", seed == 0)
        for model, density, seed in points
    )
    bases = [plots.basis_images(run.fit, FACE) for run in runs]
    table = pd.DataFrame(points, columns=["model", "density", "seed"])
    table = table.assign(speckle=list(map(speckle, bases)), iterations=settings.iterations)
    return {"speckle": table, "basis": np.array(bases[:2]), "clean_basis": np.array(bases[-2:])}


def speckle(images: np.ndarray) -> float:
    """Return the mean over images of ``||image - its 3 x 3 median|| / ||image||``.

    A median keeps edges and slopes and removes lone pixels, so this measures the grain alone.
    """
    grain = images - median_filter(images, (1, 3, 3))
    sizes = np.linalg.norm(images, axis=(1, 2))
    return float(np.mean(np.linalg.norm(grain, axis=(1, 2))[sizes > 0] / sizes[sizes > 0]))


def draw(stored: Stored) -> Figure:
    figure, letters = plots.figure(WIDTH, 6), iter("abcd")
    noise = f"{stored.settings.density:.1%} of pixels hit"
    models = stored["speckle"].model.unique()
    rows = zip(figure.subplots(2, 2), models, stored["clean_basis"], stored["basis"], strict=True)
    for axes, model, *bases in rows:
        for ax, images, faces in zip(axes, bases, ("clean faces", noise), strict=True):
            plots.image_grid(images, 6, title=f"({next(letters)}) {acronym(model)}, {faces}", ax=ax)
    return figure


def caption(stored: Stored) -> str:
    return "The basis images learned from clean and from noisy faces, each scaled to its peak."


def claims(tables: Tables) -> list[Claim]:
    table = tables["speckle"]
    clean = table[table.density == 0].groupby("model").speckle.median()
    noisy = table[table.density == table.density.max()].groupby("model").speckle
    growth = noisy.median() / clean
    baseline, model = table.model.unique()
    return [
        Claim(
            f"The noise spoils the basis images of {acronym(baseline)}, but not those of "
            f"{acronym(model)}",
            source="Pictures, and no number.",
            ours="\n".join(
                f"{acronym(key)}: speckle {clean[key]:.3f} from clean faces and "
                f"{spread(values)} from noisy ones, {growth[key]:.1f} times as much"
                for key, values in noisy
            ),
            choices=f"The density: {table.density.max():g}, by default that of figure 4. The "
            f"iterations: {table.iterations.max():,}. The measure: speckle, the share of an "
            "image's norm that a 3 x 3 median filter removes, averaged over the basis.",
            checks={
                f"{acronym(baseline)}'s speckle grows at least {DETERIORATED} times": growth[
                    baseline
                ]
                >= DETERIORATED,
                f"{acronym(model)}'s grows less than {DETERIORATED} times": growth[model]
                < DETERIORATED,
            },
        )
    ]
