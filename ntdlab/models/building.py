"""From a family, a shape and a rank to a `Model`."""

from collections.abc import Mapping
from math import prod, sqrt
from typing import Any

import numpy as np

from ..algebra.arrays import Key
from ..checks.arguments import as_mode, nonnegative_array, number, whole_number
from .cp import CP, WEIGHTS
from .family import ModelFamily, Ranks, Shape
from .model import Model
from .parts import Combined, Dictionary, Identity, Multiplied, Part, Templates, Weighted
from .presets import PRESETS, as_family
from .smoothing import smoothing_extension, smoothing_matrix

DEFAULT_THETA = 0.5
"""The middle of its range."""


def build_model(
    family: str | ModelFamily,
    shape: Shape,
    rank: Any,
    theta: float | None = None,
    core_rank: int | None = None,
    structure: Mapping[int, Dictionary | Templates] | None = None,
    dtype: Any = np.float64,
) -> Model:
    """Return the model for data of this shape, or raise with the reason."""
    name, preset = as_family(family)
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
    return assemble_model(preset, shape, ranks, theta, core_rank, structure or {}, dtype)


def recast(model: Model, shape: Shape | None = None, dtype: Any = None, **changes: Any) -> Model:
    """Return ``model`` with another shape, precision, or other arguments of `assemble_model`."""
    arguments: dict[str, Any] = {
        "ranks": model.rank,
        "theta": model.theta,
        "core_rank": model.core_rank,
        "structure": model.structure,
        "dtype": dtype or model.dtype,
        "weighted": bool(model.redundant),
    }
    return assemble_model(model.family, shape or model.shape, **arguments | changes)


def assemble_model(
    family: str | ModelFamily,
    shape: Shape,
    ranks: Ranks,
    theta: float = 0.0,
    core_rank: int | None = None,
    structure: Mapping[int, Dictionary | Templates] | None = None,
    dtype: Any = np.float64,
    weighted: bool = True,
) -> Model:
    """Return the model with these ranks, taken as they are. CP has weights if ``weighted``."""
    (name, preset), order, dtype = as_family(family), len(shape), np.dtype(dtype)
    bare = dict(preset.parts(shape, ranks, core_rank))
    _check_keys(name, bare, reserved=[WEIGHTS] if preset.network is CP else [])
    structure = _add_structure(bare, structure or {}, order, dtype)
    parts = dict(bare)
    if preset.network is CP and weighted:
        parts[order - 1] = Weighted(parts[order - 1], bare[order - 1].shape[1])
    for mode, r in enumerate(ranks):
        if theta and r is not None:
            cp = preset.network is CP
            matrix = (
                smoothing_extension(r, theta, order, mode) if cp else smoothing_matrix(r, theta)
            )
            parts[mode] = Multiplied(parts[mode], matrix.astype(dtype), axis=1)
    network = preset.network(order)
    return Model(
        name, shape, ranks, theta, core_rank, structure, dtype, network, parts, bare, preset
    )


def _check_keys(name: str, parts: dict[Key, Part], reserved: list[Key]) -> None:
    keys = reserved + [key for part in parts.values() for key in part.shapes]
    if shared := [key for key in keys if keys.count(key) > 1]:
        raise ValueError(
            f"two parts of the model {name!r} use the block {shared[0]!r}, so it would not be "
            "linear in that block; give each part blocks of its own"
        )


def _core_rank(core_rank: int | None, name: str, shape: Shape, ranks: Ranks) -> int | None:
    if core_rank is not None:
        if name != "triple" and name in PRESETS:
            raise ValueError(f"core_rank belongs to the model 'triple', not {name!r}")
        return whole_number(core_rank, "core_rank", least=1)
    if name != "triple":
        return None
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
            bare[mode] = Multiplied(Identity(mode, (array.shape[1], shape[1])), array, axis=0)
        else:
            bare[mode] = Combined(mode, array)
        checked[mode] = type(kind)(array)
    return checked
