"""Kim & Choi, figure 4: faces under salt-and-pepper noise, as NMF and NTD reconstruct them.

The paper omits its noise density. We take the one at which NMF scores the paper's PSNR, so that
NTD's score there is a test and not a choice.
"""

from collections.abc import Iterable
from textwrap import fill
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from omegaconf import DictConfig
from scipy.ndimage import median_filter

from ntdlab import plots
from ntdlab.metrics import psnr

from ..running.study import Stored, Study
from ..tracking.runs import Run
from .claims import Claim, Tables, spread
from .paper import FACE, WIDTH, acronym, algorithm, named, noisy_faces

TITLE = "Kim & Choi, figure 4: denoising"
PUBLISHED = {"nmf": 22.16, "ntd": 24.12}
GAP = PUBLISHED["ntd"] - PUBLISHED["nmf"]
SHORT_OF_GAP, CLOSE = 0.1, 0.5
"""How far we may fall short: as a share of the paper's gap, and in dB of its score."""
FITTED = ("nmf", "ntd", "nmf_fast", "ntd_fast", "ntd_missing")
"""``nmf`` stands for the figure's baseline, and ``ntd`` for its model."""
LOOKS = {
    "nmf": (1, "s-"),
    "ntd": (0, "o-"),
    "nmf_fast": (3, "x--"),
    "ntd_fast": (2, "^--"),
    "ntd_missing": (4, "D-"),
    "median": (7, "v-"),
}


def labels(settings: DictConfig) -> dict[str, str]:
    """Return the name of each method."""
    baseline, model = acronym(settings.baseline), acronym(settings.model)
    fast = (f"{name}, fast solver" for name in (baseline, model))
    names = baseline, model, *fast, f"{model}, 0 and 1 missing", "3 x 3 median"
    return dict(zip(LOOKS, names, strict=True))


def run(study: Study) -> dict[str, Any]:
    settings = study.settings
    sweep = _scores(study, _fit(study, settings.densities, main=False))
    density = fair_density(sweep) if settings.density is None else settings.density
    runs = _fit(study, [density], main=True)
    data = study.data(noisy_faces(density, 0))
    fitted = (run.fit.reconstruct() for point, run in runs if not point["seed"])
    faces = [data.clean, data.x, *fitted, _filtered(data.x)]
    shown = [rows.reshape(*FACE, -1)[..., list(settings.faces)] for rows in faces]
    return {
        "sweep": sweep,
        "main": _scores(study, runs),
        "faces": np.moveaxis(np.array(shown), -1, 1),
    }


def _fit(study: Study, densities: Iterable[float], main: bool) -> list[tuple[dict, Run]]:
    settings = study.settings
    limits = settings.iterations if main else settings.sweep_iterations

    def command(density: float, method: str, seed: int) -> str:
        role, _, how = method.partition("_")
        words = f"loss={settings.loss}" if how else algorithm(settings)
        limit = limits.get(how or "paper", limits.fast)
        name = f"{labels(settings)[method]}, {'main ' * main}density {density:g}, seed {seed}"
        return (
            f"{noisy_faces(density, seed)} {words} max_iter={limit} "
            f"model={settings.baseline if role == 'nmf' else settings.model} "
            + "dataset.missing_values=[0,1] " * (how == "missing")
            + named(name, pictures=main and seed == 0)
        )

    return study.grid(command, density=densities, seed=range(settings.seeds), method=FITTED)


def _filtered(faces: np.ndarray) -> np.ndarray:
    return median_filter(faces, (3, 3, 1))


def _scores(study: Study, runs: list[tuple[dict, Run]]) -> pd.DataFrame:
    """Return a row for each fit, and for the noisy and the filtered faces that it saw."""
    rows = [
        point
        | {key: run.metrics[key] for key in ("psnr", "iterations", "seconds")}
        | {"status": run.tags["fit_status"]}
        for point, run in runs
    ]
    for density, seed in dict.fromkeys((point["density"], point["seed"]) for point, _ in runs):
        data = study.data(noisy_faces(density, seed))
        for method, faces in ("noisy", data.x), ("median", _filtered(data.x)):
            score = psnr(data.clean, faces, sample_mode=-1)
            rows.append({"density": density, "seed": seed, "method": method, "psnr": score})
    table = pd.DataFrame(rows)
    return table.assign(label=table.method.map(labels(study.settings)).fillna("Noisy"))


def fair_density(sweep: pd.DataFrame) -> float:
    """Return the density at which NMF's median PSNR is the paper's, by linear interpolation."""
    scores = sweep[sweep.method == "nmf"].groupby("density").psnr.median().sort_values()
    if not scores.min() <= PUBLISHED["nmf"] <= scores.max():
        raise ValueError(
            f"NMF scores {scores.min():.2f} to {scores.max():.2f} dB at these densities, so none "
            f"gives the paper's {PUBLISHED['nmf']} dB; widen experiment.densities, or set "
            "experiment.density"
        )
    return round(float(np.interp(PUBLISHED["nmf"], scores, scores.index)), 3)


def draw(stored: Stored) -> Figure:
    figure, main, faces = plots.figure(WIDTH, 7.6), stored["main"], stored["faces"]
    top, bottom = figure.subfigures(2, height_ratios=[2, 1], squeeze=False).flat
    scores = main.groupby("method").agg({"label": "first", "psnr": "median"}).loc[["noisy", *LOOKS]]
    rows = [f"{fill(row.label, 20)}\n{row.psnr:.2f} dB" for row in scores.itertuples()]
    plots.image_grid(
        np.concatenate(faces),
        faces.shape[1],
        limits=(0, 1),
        row_labels=["Original", *rows],
        title=f"(a) {main.density.iloc[0]:.1%} of pixels hit",
        ax=top.add_subplot(),
    )
    _draw_sweep(bottom.add_subplot(), stored["sweep"], main)
    return figure


def _draw_sweep(ax: Axes, sweep: pd.DataFrame, main: pd.DataFrame) -> None:
    density = main.density.iloc[0]
    ax.axvline(density, color="0.8", lw=0.8)
    for key, (number, look) in LOOKS.items():
        own, colour = sweep[sweep.method == key], plots.PALETTE[number]
        scores = own.groupby("density").psnr
        ax.plot(scores.median(), look, color=colour, label=own.label.iloc[0])
        band = scores.min().index, scores.min(), scores.max()
        ax.fill_between(*band, color=colour, alpha=0.25, lw=0)
        ax.plot(density, main[main.method == key].psnr.median(), look, c=colour, mfc="white", ms=5)
    ax.plot([], [], "ko", mfc="white", ms=5, label="the fits of (a)")
    ax.plot([density] * 2, list(PUBLISHED.values()), "k+", ms=9, label="the paper's NMF and NTD")
    ax.set(xlabel="share of pixels hit", ylabel="PSNR (dB)", title="(b) Other densities")
    ax.legend(loc="center left", bbox_to_anchor=(1, 0.5))


def caption(stored: Stored) -> str:
    return (
        "(a) Faces under salt-and-pepper noise, with the mean PSNR of all 400 after each method. "
        f"(b) Median and range over seeds (n = {stored.settings.seeds})."
    )


def claims(tables: Tables) -> list[Claim]:
    main, sweep = tables["main"], tables["sweep"]
    scores = main.pivot(index="seed", columns="method", values="psnr")
    curves = sweep.pivot_table("psnr", "density", "method", "median")
    lost, name = curves.iloc[0] - curves.iloc[-1], main.groupby("method").label.first()
    steps = main.groupby("method").iterations.max().map("{:,.0f}".format)
    fast = sweep[sweep.method.isin(["nmf_fast", "ntd_fast"])]

    def against_paper(nmf: str, ntd: str, how: str, choices: str, kind: str) -> Claim:
        gap = scores[ntd] - scores[nmf]
        return Claim(
            f"{name.ntd} denoises 2 dB better than {name.nmf}, by {how}",
            source=f"NMF {PUBLISHED['nmf']} dB, NTD {PUBLISHED['ntd']} dB: a gap of {GAP:.2f} dB.",
            ours=f"{name.nmf} {spread(scores[nmf], 2)} dB, {name.ntd} {spread(scores[ntd], 2)} dB: "
            f"a gap of {spread(gap, 2)} dB.",
            choices=choices,
            checks={
                f"{name.ntd} beats {name.nmf} for every seed": (gap > 0).all(),
                f"the gap is at least {1 - SHORT_OF_GAP:.0%} of the paper's": (
                    gap.median() >= (1 - SHORT_OF_GAP) * GAP
                ),
                f"{name.ntd} comes within {CLOSE} dB of the paper's score, or passes it": (
                    scores[ntd].median() >= PUBLISHED["ntd"] - CLOSE
                ),
            },
            kind=kind,
        )

    return [
        against_paper(
            "nmf",
            "ntd",
            "a fixed number of updates",
            f"The noise density: {main.density.iloc[0]:g}, by default interpolated so that the "
            f"baseline has the paper's score, which is therefore no test. The iterations: "
            f"{steps.ntd} after the start. PSNR: per face against the clean one, with peak 1, then "
            "averaged.",
            "empirical",
        ),
        against_paper(
            "nmf_fast",
            "ntd_fast",
            "our fast solver",
            "How far the paper's fits had converged. These are the same models and noise, with the "
            f"default solver and start, in up to {steps.nmf_fast} and {steps.ntd_fast} iterations.",
            "addition",
        ),
        Claim(
            f"{name.ntd} is more robust to the noise than {name.nmf}",
            source="One density.",
            ours="\n".join(
                f"Density {density:g}: {name.nmf} {row.nmf_fast:.2f} dB, "
                f"{name.ntd} {row.ntd_fast:.2f} dB"
                for density, row in curves.iterrows()
            ),
            choices="Other densities. These are medians by the fast solver, since a fit that stops "
            "early scores too low on clean faces and so seems to lose less. "
            f"{(fast.status == 'converged').sum()} of these {len(fast)} fits converged.",
            checks={
                f"{name.ntd} loses less over this range "
                f"({lost.ntd_fast:.1f} against {lost.nmf_fast:.1f} dB)": (
                    lost.ntd_fast < lost.nmf_fast
                ),
                f"{name.ntd} beats {name.nmf} at every density above zero": (
                    (curves.ntd_fast > curves.nmf_fast)[curves.index > 0].all()
                ),
            },
        ),
        Claim(
            "Treating saturated pixels as missing beats the other fits",
            source="Not tried.",
            ours=f"{spread(scores.ntd_missing, 2)} dB at the same density, and "
            f"{curves.ntd_missing.iloc[-1]:.2f} dB at {curves.index[-1]:g}.",
            choices="Every pixel that is exactly 0 or 1 is missing, whether noise or not. The "
            f"default solver and start, for up to {steps.ntd_missing} iterations.",
            checks={
                "it is the best of the fits for every seed": (
                    scores[list(FITTED)].idxmax(axis=1) == "ntd_missing"
                ).all()
            },
            kind="addition",
        ),
        Claim(
            "A decomposition denoises better than a plain median filter",
            source="No baseline.",
            ours=f"The filter scores {spread(scores['median'], 2)} dB, and the best fit "
            f"{spread(scores[list(FITTED)].max(axis=1), 2)} dB.",
            choices="Each pixel becomes the median of its 3 x 3 neighbourhood in its own image.",
            checks={
                "some fit beats the filter for every seed": (
                    scores[list(FITTED)].max(axis=1) > scores["median"]
                ).all()
            },
            kind="addition",
        ),
    ]
