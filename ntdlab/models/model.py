"""A model: a network together with the parts that fill it."""

from dataclasses import dataclass, field
from functools import cached_property
from math import prod
from typing import Any

import numpy as np

from ..algebra.arrays import Array, Blocks, Key
from ..checks.arguments import as_mode
from .cp import CP, WEIGHTS
from .family import ModelFamily
from .network import Bond, Network
from .parts import Dictionary, Identity, Part, Templates


@dataclass(frozen=True, eq=False)
class Model:
    """The shape of a decomposition, without its numbers.

    Attributes:
        name: The name of its family, such as ``"nsntd"``.
        shape: The shape of the data.
        rank: One per mode (``None`` for a mode left whole), or a train's inner ranks.
        theta: The smoothing.
        core_rank: The inner rank of a triple-decomposed core.
        structure: The dictionary or templates of each structured factor, by mode.
        dtype: The precision of the blocks.
        network: How the parts combine.
        parts: The network's arrays, as maps from the blocks.
        bare: The same maps before smoothing and weights: the core and factors that users see.
        family: What it was built from.
    """

    name: str
    shape: tuple[int, ...]
    rank: tuple[int | None, ...]
    theta: float
    core_rank: int | None
    structure: dict[int, Dictionary | Templates] = field(repr=False)
    dtype: np.dtype[Any] = field(repr=False)
    network: Network = field(repr=False)
    parts: dict[Key, Part] = field(repr=False)
    bare: dict[Key, Part] = field(repr=False)
    family: ModelFamily = field(repr=False)

    @cached_property
    def shapes(self) -> dict[Key, tuple[int, ...]]:
        """The shape of every block, in the order of a sweep: modes first, then the core."""
        return {key: shape for part in self.parts.values() for key, shape in part.shapes.items()}

    @cached_property
    def owner(self) -> dict[Key, Key]:
        """The part that each block belongs to."""
        return {key: name for name, part in self.parts.items() for key in part.shapes}

    @cached_property
    def part_shapes(self) -> dict[Key, tuple[int, ...]]:
        """The shape of every array of the network."""
        return {name: part.shape for name, part in self.parts.items()}

    @cached_property
    def is_direct(self) -> bool:
        """Whether the blocks are the network's arrays as they stand."""
        return all(type(part) is Identity and part.key == n for n, part in self.parts.items())

    @property
    def is_cp(self) -> bool:
        """Whether this is a sum of rank-one tensors, so that all modes share their components."""
        return isinstance(self.network, CP)

    @property
    def redundant(self) -> tuple[Key, ...]:
        """The blocks that add no freedom to the model: CP's weights, where it has them."""
        return (WEIGHTS,) if self.is_cp and WEIGHTS in self.shapes else ()

    @property
    def n_parameters(self) -> int:
        """How many numbers store the model."""
        return sum(prod(shape) for key, shape in self.shapes.items() if key not in self.redundant)

    def assemble(self, blocks: Blocks) -> Blocks:
        """Return the network's arrays."""
        return {name: part.assemble(blocks) for name, part in self.parts.items()}

    def reconstruct(self, blocks: Blocks) -> Array:
        """Return the model's tensor."""
        return self.network.reconstruct(self.assemble(blocks))

    def totals(self, blocks: Blocks, parts: Blocks, key: Key) -> Array:
        """Return ``L*`` of a tensor of ones, in the shape of the block."""
        name = self.owner[key]
        totals = np.broadcast_to(self.network.totals(parts, name), parts[name].shape)
        return self.parts[name].pull_back(blocks, key, totals)

    def total(self, blocks: Blocks) -> float:
        """Return the sum of the model's tensor, without forming it."""
        parts = self.assemble(blocks)
        name = min(parts, key=lambda name: parts[name].size)
        return float((self.network.totals(parts, name) * parts[name]).sum(dtype=float))

    def has_rows(self, key: Key) -> bool:
        """Whether each slice of the data depends on its own row of this block and on no other."""
        is_own = isinstance(key, int) and self.owner.get(key) == key
        return is_own and self.parts[key].keeps_rows

    def slice_axis(self, mode: int) -> tuple[Key, int] | None:
        """Return the block and axis whose slices belong to the data's slices along ``mode``."""
        name, axis = self.network.slice_axis(self.parts, mode)
        return self.bare[name].end(axis)

    @cached_property
    def bonds(self) -> list[Bond]:
        """The component indices that can be reordered; templates fix theirs."""
        bonds: list[Any] = [
            tuple(self.bare[k].end(axis) if k in self.bare else (k, axis) for k, axis in bond)
            for bond in self.network.bonds({*self.parts, *self.shapes})
        ]
        return [bond for bond in bonds if all(bond)]

    @property
    def scalable_bonds(self) -> list[Bond]:
        """The `bonds` along which each component's scale is arbitrary; smoothing ties them."""
        return [] if self.theta else self.bonds

    def as_key(self, key: Any, name: str) -> Key:
        """Return ``key`` as the name of one of the blocks, or raise an error about ``name``."""
        key = key if isinstance(key, str) else as_mode(key, len(self.shape), f"a key of {name}")
        if key not in self.shapes:
            known = ", ".join(map(repr, self.shapes))
            raise ValueError(f"{name} names the block {key!r}, but this model's blocks are {known}")
        return key
