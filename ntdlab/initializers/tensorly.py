"""A start from one of TensorLy's types, which hold a network's arrays and not the blocks."""

from typing import Any

import numpy as np

from ..algebra.arrays import Array, Blocks, as_host_array
from ..algebra.products import mode_product
from ..checks.arguments import nonnegative_array
from ..models import Model, recast
from .embedding import blocks_from_parts

SOURCE = "ntdlab_blocks"
"""The attribute in which `Fit.to_tensorly` leaves the blocks that it started from."""


def blocks_from_tensorly(decomposition: Any, model: Model) -> Blocks:
    """Return the blocks that give this tensor in ``model``, for `given_blocks` to check."""
    parts: Blocks = dict(enumerate(map(as_host_array, decomposition.factors)))
    if len(parts) != len(model.shape):
        raise ValueError(f"init has {len(parts)} factors for {len(model.shape)} modes")
    core: Any = getattr(decomposition, "core", getattr(decomposition, "weights", None))
    if core is not None:
        parts["core"] = as_host_array(core)
    if "core" in model.parts and np.ndim(parts.get("core", 0)) == len(model.shape):
        for mode in (n for n in range(len(model.shape)) if n not in model.parts):
            parts["core"] = mode_product(parts["core"], parts.pop(mode), mode)
    unweighted, arrays = recast(model, dtype=float, weighted=False), dict(parts)
    if model.is_cp and np.shape(parts.get("core", 0)) == parts[0].shape[1:]:
        arrays[len(model.shape) - 1] = parts[len(model.shape) - 1] * arrays.pop("core")
    if unweighted.is_direct or {k: a.shape for k, a in arrays.items()} != model.part_shapes:
        return parts
    arrays = {key: nonnegative_array(array, "init").astype(float) for key, array in arrays.items()}
    source = getattr(decomposition, SOURCE, {})
    if {key: block.shape for key, block in source.items()} == model.shapes:
        assembled = model.assemble(source)
        if all(_agree(assembled[key], array) for key, array in arrays.items()):
            return source
    return blocks_from_parts(unweighted, arrays, seed=0)


def _agree(a: Array, b: Array) -> bool:
    return bool(np.abs(a - b).max() <= 1e-5 * b.max())
