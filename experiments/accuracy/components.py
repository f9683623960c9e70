"""Are the components of a default fit the true ones?"""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

import ntdlab

from . import peers
from .sparse_factors import KINDS, SIZES, cosines, plant, worst_cosine
from .suite import Result, Settings

RECOVERED = 0.99
NOISES = (0.01, 0.1)


def run(settings: Settings) -> Iterator[Result]:
    """Score planted factors, exact parts, and the Samson scene."""
    seeds = range(1 if settings.quick else 20)
    trials = pd.DataFrame(_trial(*case) for case in product(KINDS, NOISES, seeds))
    settings.keep("components", trials)
    for (kind, noise), own in trials.groupby(["kind", "noise"], sort=False):
        shares = {name: 100 * (own[name] >= RECOVERED).mean() for name in own.columns[3:]}
        ours, target = shares.pop("ntdlab"), 95 if noise == NOISES[0] else np.nan
        beside = "; ".join(
            f"{name} {v:.0f}%" for name, v in shares.items() if own[name].notna().all()
        )
        case = f"Every cosine at least 0.99: {kind}, noise {noise:.0%}"
        yield Result(case, ours, "%", at_least=target, beside=beside)
    yield _swimmer(seeds[:5])
    if settings.data:
        yield from _samson(
            ntdlab.read(settings.data / "hyperspectral/samson.mat", variable="Y"), settings
        )


def _trial(kind: str, noise: float, seed: int) -> dict[str, Any]:
    model = KINDS[kind][0]
    (x, truth), rank = plant(kind, noise, seed), SIZES[model][1]
    rank_of_peers = rank[0] if model == "nmf" else rank
    pair = peers.scikit_learn(x.clip(0), model, rank_of_peers)
    found = {
        "ntdlab": ntdlab.decompose(x, model, rank).factors,
        "no rotation": ntdlab.decompose(x, model, rank, rotation=None).factors,
        "TensorLy": peers.tensorly(x, model, rank_of_peers).factors,
        "scikit-learn": pair,
    }
    scores = {name: worst_cosine(truth, own) if own else np.nan for name, own in found.items()}
    return {"kind": kind, "noise": noise, "seed": seed, **scores}


def swimmer() -> tuple[np.ndarray, np.ndarray]:
    """Return 256 images of a torso and four limbs in four positions each, and the 17 parts."""
    parts = np.vstack([np.repeat(np.eye(17), [5] * 16 + [17], axis=0), np.zeros((20, 17))])
    poses = [np.append(np.eye(4)[list(pose)], 1) for pose in product(range(4), repeat=4)]
    return parts @ np.transpose(poses), parts


def _swimmer(seeds: range) -> Result:
    x, parts = swimmer()
    ours = min(
        cosines(parts, ntdlab.decompose(x, "nmf", 17, seed=s).factors[0]).min() for s in seeds
    )
    theirs = cosines(parts, (peers.scikit_learn(x, "nmf", 17) or [parts])[0]).min()
    case = "Least cosine, exact parts with one in every sample"
    return Result(case, ours, at_least=RECOVERED, beside=f"scikit-learn {theirs:.2f}")


def _samson(scene: np.ndarray, settings: Settings) -> Iterator[Result]:
    assert settings.data is not None
    scene = scene.astype(float)
    truth = ntdlab.read(settings.data / "hyperspectral/samson.mat", variable="M")

    def angle(spectra: np.ndarray) -> float:
        return float(np.degrees(np.arccos(cosines(truth, spectra))).mean())

    forms = {
        "nmf": (scene, "nmf", 3, 0),
        "Tucker-1": (scene.T.reshape(95, 95, -1), "ntd", (None, None, 3), 2),
    }
    pair = peers.scikit_learn(scene, "nmf", 3)
    assert pair is not None
    for name, (x, model, rank, mode) in forms.items():
        ours, plain = (
            max(
                angle(ntdlab.decompose(x, model, rank, seed=s, rotation=way).factors[mode])
                for s in range(3)
            )
            for way in ("auto", None)
        )
        beside = f"no rotation {plain:.1f}°; scikit-learn {angle(pair[0]):.1f}°"
        case = f"Mean spectral angle on Samson, {name}, worst of 3 seeds"
        yield Result(case, ours, "°", at_most=5, beside=beside)
