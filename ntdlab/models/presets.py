"""The named families of models, and the checks on their ranks."""

from typing import Any

import numpy as np

from ..algebra.arrays import Key
from ..checks.arguments import choice, whole_number
from .cp import CP
from .family import ModelFamily, Ranks, Shape
from .parts import Identity, Part, Triple
from .train import Train
from .tucker import Tucker


def _per_mode(rank: Any, count: int, what: str) -> Ranks:
    if isinstance(rank, str) and rank == "auto":
        raise TypeError("rank must be an integer; ntdlab.select_rank(x, model) chooses one")
    if isinstance(rank, str) or not np.iterable(rank):
        return (whole_number(rank, "rank", least=1),) * count
    if len(ranks := tuple(rank)) != count:
        raise ValueError(f"rank needs one integer or {count} of them ({what}), got {ranks}")
    return tuple(None if r is None else whole_number(r, "rank", least=1) for r in ranks)


def _cp_ranks(rank: Any, shape: Shape) -> Ranks:
    ranks = _per_mode(rank, len(shape), "one per mode")
    if len(set(ranks)) > 1 or None in ranks:
        raise ValueError(f"this model has one rank for all modes, got {ranks}; 'ntd' has one each")
    return ranks


def _tucker_ranks(rank: Any, shape: Shape) -> Ranks:
    ranks = _per_mode(rank, len(shape), "one per mode")
    if set(ranks) == {None}:
        raise ValueError("rank leaves every mode whole, so there is nothing to decompose")
    for mode, (r, size) in enumerate(zip(ranks, shape, strict=True)):
        if r is not None and r > size:
            raise ValueError(
                f"rank {r} exceeds the size {size} of mode {mode}; give one rank per mode, "
                "or None to leave a mode whole"
            )
    return ranks


def _train_ranks(rank: Any, shape: Shape) -> Ranks:
    ranks = _per_mode(rank, len(shape) - 1, "one between each pair of modes")
    if None in ranks:
        raise ValueError(f"a tensor train needs an integer rank at every bond, got {ranks}")
    return ranks


def factors(shape: Shape, ranks: Ranks, core_rank: int | None = None) -> dict[Key, Part]:
    """Return a factor for each mode that has a rank."""
    return {n: Identity(n, (shape[n], r)) for n, r in enumerate(ranks) if r is not None}


def _tucker(shape: Shape, ranks: Ranks, core_rank: int | None) -> dict[Key, Part]:
    sizes = tuple(r or size for r, size in zip(ranks, shape, strict=True))
    core = Identity("core", sizes) if core_rank is None else Triple(sizes, core_rank)
    return {**factors(shape, ranks), "core": core}


def _train_cores(shape: Shape, ranks: Ranks, core_rank: int | None) -> dict[Key, Part]:
    bonds = (1, *ranks, 1)
    return {n: Identity(n, (bonds[n], size, bonds[n + 1])) for n, size in enumerate(shape)}


PRESETS = {
    "nmf": ModelFamily(CP, _cp_ranks, factors, order=2),
    "nsnmf": ModelFamily(CP, _cp_ranks, factors, smoothed=True, order=2),
    "ntf": ModelFamily(CP, _cp_ranks, factors),
    "nsntf": ModelFamily(CP, _cp_ranks, factors, smoothed=True),
    "ntd": ModelFamily(Tucker, _tucker_ranks, _tucker),
    "nsntd": ModelFamily(Tucker, _tucker_ranks, _tucker, smoothed=True),
    "tt": ModelFamily(Train, _train_ranks, _train_cores),
    "triple": ModelFamily(Tucker, _tucker_ranks, _tucker, order=3),
}


def as_family(model: Any) -> tuple[str, ModelFamily]:
    """Return the name and the family that the ``model`` argument stands for."""
    if not isinstance(model, ModelFamily):
        return (name := choice(model, "model", PRESETS)), PRESETS[name]
    return next((n for n, preset in PRESETS.items() if preset == model), model.name), model
