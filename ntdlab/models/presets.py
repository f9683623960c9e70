"""The named models, and the checks on their rank, smoothing and structure."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from math import prod, sqrt
from typing import Any

import numpy as np

from ..algebra.arrays import Array, Key
from ..checks.arguments import as_mode, choice, nonnegative_array, number, whole_number
from .cp import CP
from .model import Model
from .network import Network
from .parts import Combined, Dictionary, Multiplied, Part, Plain, Templates, Triple, Weighted
from .train import Train
from .tucker import Tucker

Shape = tuple[int, ...]
Ranks = tuple[Any, ...]
DEFAULT_THETA = 0.5


def smoothing_matrix(rank: int, theta: float) -> Array:
    """Return ``(1 - theta) I + (theta / rank) 1 1^T`` (Kim & Choi, eq. 28)."""
    return (1 - theta) * np.eye(rank) + theta / rank


def smoothing_extension(rank: int, theta: float, order: int, mode: int) -> Array:
    """Return the (R + 1, R) matrix that turns a factor of nsNTF into one of a plain CP model.

    The core of eq. 30 is ``(1 - theta) I + theta / R^(N-1)`` in every cell, so the model is CP
    with one more component, the sum of all the columns. Mode 0 takes the two coefficients.
    """
    extension = np.vstack([np.eye(rank), np.full(rank, 1 / rank)])
    if mode == 0:
        extension *= np.append(np.full(rank, 1 - theta), theta * rank)[:, None]
    return extension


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
    """Return a plain factor for each mode that has a rank."""
    return {n: Plain(n, (shape[n], r)) for n, r in enumerate(ranks) if r is not None}


def _tucker(shape: Shape, ranks: Ranks, core_rank: int | None) -> dict[Key, Part]:
    sizes = tuple(r or size for r, size in zip(ranks, shape, strict=True))
    core = Plain("core", sizes) if core_rank is None else Triple(sizes, core_rank)
    return {**factors(shape, ranks), "core": core}


def _carriages(shape: Shape, ranks: Ranks, core_rank: int | None) -> dict[Key, Part]:
    bonds = (1, *ranks, 1)
    return {n: Plain(n, (bonds[n], size, bonds[n + 1])) for n, size in enumerate(shape)}


@dataclass(frozen=True)
class Preset:
    """A named model: its network, how to read its rank, and its parts before smoothing."""

    network: type[Network]
    ranks: Callable[[Any, Shape], Ranks]
    parts: Callable[[Shape, Ranks, int | None], dict[Key, Part]]
    smoothed: bool = False
    order: int | None = None


PRESETS = {
    "nmf": Preset(CP, _cp_ranks, factors, order=2),
    "nsnmf": Preset(CP, _cp_ranks, factors, smoothed=True, order=2),
    "ntf": Preset(CP, _cp_ranks, factors),
    "nsntf": Preset(CP, _cp_ranks, factors, smoothed=True),
    "ntd": Preset(Tucker, _tucker_ranks, _tucker),
    "nsntd": Preset(Tucker, _tucker_ranks, _tucker, smoothed=True),
    "tt": Preset(Train, _train_ranks, _carriages),
    "triple": Preset(Tucker, _tucker_ranks, _tucker, order=3),
}


def build_model(
    name: str,
    shape: Shape,
    rank: Any,
    theta: float | None = None,
    core_rank: int | None = None,
    structure: Mapping[int, Dictionary | Templates] | None = None,
    dtype: Any = np.float64,
) -> Model:
    """Return the preset ``name`` for data of this shape, or raise with the reason."""
    name = choice(name, "model", PRESETS)
    preset = PRESETS[name]
    if preset.order not in (None, len(shape)):
        raise ValueError(
            f"model {name!r} needs data with {preset.order} modes, got shape {shape}; "
            "reshape the data, or use 'ntf' or 'ntd', which take any order"
        )
    ranks = preset.ranks(rank, shape)
    theta = DEFAULT_THETA * preset.smoothed if theta is None else number(theta, "theta", most=1)
    if theta and not preset.smoothed:
        raise ValueError(f"theta needs a smoothed model (nsnmf, nsntf or nsntd), not {name!r}")
    core_rank = _core_rank(core_rank, name, shape, ranks)
    return assemble_model(name, shape, ranks, theta, core_rank, structure or {}, dtype)


def recast(model: Model, shape: Shape, dtype: Any) -> Model:
    """Return ``model`` for data of another shape or precision."""
    spec = model.rank, model.theta, model.core_rank, model.structure
    return assemble_model(model.name, shape, *spec, dtype)


def assemble_model(
    name: str,
    shape: Shape,
    ranks: Ranks,
    theta: float = 0.0,
    core_rank: int | None = None,
    structure: Mapping[int, Dictionary | Templates] | None = None,
    dtype: Any = np.float64,
) -> Model:
    """Return the preset ``name`` with these ranks, which are taken as they are."""
    preset, order, dtype = PRESETS[name], len(shape), np.dtype(dtype)
    bare = preset.parts(shape, ranks, core_rank)
    structure = _add_structure(bare, structure or {}, order, dtype)
    parts = dict(bare)
    if preset.network is CP:
        parts[order - 1] = Weighted(parts[order - 1], ranks[0])
    for mode, r in enumerate(ranks):
        if theta and r is not None:
            cp = preset.network is CP
            matrix = (
                smoothing_extension(r, theta, order, mode) if cp else smoothing_matrix(r, theta)
            )
            parts[mode] = Multiplied(parts[mode], matrix.astype(dtype), axis=1)
    network = preset.network(order)
    return Model(name, shape, ranks, theta, core_rank, structure, dtype, network, parts, bare)


def _core_rank(core_rank: int | None, name: str, shape: Shape, ranks: Ranks) -> int | None:
    if name != "triple":
        if core_rank is not None:
            raise ValueError(f"core_rank belongs to the model 'triple', not {name!r}")
        return None
    if core_rank is not None:
        return whole_number(core_rank, "core_rank", least=1)
    # By default the three blocks hold about half the numbers of the dense core.
    sizes = [r or size for r, size in zip(ranks, shape, strict=True)]
    return max(2, round(sqrt(prod(sizes) / sum(sizes) / 2)))


def _add_structure(
    bare: dict[Key, Part], structure: Mapping[int, Any], order: int, dtype: np.dtype[Any]
) -> dict[int, Dictionary | Templates]:
    """Replace plain factors in ``bare`` by structured ones; return the checked structure."""
    if not isinstance(structure, Mapping):
        raise TypeError("structure must map mode numbers to a Dictionary or Templates")
    checked: dict[int, Dictionary | Templates] = {}
    for given, kind in structure.items():
        mode = as_mode(given, order, "a key of structure")
        what = f"structure[{mode}]"
        if not isinstance(kind, Dictionary | Templates):
            raise TypeError(f"{what} must be a Dictionary or Templates, got {type(kind).__name__}")
        if mode not in bare or len(shape := bare[mode].shape) != 2:
            raise ValueError(f"{what} needs a mode that has a factor matrix")
        array = nonnegative_array(kind.array, what).astype(dtype)
        leading = shape[:1] if isinstance(kind, Dictionary) else shape
        if array.shape[:-1] != leading or not array.any():
            raise ValueError(
                f"{what} must be a nonzero array of shape ({', '.join(map(str, leading))}, any), "
                f"got {array.shape}"
            )
        if isinstance(kind, Dictionary):
            bare[mode] = Multiplied(Plain(mode, (array.shape[1], shape[1])), array, axis=0)
        else:
            bare[mode] = Combined(mode, array)
        checked[mode] = type(kind)(array)
    return checked
