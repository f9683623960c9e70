"""Fixing the scale and the order of components, which the data leaves open."""

from collections.abc import Collection
from dataclasses import dataclass

import numpy as np

from ..algebra.arrays import Array, Blocks, Key, on_axis, other_axes
from ..checks.arguments import choice
from . import Model
from .network import Bond


@dataclass(frozen=True)
class Scaling:
    """A convention for where a model keeps its scale.

    Attributes:
        norm: What is 1 for each column of the other blocks: ``"l2"``, or ``"l1"``, its sum.
        carrier: The block that takes the scale: a mode, or ``"core"`` (CP's weights).
        when: ``"end"`` or ``"sweep"`` to rescale then, which never changes the reconstruction;
            ``"projection"`` to make the norms constraints.
    """

    norm: str = "l2"
    carrier: Key = "core"
    when: str = "end"

    def __post_init__(self) -> None:
        object.__setattr__(self, "norm", choice(self.norm, "norm", ("l1", "l2")))
        object.__setattr__(self, "when", choice(self.when, "when", ("end", "sweep", "projection")))

    def rescale(self, model: Model, blocks: Blocks, pinned: Collection[Key] = ()) -> Blocks:
        """Return the same model in this scale. The ``pinned`` blocks stay as they are.

        Smoothing mixes the columns, so a smoothed block has one scale only: that which makes its
        columns' norms 1 on average.
        """
        blocks = dict(blocks)
        for bond in sorted(
            model.bonds, key=lambda bond: self.carrier in dict(bond).keys() - {"core"}
        ):
            movable = {key: axis for key, axis in bond if key not in pinned}
            if not movable:
                continue
            sink = self.carrier if self.carrier in movable else list(movable)[-1]
            sink_axis = movable.pop(sink)
            for key, axis in movable.items():
                norms = slice_norms(blocks[key], axis, self.norm)
                if model.theta:
                    norms = np.full_like(norms, norms.mean())
                blocks[key] = scaled_along(blocks[key], 1 / np.where(norms > 0, norms, 1), axis)
                blocks[sink] = scaled_along(blocks[sink], norms, sink_axis)
        return blocks


def slice_norms(block: Array, axis: int, norm: str = "l2") -> Array:
    """Return the norm of each slice along ``axis``, in float64 and without overflow."""
    peak = float(block.max()) or 1.0
    unit, others = block.astype(float) / peak, other_axes(block.ndim, axis)
    return peak * (unit.sum(others) if norm == "l1" else np.sqrt((unit * unit).sum(others)))


def sort_components(
    model: Model, blocks: Blocks, kept: Collection[Key] = (), like: Blocks | None = None
) -> Blocks:
    """Return the same model with components by decreasing size, bar those of ``kept`` blocks.

    With ``like``, the sizes are those there, and ``blocks`` may lack blocks or broadcast to them.
    """
    blocks, like = dict(blocks), like or blocks
    for bond in model.bonds:
        if any(key in kept for key, _ in bond):
            continue
        order = np.argsort(-_log_sizes(like, bond), kind="stable")
        ends = [(k, axis) for k, axis in bond if k in blocks and blocks[k].shape[axis] > 1]
        blocks.update({key: blocks[key].take(order, axis) for key, axis in ends})
    return blocks


def _log_sizes(blocks: Blocks, bond: Bond) -> Array:
    with np.errstate(divide="ignore"):
        return sum(np.log(slice_norms(blocks[key], axis)) for key, axis in bond)


def scaled_along(block: Array, factors: Array, axis: int) -> Array:
    """Return ``block`` with each slice along ``axis`` multiplied by its factor."""
    return (block * on_axis(factors, axis, block.ndim)).astype(block.dtype)
