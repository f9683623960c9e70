"""Starts for models that have none of their own, by way of one that has. Both are our own."""

from collections.abc import Iterator
from functools import partial

import numpy as np

from ..algebra.arrays import Array, Blocks, inner
from ..algebra.kronecker import Kronecker
from ..algebra.memo import Memo
from ..models import Model, assemble_model
from ..models.parts import Identity, Part
from ..models.train import Train
from ..models.tucker import Tucker
from ..problem import Quadratic
from ..solvers.loop import Event
from ..solvers.updates.hals import CoordinateDescent
from .surrogates import Workspace

BLUR = 0.05
"""Random numbers of this share of a block's mean are added, so that no entry starts at zero."""
DRAWS, SWEEPS = 3, 30
"""A part made of several blocks has local minima too; these find a good one in a few
milliseconds."""


def simpler_model(model: Model) -> Model | None:
    """Return the CP or Tucker model whose fit starts this one, or None if it needs no other."""
    network, shapes = model.network, model.part_shapes
    if isinstance(network, Train) and model.is_direct:
        ranks = (max(shape[2] for shape in shapes.values()),) * network.order
        return assemble_model("ntf", model.shape, ranks, dtype=model.dtype, weighted=False)
    if isinstance(network, Tucker) and any(type(p) is not Identity for p in model.bare.values()):
        ranks = tuple(shapes[n][1] if n in shapes else None for n in range(network.order))  # type: ignore[misc]
        return assemble_model("ntd", model.shape, ranks, dtype=model.dtype)
    return None


def embed(work: Workspace) -> Iterator[Event]:
    """Work on the `simpler_model`, and write its fit in the user's model on the way back."""
    model = work.surrogate.model
    convert = train_from_cp if isinstance(model.network, Train) else blocks_from_parts
    way_back = partial(convert, model, seed=int(work.rng.integers(1 << 62)))
    work.descend_to(work.surrogate.changed(model=simpler_model(model)), way_back)
    yield from ()


def train_from_cp(model: Model, factors: Blocks, seed: int) -> Blocks:
    """Return TT cores whose slices are diagonal, ``G_n[r, i, r] = A_n[i, r]``, and then blurred.

    A bond narrower than the CP rank keeps the largest components, and joins each other one to the
    one most like it.
    """
    rng, order = np.random.default_rng(seed), len(factors)
    norms = np.array([np.linalg.norm(factor, axis=0) for factor in factors.values()], float)
    units = [factors[n] / np.where(norms[n] > 0, norms[n], 1) for n in range(order)]
    sizes, cosines = norms.prod(axis=0), np.array([unit.T @ unit for unit in units])
    bonds = [np.ones((len(sizes), 1))]
    for n in range(1, order):
        kept = np.argsort(-sizes)[: model.shapes[n][0]]
        alike = np.maximum(cosines[:n].prod(axis=0), cosines[n:].prod(axis=0)) + np.eye(len(sizes))
        bonds.append(np.eye(len(kept))[alike[:, kept].argmax(axis=1)])
    bonds.append(bonds[0])
    cores: Blocks = {}
    for n, unit in enumerate(units):
        core = np.einsum("rp,ir,rq->piq", bonds[n], unit * sizes ** (1 / order), bonds[n + 1])
        cores[n] = (core + BLUR * core.mean() * rng.exponential(size=core.shape)).astype(
            model.dtype
        )
    return cores


def blocks_from_parts(model: Model, parts: Blocks, seed: int) -> Blocks:
    """Return the model's blocks whose network arrays give nearly the tensor that ``parts`` do."""
    rng, blocks, parts = np.random.default_rng(seed), {}, dict(parts)
    for name, part in model.parts.items():
        if type(part) is Identity:
            blocks[part.key] = parts[name]
        else:
            metric = model.network.gram(parts, name, Memo())
            blocks |= fit_part(part, parts[name], metric, rng)
            parts[name] = part.assemble(blocks)
    return blocks


def fit_part(part: Part, target: Array, metric: Kronecker, rng: np.random.Generator) -> Blocks:
    """Return blocks of least ``<E, metric(E)>``, for ``E = part(blocks) - target``, by ALS."""
    pull, several = metric(target), len(part.shapes) > 1
    descent = CoordinateDescent(20, 0.05) if several else CoordinateDescent(500, 1e-6)
    found = []
    for _ in range(DRAWS if several else 1):
        blocks = {
            k: (rng.random(s) ** 2 + 1e-3).astype(target.dtype) for k, s in part.shapes.items()
        }
        size = (float(target.sum()) / float(part.assemble(blocks).sum())) ** (1 / len(blocks))
        blocks = {key: size * block for key, block in blocks.items()}
        for key in list(blocks) * (SWEEPS if several else 1):
            quadratic = Quadratic(part.pull_back(blocks, key, pull), part.gram(blocks, key, metric))
            blocks[key] = descent.within(quadratic, (0.0, np.inf), blocks[key])
        error = part.assemble(blocks) - target
        found.append((inner(error, metric(error)), blocks))
    return min(found, key=lambda pair: pair[0])[1]
