"""The contract of a `ModelFamily`."""

from typing import Any

import numpy as np

from ..algebra.arrays import Blocks, Key
from ..algebra.memo import Memo
from ..models import Model, ModelFamily, build_model
from .trials import SHAPE, positive_data, require, start_and_fit, storages


def check_model(family: str | ModelFamily, rank: Any = 2, shape: tuple[int, ...] = SHAPE) -> None:
    """Check each block's linearity, adjoint and Gram operator, and fit every storage and loss."""
    model, rng = build_model(family, shape, rank), np.random.default_rng(0)
    blocks = {key: rng.random(own) for key, own in model.shapes.items()}
    for key in blocks:
        _check_block(model, blocks, key, rng)
    x = positive_data(shape)
    for loss in ("ls", "kl"):
        for storage, data, options, weights in storages(x):
            start, fit = start_and_fit(data, family, rank, loss=loss, **options)
            total = np.sum(weights * fit.loss_function.value(x, fit.reconstruct()))
            require(
                np.isclose(fit.loss, total), f"its {loss} loss on {storage} must be the true one"
            )
            require(fit.loss < start.loss, f"a fit must descend under {loss} on {storage}")


def _check_block(model: Model, blocks: Blocks, key: Key, rng: np.random.Generator) -> None:
    name = model.owner[key]
    part, (first, second) = model.parts[name], rng.random((2, *blocks[key].shape))
    one, two, both = (
        model.reconstruct({**blocks, key: b}) for b in (first, second, first + 2 * second)
    )
    require(np.allclose(both, one + 2 * two), f"the model must be linear in block {key!r}")
    array = rng.random(part.shape)
    forward = np.sum(part.assemble({**blocks, key: first}) * array)
    backward = np.sum(first * part.pull_back(blocks, key, array))
    require(np.isclose(forward, backward), f"pull_back must be assemble's adjoint for {key!r}")
    gram = part.gram(blocks, key, model.network.gram(model.assemble(blocks), name, Memo()))
    require(
        np.isclose(np.sum(first * gram(second)), np.sum(one * two)), f"gram is wrong for {key!r}"
    )
