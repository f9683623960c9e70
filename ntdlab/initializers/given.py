"""A start that the user supplies."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from ..algebra.arrays import Blocks
from ..checks.arguments import nonnegative_array
from ..models import Model
from .tensorly import blocks_from_tensorly


def given_blocks(init: Any, model: Model, may_vanish: bool = False) -> Blocks:
    """Return the checked blocks in a ``(core, factors)`` pair or a mapping by block.

    A block may be left out, or None, to have it drawn at random.
    """
    if hasattr(init, "factors"):
        init = blocks_from_tensorly(init, model)
    if not isinstance(init, Mapping):
        try:
            core, factors = init
            init = {**dict(enumerate(factors)), "core": core}
        except (TypeError, ValueError):
            raise TypeError(
                "init must be the name of an initialiser, a function, a (core, factors) pair or "
                f"an earlier fit; got {type(init).__name__}"
            ) from None
        if len(init) - 1 != len(model.shape):
            raise ValueError(f"init has {len(init) - 1} factors for {len(model.shape)} modes")
    blocks = {}
    for key, block in init.items():
        if block is None:
            continue
        what = f"init's factor {key}" if isinstance(key, int) else f"init's {key}"
        array, shape = nonnegative_array(block, what), model.shapes.get(key)
        if array.shape != shape:
            needed = f"needs {shape}" if shape else "has no such block"
            raise ValueError(f"{what} has shape {array.shape}, but this model {needed}")
        if not (may_vanish or array.any()):
            raise ValueError(f"{what} is all zeros, which no solver can leave")
        blocks[key] = np.asfortranarray(array) if array.ndim == 2 else array
    return blocks
