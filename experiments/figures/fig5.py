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
from .paper import ALGORITHM, FACE, WIDTH, noisy_faces

TITLE = "Kim & Choi, figure 5: basis images under noise"
MODELS = ("nmf", "ntd")
DETERIORATED = 1.5


def run(study: Study) -> dict[str, Any]:
    """Fit the noisy faces for each seed, and the clean ones once, as the yardstick."""
    settings = study.settings
    noises = [*product([settings.density], range(settings.seeds)), (0.0, 0)]
    points = [(model, density, seed) for density, seed in noises for model in MODELS]
    runs = study.fits(
        f"{noisy_faces(density, seed)} model={model} {ALGORITHM} max_iter={settings.iterations}"
        for model, density, seed in points
    )
    bases = [plots.basis_images(run.fit, FACE) for run in runs]
    table = pd.DataFrame(points, columns=["model", "density", "seed"])
    table = table.assign(speckle=list(map(speckle, bases)), iterations=settings.iterations)
    return {"speckle": table, "basis": np.array(bases[: len(MODELS)])}


def speckle(images: np.ndarray) -> float:
    """Return the mean over images of ``||image - its 3 x 3 median|| / ||image||``.

    A median keeps edges and slopes and removes lone pixels, so this measures the grain alone.
    """
    grain = images - median_filter(images, (1, 3, 3))
    sizes = np.linalg.norm(images, axis=(1, 2))
    return float(np.mean(np.linalg.norm(grain, axis=(1, 2))[sizes > 0] / sizes[sizes > 0]))


@plots.style()
def draw(stored: Stored) -> Figure:
    figure = plots.figure(WIDTH, 4.7)
    panels = zip(figure.subplots(2), "ab", MODELS, stored["basis"], strict=True)
    for ax, letter, model, images in panels:
        noise = f"{stored.settings.density:.1%} of pixels hit"
        plots.image_grid(images, 10, title=f"({letter}) {model.upper()}, {noise}", ax=ax)
    return figure


def claims(tables: Tables) -> list[Claim]:
    table = tables["speckle"]
    clean = table[table.density == 0].groupby("model").speckle.median()
    noisy = table[table.density == table.density.max()].groupby("model").speckle
    growth = noisy.median() / clean
    return [
        Claim(
            "The noise spoils the basis images of NMF, but not those of NTD",
            source="Pictures, and no number.",
            ours="\n".join(
                f"{model.upper()}: speckle {clean[model]:.3f} from clean faces and "
                f"{spread(values)} from noisy ones, {growth[model]:.1f} times as much"
                for model, values in noisy
            ),
            choices=f"The density: {table.density.max():g}, as in figure 4. The iterations: "
            f"{table.iterations.max():,}. The measure: speckle, the share of an image's norm "
            "that a 3 x 3 median filter removes, averaged over the basis.",
            checks={
                f"NMF's speckle grows at least {DETERIORATED} times": growth.nmf >= DETERIORATED,
                f"NTD's grows less than {DETERIORATED} times": growth.ntd < DETERIORATED,
            },
        )
    ]
