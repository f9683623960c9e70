"""Seeded problems with a known answer, made and scored in plain NumPy."""

from dataclasses import dataclass, field
from functools import reduce
from typing import Any
from zlib import crc32

import numpy as np
from scipy.special import kl_div

import ntdlab

Blocks = dict[Any, np.ndarray]

MODELS: dict[str, tuple[tuple[int, ...], Any]] = {
    "nmf": ((70, 50), 5),
    "nsnmf": ((70, 50), 4),
    "ntf": ((24, 20, 16), 5),
    "nsntf": ((24, 20, 16), 4),
    "ntd": ((24, 20, 16), (4, 3, 4)),
    "nsntd": ((24, 20, 16), (3, 3, 3)),
    "tt": ((20, 16, 14), (4, 3)),
    "triple": ((24, 20, 16), (4, 4, 4)),
}
LOSSES: dict[str, Any] = {"ls": "ls", "kl": "kl", "is": "is", "beta 1.5": 1.5}
TUNED_ON = ("unequal", "weak", "blocks", "decades", "simplex rows")
HELD_OUT = ("collinear", "outliers", "float32", "gaps", "unit columns and box")
"""The solver was tuned on the first kinds of data alone, and with other seeds than these."""
THETA, CORE_RANK, NOISE = 0.3, 2, 0.02


@dataclass(frozen=True)
class Planted:
    """Data, the tensor that it was drawn from, and the arguments that fit it."""

    kind: str
    model: str
    loss: str
    seed: int
    x: np.ndarray
    clean: np.ndarray
    options: dict[str, Any] = field(repr=False)

    def loss_ratio(self, estimate: np.ndarray) -> float:
        """Return the loss of ``estimate`` over that of the truth, on the observed cells."""
        seen = ~np.isnan(self.x)
        x = self.x[seen].astype(float)
        ours, truth = (
            divergence(x, a[seen].astype(float), self.loss) for a in (estimate, self.clean)
        )
        return ours / truth


def divergence(x: np.ndarray, model: np.ndarray, loss: str) -> float:
    """Return the loss by its textbook formula."""
    with np.errstate(divide="ignore", invalid="ignore"):
        if loss == "ls":
            cells = (x - model) ** 2 / 2
        elif loss == "kl":
            cells = kl_div(x, model)
        elif loss == "is":
            cells = x / model - np.log(x / model) - 1
        else:
            b = LOSSES[loss]
            cells = (x**b + (b - 1) * model**b - b * x * model ** (b - 1)) / (b * (b - 1))
    return float(np.nan_to_num(cells.sum(), nan=np.inf, posinf=np.inf))


def plant(kind: str, model: str, loss: str, seed: int) -> Planted:
    """Draw one problem."""
    rng = np.random.default_rng([crc32(f"{kind} {model} {loss}".encode()), seed])
    shape, rank = MODELS[model]
    blocks, options = _blocks(kind, model, rng), {"rank": rank, "loss": LOSSES[loss]}
    options |= {"theta": THETA} if model.startswith("ns") else {}
    options |= {"core_rank": CORE_RANK} if model == "triple" else {}
    first = blocks[0].reshape(shape[0], -1)  # a view, for a train too
    if kind == "unequal":
        first *= 0.4 ** np.arange(first.shape[1])
    elif kind == "weak":
        first[:, -1] /= 20
    elif kind == "decades":
        first *= np.logspace(0, -8, len(first))[:, None]
    elif kind == "simplex rows":
        first /= first.sum(axis=1, keepdims=True)
        options["constraints"] = {0: ntdlab.Simplex(axis=-1)}
    elif kind == "unit columns and box":
        first /= np.linalg.norm(first, axis=0)
        blocks[1] /= blocks[1].max()
        norm = ntdlab.UnitNorm(axis=int(model == "tt"))
        options["constraints"] = {0: norm, 1: ntdlab.Box(0, 1)}
    clean = tensor(model, blocks)
    if not (kind == "unit columns and box" and len(shape) == 2):
        clean *= 10 ** rng.uniform(-2, 3)
    return Planted(kind, model, loss, seed, _observed(kind, loss, clean, rng), clean, options)


def tensor(model: str, blocks: Blocks) -> np.ndarray:
    """Return the model's tensor, by the formulas of its source."""
    theta = THETA * model.startswith("ns")
    if model == "tt":
        return reduce(lambda a, b: np.tensordot(a, b, 1), blocks.values())[0, ..., 0]
    factors = [block for key, block in blocks.items() if isinstance(key, int)]
    if model == "triple":
        core = np.einsum("iqs,jps,kpq->ijk", *(blocks[f"core{n}"] for n in range(3)))
    elif "core" in blocks:
        core = blocks["core"]
        factors = [(1 - theta) * f + theta * f.mean(axis=1, keepdims=True) for f in factors]
    else:
        rank, order = factors[0].shape[1], len(factors)
        core = np.full((rank,) * order, theta / rank ** (order - 1))
        core[(np.arange(rank),) * order] += 1 - theta
    return reduce(lambda done, factor: np.tensordot(done, factor, (0, 1)), factors, core)


def _blocks(kind: str, model: str, rng: np.random.Generator) -> Blocks:
    shape, rank = MODELS[model]

    def factor(size: int, width: int) -> np.ndarray:
        if kind == "blocks":  # disjoint, and each about 1.7 times as long as the last
            ends = np.cumsum(1.7 ** np.arange(width))
            starts = np.arange(width) + np.round(
                np.append(0, ends[:-1]) / ends[-1] * (size - width)
            )
            member = np.searchsorted(starts, np.arange(size), "right") - 1
            return np.eye(width)[member] * rng.uniform(0.5, 1.5, (size, width)) + 1e-3
        if kind == "collinear":
            return rng.random((size, 1)) + 0.6 * rng.random((size, width))
        return rng.gamma(0.7, 1, (size, width)) + 0.01

    def core(*sizes: int) -> np.ndarray:
        if kind != "blocks":
            return rng.gamma(0.7, 1, sizes) + 0.01
        diagonal = np.full(sizes, 1e-3)
        diagonal[tuple(np.arange(max(sizes)) % size for size in sizes)] = 1
        return diagonal

    if model == "tt":
        left, right = rank
        middle = np.einsum("ir,rpq->piq", factor(shape[1], left), core(left, left, right))
        middle = middle if kind in ("blocks", "collinear") else core(left, shape[1], right)
        return {0: factor(shape[0], left)[None], 1: middle, 2: factor(shape[2], right).T[..., None]}
    ranks = rank if isinstance(rank, tuple) else (rank,) * len(shape)
    blocks: Blocks = {
        n: factor(size, r) for n, (size, r) in enumerate(zip(shape, ranks, strict=True))
    }
    if model == "triple":
        pieces = (rng.gamma(0.7, 1, (r, CORE_RANK, CORE_RANK)) + 0.01 for r in ranks)
        blocks |= {f"core{n}": piece for n, piece in enumerate(pieces)}
    elif isinstance(rank, tuple):
        blocks["core"] = core(*ranks)
    return blocks


def _observed(kind: str, loss: str, clean: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """Add the noise that the loss assumes, whose variance goes as ``mean^(2 - beta)``."""
    noise = NOISE / (10 if kind in ("weak", "unequal") else 1)
    if loss == "ls" and kind != "decades":
        x = clean + noise * clean.std() * rng.standard_normal(clean.shape)
    else:
        beta = 0 if kind == "decades" else {"kl": 1, "is": 0}.get(loss, LOSSES[loss])
        shape = np.maximum((clean / clean.mean()) ** beta / noise**2, 1)
        x = clean * rng.gamma(shape) / shape
    if kind == "outliers":
        x = np.where(rng.random(x.shape) < 0.005, x + 10 * clean.mean(), x)
    elif kind == "gaps":  # a corner, as scatter leaves in fluorescence, and the largest cells
        rows, columns = np.indices(x.shape[:2])
        x[rows / len(rows) + columns / columns.shape[1] < 0.6] = np.nan
        x[clean > np.quantile(clean, 0.97)] = np.nan
    return x.astype(np.float32) if kind == "float32" else x
