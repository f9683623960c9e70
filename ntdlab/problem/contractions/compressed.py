"""Dense data projected on its leading subspaces, as a cheap stand-in for least squares."""

from collections.abc import Generator, Sequence
from functools import partial
from math import prod
from typing import Any

import numpy as np

from ...algebra.arrays import Array, Blocks, Key
from ...algebra.memo import Memo
from ...algebra.products import mode_product
from ...models import Model
from ...models.tucker import Tucker
from ...storage.dense import Dense, Tiled
from ...storage.observations import Storage
from ...storage.tile import Preparation
from .dense import DenseContractions
from .interface import Crosses

LEAST_WORK = 1e7
"""Below this many multiplications in a pass, the passes are not what an iteration waits for."""
LEAST_RATIO = 3
"""Compression must leave at most this fraction of the cells, or its own passes cost more."""


def compressed_sizes(storage: Storage, model: Model) -> dict[int, int]:
    """Return the size to which to compress each mode; none, if compression would not pay."""
    if not isinstance(storage, Tiled):
        return {}
    sizes, widths = list(model.shape), {}
    for mode, shape in model.part_shapes.items():
        if isinstance(mode, int):
            widths[mode] = prod(shape) // sizes[mode]
    for mode in sorted(widths, key=lambda mode: sizes[mode]):
        target = widths[mode] + 10 + widths[mode] // 10
        # A basis costs as much to apply as the data does, unless the unfolding is wide.
        if 2 * target <= sizes[mode] <= prod(sizes) // sizes[mode]:
            sizes[mode] = target
    chosen = {n: size for n, size in enumerate(sizes) if size != model.shape[n]}
    cells, ends = prod(model.shape), {storage.axes[0], storage.axes[-1]}
    pays = cells * min(widths.values()) >= LEAST_WORK and cells >= LEAST_RATIO * prod(sizes)
    return chosen if pays and ends & chosen.keys() else {}


def compress(
    storage: Storage, sizes: dict[int, int], steps: int, rng: np.random.Generator
) -> Generator[None, None, Blocks]:
    """Return an orthogonal Tucker approximation of the data, made in ``2 steps + 1`` passes.

    This is subspace iteration from random bases. Only the pivot's step reads the data; the other
    modes are refined on what that pass leaves.
    """
    assert isinstance(storage, Tiled)
    shapes: dict[Key, Any] = {n: (storage.shape[n], size) for n, size in sizes.items()}
    shapes["core"] = tuple(sizes.get(n, size) for n, size in enumerate(storage.shape))
    passes = DenseContractions(storage, Tucker(len(storage.shape)), shapes)
    (pivot,), _ = passes.split
    others = [mode for mode in sizes if mode != pivot]
    modes = [*others, *[pivot, *others] * steps]
    return subspace_iteration(passes, shapes, modes, storage.dtype, rng)


def subspace_iteration(
    passes: Crosses,
    shapes: dict[Key, Any],
    modes: Sequence[Key],
    dtype: Any,
    rng: np.random.Generator,
) -> Generator[None, None, Blocks]:
    """Return Tucker parts of these ``shapes``, having refined the bases of ``modes`` in turn.

    Each step is ``U <- orth(X_(n) X_(n)^T U)`` on the data projected on the other bases, which is
    a power step (Halko, Martinsson & Tropp, 2011). It yields after each, to let a run stop there.
    """
    parts = {k: rng.standard_normal(s).astype(dtype) for k, s in shapes.items() if k != "core"}
    parts["core"] = np.broadcast_to(dtype.type(0), shapes["core"])
    for mode in modes:
        parts = {**parts, "core": passes.cross(parts, "core")}
        basis = np.linalg.qr(passes.cross(parts, mode).astype(float))[0]
        parts = {**parts, mode: np.asfortranarray(basis, dtype)}
        yield
    return {**parts, "core": np.ascontiguousarray(passes.cross(parts, "core"))}


class CompressedContractions:
    """``L*(x)`` for the approximation from `compress`, by way of its small core."""

    def __init__(self, approximation: Blocks, model: Model) -> None:
        self._bases = {mode: basis for mode, basis in approximation.items() if mode != "core"}
        core, self._axis = approximation["core"], model.network.mode_axis
        shapes: dict[Key, Any] = {key: list(shape) for key, shape in model.part_shapes.items()}
        for mode, basis in self._bases.items():
            shapes[mode][self._axis] = basis.shape[1]
        small = Dense(core, None, Preparation(core.dtype.name))
        self._passes, self._memo = DenseContractions(small, model.network, shapes), Memo()
        self.work: float = self._passes.work

    def cross(self, parts: Blocks, key: Key) -> Array:
        projected = {
            mode: self._memo(
                mode, (parts[mode],), partial(mode_product, parts[mode], basis.T, self._axis)
            )
            for mode, basis in self._bases.items()
        }
        cross = self._passes.cross(parts | projected, key)
        return mode_product(cross, self._bases[key], self._axis) if key in self._bases else cross
