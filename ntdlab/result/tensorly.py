"""To TensorLy's types. The way back needs no code: they unpack as ``init``."""

from typing import Any

import numpy as np
from tensorly.cp_tensor import CPTensor
from tensorly.tt_tensor import TTTensor
from tensorly.tucker_tensor import TuckerTensor

from ..fit import Fit


def to_tensorly(fit: Fit) -> Any:
    """Return the fit's network with smoothing folded in; nsNTF gains a component (eq. 30)."""
    model = fit.model
    if model.has_weights and not model.theta:
        return CPTensor((fit.core.copy(), [factor.copy() for factor in fit.factors]))
    parts = {key: part.copy() for key, part in model.assemble(fit.learned).items()}
    factors = [
        parts[mode] if mode in parts else np.eye(size, dtype=model.dtype)
        for mode, size in enumerate(model.shape)
    ]
    if model.has_weights:
        return CPTensor((np.ones(factors[0].shape[1], model.dtype), factors))
    return TuckerTensor((parts["core"], factors)) if "core" in parts else TTTensor(factors)
