"""A model: a network together with the parts that fill it."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

import numpy as np

from ..algebra.arrays import Array, Blocks, Key
from .cp import CP
from .network import Bond, Network
from .parts import Dictionary, Part, Plain, Templates


@dataclass(frozen=True, eq=False)
class Model:
    """The shape of a decomposition, without its numbers.

    Attributes:
        name: The preset, such as ``"nsntd"``.
        shape: The shape of the data.
        rank: One per mode (``None`` for a mode left whole), or a train's inner ranks.
        theta: The smoothing.
        core_rank: The inner rank of a triple-decomposed core.
        structure: The dictionary or templates of each structured factor, by mode.
        dtype: The precision of the blocks.
        network: How the parts combine.
        parts: The network's arrays, as maps from the blocks.
        bare: The same maps before smoothing and weights: the core and factors that users see.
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

    def is_plain(self, blocks: Blocks) -> bool:
        """Whether these blocks are the network's arrays as they stand."""
        return self._is_bare and len(blocks) == len(self.parts)

    @cached_property
    def _is_bare(self) -> bool:
        return not self.theta and all(isinstance(part, Plain) for part in self.bare.values())

    @property
    def has_weights(self) -> bool:
        """Whether the core is a vector of weights, which adds no freedom to the model."""
        return isinstance(self.network, CP)

    @property
    def n_parameters(self) -> int:
        """How many numbers store the model."""
        redundant = "core" if self.has_weights else None
        return sum(int(np.prod(shape)) for key, shape in self.shapes.items() if key != redundant)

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
        return isinstance(key, int) and key not in self.structure

    def bonds(self, blocks: Blocks) -> list[Bond]:
        """Return the component indices that can be reordered; templates fix theirs."""
        bonds: list[Any] = [
            tuple(self.bare[k].end(axis) if k in self.bare else (k, axis) for k, axis in bond)
            for bond in self.network.bonds(blocks)
        ]
        return [bond for bond in bonds if all(bond)]
