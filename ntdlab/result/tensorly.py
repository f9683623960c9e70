"""To TensorLy's types. ``initializers/tensorly.py`` is the way back."""

from typing import Any

import numpy as np
import tensorly
from tensorly.cp_tensor import CPTensor
from tensorly.tt_tensor import TTTensor
from tensorly.tucker_tensor import TuckerTensor

from ..initializers.tensorly import SOURCE
from .decomposition import Decomposition


def to_tensorly(fit: Decomposition) -> Any:
    """Return the fit's network in TensorLy's current backend, with any smoothing folded in.

    nsNTF gains a component (Kim & Choi, eq. 30).
    """
    model = fit.model
    parts = model.assemble(fit.learned)
    if model.is_cp and not model.theta:
        parts = {**dict(enumerate(fit.factors)), "core": fit.core}
    elif model.is_cp:
        parts["core"] = np.ones(parts[0].shape[1], model.dtype)
    for mode, size in enumerate(model.shape):
        parts[mode] = parts[mode] if mode in parts else np.eye(size, dtype=model.dtype)
    arrays = {key: tensorly.tensor(np.array(part, order="C")) for key, part in parts.items()}
    factors = [arrays[mode] for mode in range(len(model.shape))]
    if "core" not in arrays:
        converted = TTTensor(factors)
    else:
        converted = (CPTensor if model.is_cp else TuckerTensor)((arrays["core"], factors))
    setattr(converted, SOURCE, fit.blocks())
    return converted
