"""Compression against error for five models, and the slides' count of a Tucker model's bytes."""

from math import prod
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from ntdlab import datasets
from ntdlab.checks.extras import import_extra
from ntdlab.models import build_model
from ntdlab.plots import figure

from ..running.study import Stored, Study
from .claims import Claim, Tables
from .paper import WIDTH, method, named

TITLE = "Compression against error, in both sources"

DATA = {"faces": "ORL faces", "pines": "Indian Pines"}
MODELS = {
    "ntd": ("Tucker", "o"),
    "ntf": ("CP", "s"),
    "tt": ("Tensor train", "^"),
    "triple": ("Tucker, triple core", "D"),
    "structured": ("CP, spline factors", "v"),
}
_INTERPOLATED = ("relative_error", "components")
EXTENDS = {"triple": "ntd", "tt": "ntd", "structured": "ntf"}


def splines(size: int, atoms: int) -> np.ndarray:
    """Return a (size, atoms) dictionary of quadratic B-splines: smooth bumps that sum to 1."""
    from scipy.interpolate import BSpline

    knots = np.pad(np.linspace(0, 1, atoms - 1), 2, "edge")
    return BSpline.design_matrix(np.linspace(0, 1, size), knots, 2).toarray()


def run(study: Study) -> dict[str, Any]:
    """Fit every model at every size to both datasets, in single precision."""
    load_indian_pines = import_extra("tensorly.datasets", "figures").load_indian_pines

    settings, jobs = study.settings, []
    for name, x in {"faces": datasets.faces(), "pines": load_indian_pines().tensor}.items():
        data = study.dataset(name, np.ascontiguousarray(x, np.float32))
        atoms = study.keep(f"{name}_splines", splines(len(x), len(x) // settings.spacing))
        smooth = " ".join(f"model.structure.{n}={{kind:dictionary,path:{atoms}}}" for n in (0, 1))
        for model, ranks in settings.ranks[name].items():
            words = f"model=ntf {smooth}" if model == "structured" else f"model={model}"
            for rank in (str(rank).replace(" ", "") for rank in ranks[: settings.sizes]):
                command = (
                    f"{data} {words} model.rank={rank} {method(settings)} "
                    f"max_iter={settings.max_iter} "
                    + named(f"{MODELS[model][0]}, rank {rank}, {DATA[name]}")
                )
                jobs.append(({"data": name, "model": model, "rank": rank}, command))
    commands = [command for _, command in jobs]
    runs = list(map(study.fit, commands)) if study.quick else study.fits(commands)
    rows = [
        {
            **job,
            "shape": " x ".join(map(str, fit.model.shape)),
            "components": max(filter(None, fit.model.rank)),
            "parameters": fit.model.n_parameters,
            "compression": prod(fit.model.shape) / fit.model.n_parameters,
            "relative_error": fit.relative_error,
            "iterations": fit.n_iter,
            "status": fit.status,
        }
        for (job, _), fit in zip(jobs, (run.fit for run in runs), strict=True)
    ]
    fits = pd.DataFrame(rows)
    for index in fits[fits.model.isin(["ntd", "ntf"])].groupby(["data", "model"]).tail(1).index:
        study.illustrate(runs[index])
    compared = pd.concat(
        compare(own, ratio) for name, own in fits.groupby("data") for ratio in settings.ratios[name]
    )
    return {"fits": fits, "compared": compared, "bytes": _slides_bytes()}


def compare(fits: pd.DataFrame, ratio: float) -> pd.DataFrame:
    """Return each curve's error at one compression ratio, or NaN if it does not reach that far."""
    rows = []
    for (data, model), curve in fits.sort_values("compression").groupby(["data", "model"]):
        at, known = np.log(ratio), np.log(curve.compression)
        found = {key: np.interp(at, known, curve[key], np.nan, np.nan) for key in _INTERPOLATED}
        rows.append({"data": data, "model": model, "compression": ratio} | found)
    return pd.DataFrame(rows)


def _slides_bytes() -> pd.DataFrame:
    model = build_model("ntd", (1000,) * 3, 100, dtype=np.float32)
    numbers = np.array([prod(model.shape), model.n_parameters])
    sizes = numbers * model.dtype.itemsize
    return pd.DataFrame({"array": ["data", "model"], "numbers": numbers, "bytes": sizes})


def draw(stored: Stored) -> Figure:
    """Draw a curve for each model, on each dataset."""
    picture, fits = figure(WIDTH, 3.2), stored["fits"]
    for ax, (data, title) in zip(picture.subplots(1, 2), DATA.items(), strict=True):
        own = fits[fits.data == data]
        for model, (label, marker) in MODELS.items():
            curve = own[own.model == model]
            ax.plot(curve.compression, curve.relative_error, marker=marker, label=label)
        ax.set(xscale="log", xlabel="compression: cells per parameter", ylabel="relative error")
        ax.set_title(f"{title}, {own['shape'].iloc[0]}")
        ax.xaxis.set(major_locator=LogLocator(subs=(1, 2, 5)), minor_formatter=NullFormatter())
        ax.xaxis.set_major_formatter("{x:g}")
        ax.grid(color="0.92")
    picture.axes[0].legend()
    return picture


def caption(stored: Stored) -> str:
    return "Each point is one fit. The claims read these curves between their points."


def claims(tables: Tables) -> list[Claim]:
    """Check the slides' arithmetic, Tucker against CP, and each model against its parent."""
    data, model = tables["bytes"].itertuples()
    compared, fits = tables["compared"], tables["fits"]
    errors, components = (
        compared.pivot(index=["data", "compression"], columns="model", values=key)
        for key in _INTERPOLATED
    )
    choices = (
        "The data and the sizes. All models are nonnegative and fitted from one start, for at most "
        f"{fits.iterations.max():,} iterations. Their ranks are set by size, not searched, and are "
        "compared at equal numbers of parameters, by interpolation."
    )

    def listed(new: str, old: str) -> str:
        return "\n".join(
            f"{DATA[name]} at {ratio:g} to 1: {MODELS[new][0]} {row[new]:.4f}, "
            f"{MODELS[old][0]} {row[old]:.4f}"
            for (name, ratio), row in errors.iterrows()
        )

    def at_each_ratio(better: pd.Series) -> dict[str, bool]:
        return {f"{DATA[name]} at {ratio:g} to 1": held for (name, ratio), held in better.items()}

    def cp_rank(name: str, error: float) -> float:
        curve = fits[(fits.data == name) & (fits.model == "ntf")].sort_values("relative_error")
        return float(np.interp(error, curve.relative_error, curve.components))

    needed = pd.Series(
        [cp_rank(name, error) for (name, _), error in errors.ntd.items()], errors.index
    )
    source = "Kim & Choi, section 2.3: stated with a citation, and no number."
    found = [
        Claim(
            "Tucker compresses better than CP",
            source,
            listed("ntd", "ntf"),
            f"{choices} A check holds where Tucker has less error.",
            at_each_ratio(errors.ntd < errors.ntf),
        ),
        Claim(
            "Tucker needs fewer component vectors in each mode than CP",
            source,
            "\n".join(
                f"{DATA[name]} at {ratio:g} to 1: Tucker {components.ntd[name, ratio]:.1f}, "
                f"CP {rank:.1f}"
                for (name, ratio), rank in needed.items()
            ),
            "We set Tucker's largest rank against the rank at which CP has the same error.",
            at_each_ratio(components.ntd.round(6) < needed.round(6)),
        ),
        Claim(
            "Tucker at rank 100 compresses a 1000³ tensor from 4 GB to 5.2 MB",
            "Richardson: 100³ + 3 · 100 · 1000 numbers",
            f"{model.numbers:,} parameters: {data.bytes / 1e9:g} GB to {model.bytes / 1e6:g} MB",
            "The precision: four bytes a number, in decimal units. The count is our model's own.",
            {
                "the data take 4 GB": data.bytes == 4_000_000_000,
                "the model takes 5.2 MB": model.bytes == 5_200_000,
            },
            "arithmetic",
        ),
    ]
    splines = " Both image factors are made from B-splines, which are not counted as parameters."
    return found + [
        Claim(
            f"{MODELS[new][0]} compresses further than {MODELS[old][0]}".replace(", ", " with "),
            "Richardson proposes it as a future direction, with no numbers.",
            listed(new, old),
            choices + splines * (new == "structured"),
            at_each_ratio(errors[new] < errors[old]),
            "addition",
        )
        for new, old in EXTENDS.items()
    ]
