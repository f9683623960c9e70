"""Kim & Choi, figure 4: faces under salt-and-pepper noise, as NMF and NTD reconstruct them.

The paper omits its noise density. We take the one at which NMF scores the paper's PSNR, so that
NTD's score there is a test and not a choice.
"""

from collections.abc import Iterable
from dataclasses import dataclass
from textwrap import fill
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from omegaconf import DictConfig

from ntdlab import plots
from ntdlab.metrics import psnr

from ..running.study import Stored, Study
from ..tracking.runs import Run
from .claims import Claim, Tables, spread
from .paper import ALGORITHM, FACE, WIDTH, fit_grid, noisy_faces

TITLE = "Kim & Choi, figure 4: denoising"
PUBLISHED = {"nmf": 22.16, "ntd": 24.12}
CLOSE = 0.5


@dataclass(frozen=True)
class Method:
    """A way to denoise. ``limit`` names the setting that holds its iterations."""

    label: str
    words: str
    limit: str
    colour: str
    marker: str


METHODS = {
    "nmf": Method("NMF", f"model=nmf {ALGORITHM}", "paper", plots.PALETTE[1], "s"),
    "ntd": Method("NTD", f"model=ntd {ALGORITHM}", "paper", plots.PALETTE[0], "o"),
    "ntd_fast": Method("NTD, fast solver", "model=ntd", "fast", plots.PALETTE[2], "^"),
    "ntd_missing": Method(
        "NTD, 0 and 1 missing",
        "model=ntd dataset.missing_values=[0,1]",
        "fast",
        plots.PALETTE[4],
        "D",
    ),
}


def run(study: Study) -> dict[str, Any]:
    settings = study.settings
    sweep = _scores(_fit(study, settings.densities, settings.sweep_iterations))
    density = fair_density(sweep)
    runs = _fit(study, [density], settings.iterations)
    data = [study.data(noisy_faces(density, seed)) for seed in range(settings.seeds)]
    noisy = [psnr(d.clean, d.x, sample_mode=-1) for d in data]
    main = _scores(runs)
    main["noisy_psnr"] = np.take(noisy, main.seed)
    faces = [data[0].clean, data[0].x, *(r.fit.reconstruct() for p, r in runs if not p["seed"])]
    shown = [rows.reshape(*FACE, -1)[..., list(settings.faces)] for rows in faces]
    return {"sweep": sweep, "main": main, "faces": np.moveaxis(np.array(shown), -1, 1)}


def _fit(study: Study, densities: Iterable[float], limits: DictConfig) -> list[tuple[dict, Run]]:
    def command(density: float, method: str, seed: int) -> str:
        words, limit = METHODS[method].words, limits[METHODS[method].limit]
        return f"{noisy_faces(density, seed)} {words} max_iter={limit}"

    return fit_grid(study, command, density=densities, method=METHODS)


def _scores(runs: list[tuple[dict, Run]]) -> pd.DataFrame:
    keys = "psnr", "iterations", "seconds"
    return pd.DataFrame(point | {key: run.metrics[key] for key in keys} for point, run in runs)


def fair_density(sweep: pd.DataFrame) -> float:
    """Return the density at which NMF's median PSNR is the paper's, by linear interpolation."""
    scores = sweep[sweep.method == "nmf"].groupby("density").psnr.median().sort_values()
    if not scores.min() <= PUBLISHED["nmf"] <= scores.max():
        raise ValueError(
            f"NMF scores {scores.min():.2f} to {scores.max():.2f} dB at these densities, so none "
            f"gives the paper's {PUBLISHED['nmf']} dB; widen experiment.densities"
        )
    return round(float(np.interp(PUBLISHED["nmf"], scores, scores.index)), 3)


@plots.style()
def draw(stored: Stored) -> Figure:
    figure, main, faces = plots.figure(WIDTH, 6.6), stored["main"], stored["faces"]
    top, bottom = figure.subfigures(2, height_ratios=[1.45, 1], squeeze=False).flat
    scores = main.groupby("method").psnr.median()
    labels = ["Original", f"Noisy\n{main.noisy_psnr.median():.2f} dB"]
    labels += [f"{fill(how.label, 10)}\n{scores[key]:.2f} dB" for key, how in METHODS.items()]
    plots.image_grid(
        np.concatenate(faces),
        faces.shape[1],
        limits=(0, 1),
        row_labels=labels,
        title=f"(a) {main.density.iloc[0]:.1%} of pixels hit, with the mean PSNR of all faces",
        ax=top.add_subplot(),
    )
    _draw_sweep(bottom.add_subplot(), stored["sweep"], main)
    return figure


def _draw_sweep(ax: Axes, sweep: pd.DataFrame, main: pd.DataFrame) -> None:
    density = main.density.iloc[0]
    ax.axvline(density, color="0.8", lw=0.8)
    for key, method in METHODS.items():
        scores = sweep[sweep.method == key].groupby("density").psnr
        look: Any = {"color": method.colour, "marker": method.marker}
        ax.plot(scores.median(), label=method.label, **look)
        band = scores.min().index, scores.min(), scores.max()
        ax.fill_between(*band, color=method.colour, alpha=0.25, lw=0)
        ax.plot(density, main[main.method == key].psnr.median(), mfc="white", ms=5, **look)
    ax.plot([], [], "ko", mfc="white", ms=5, label="the longer fits of (a)")
    ax.plot([density] * 2, list(PUBLISHED.values()), "k+", ms=9, label="the paper's NMF and NTD")
    ax.set(xlabel="share of pixels hit", ylabel="PSNR (dB)")
    ax.set_title(f"(b) Median and range over seeds (n = {sweep.seed.nunique()})")
    ax.legend(loc="center left", bbox_to_anchor=(1, 0.5))


def claims(tables: Tables) -> list[Claim]:
    main, sweep = tables["main"], tables["sweep"]
    scores = main.pivot(index="seed", columns="method", values="psnr")
    curves = sweep.pivot_table("psnr", "density", "method", "median")
    lost, least = curves.iloc[0] - curves.iloc[-1], PUBLISHED["ntd"] - CLOSE
    steps = main.groupby("method").iterations.max().map("{:,.0f}".format)

    def against_paper(key: str, solver: str, choices: str) -> Claim:
        return Claim(
            f"NTD denoises 2 dB better than NMF, by {solver}",
            source=f"NMF {PUBLISHED['nmf']} dB, NTD {PUBLISHED['ntd']} dB.",
            ours=f"NMF {spread(scores.nmf, 2)} dB, NTD {spread(scores[key], 2)} dB.",
            choices=choices,
            checks={
                "NTD beats NMF for every seed": (scores[key] > scores.nmf).all(),
                f"NTD comes within {CLOSE} dB of the paper's score, or passes it": (
                    scores[key].median() >= least
                ),
            },
        )

    return [
        against_paper(
            "ntd",
            "the paper's updates",
            f"The noise density: {main.density.iloc[0]:g}, interpolated so that NMF has the "
            f"paper's score, which is therefore no test. The iterations: {steps.ntd} after the "
            "paper's start. PSNR: per face against the clean one, with peak 1, then averaged.",
        ),
        against_paper(
            "ntd_fast",
            "our fast solver",
            "How far the paper's fit had converged. This is the same model and noise, with the "
            f"default solver and start, for up to {steps.ntd_fast} iterations.",
        ),
        Claim(
            "NTD is more robust to the noise than NMF",
            source="One density.",
            ours="\n".join(
                f"Density {density:g}: NMF {row.nmf:.2f} dB, NTD {row.ntd:.2f} dB"
                for density, row in curves.iterrows()
            ),
            choices="Other densities. These are medians, by the paper's updates, after "
            f"{sweep[sweep.method == 'ntd'].iterations.max():,.0f} iterations.",
            checks={
                f"NTD loses less over this range ({lost.ntd:.1f} against {lost.nmf:.1f} dB)": (
                    lost.ntd < lost.nmf
                ),
                "NTD beats NMF at every density above zero": (
                    (curves.ntd > curves.nmf)[curves.index > 0].all()
                ),
            },
        ),
        Claim(
            "Beyond the paper: treating saturated pixels as missing does better still",
            source="Not tried.",
            ours=f"{spread(scores.ntd_missing, 2)} dB at the same density, and "
            f"{curves.ntd_missing.iloc[-1]:.2f} dB at {curves.index[-1]:g}.",
            choices="Every pixel that is exactly 0 or 1 is missing, whether noise or not. The "
            f"default solver and start, for up to {steps.ntd_missing} iterations.",
            checks={
                "it is the best of the four for every seed": (
                    scores.idxmax(axis=1) == "ntd_missing"
                ).all()
            },
        ),
    ]
