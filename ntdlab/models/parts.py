"""Parts: the maps from learned blocks to the arrays of a network, each linear in every block."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import numpy as np

from ..algebra.arrays import Array, Blocks, Key
from ..algebra.kronecker import Kronecker
from ..algebra.products import from_front, mode_product, to_front, unfold
from .cp import WEIGHTS


@dataclass(frozen=True, eq=False)
class Dictionary:
    """Make a mode's factor ``B = D C`` for the given (size, atoms) ``D``, and learn ``C``."""

    array: Array


@dataclass(frozen=True, eq=False)
class Templates:
    """Make a mode's factor ``B[j, r] = sum_k T[j, r, k] b[k]`` for the given ``T``; learn ``b``."""

    array: Array


class Part(ABC):
    """A map ``P`` from one or more blocks to one array of the network, linear in each block."""

    shape: tuple[int, ...]
    shapes: dict[Key, tuple[int, ...]]
    """The shapes of the blocks that it is made from."""
    keeps_rows = False
    """Whether each row of the array is made from the same row of its block, by one map for all."""

    @abstractmethod
    def assemble(self, blocks: Blocks) -> Array:
        """Return ``P(blocks)``."""

    @abstractmethod
    def pull_back(self, blocks: Blocks, key: Key, array: Array) -> Array:
        """Return ``P* array``, with P seen as a function of ``blocks[key]``."""

    @abstractmethod
    def gram(self, blocks: Blocks, key: Key, outer: Kronecker) -> Kronecker:
        """Return ``P* outer P``."""

    def end(self, axis: int) -> tuple[Key, int] | None:
        """Return the block and axis whose slices scale and permute this array's along ``axis``.

        Without one, those components keep their scale and order.
        """
        return None


class Identity(Part):
    """The block itself."""

    keeps_rows = True

    def __init__(self, key: Key, shape: tuple[int, ...]) -> None:
        self.key, self.shape, self.shapes = key, shape, {key: shape}

    def assemble(self, blocks: Blocks) -> Array:
        return blocks[self.key]

    def pull_back(self, blocks: Blocks, key: Key, array: Array) -> Array:
        return array

    def gram(self, blocks: Blocks, key: Key, outer: Kronecker) -> Kronecker:
        return outer

    def end(self, axis: int) -> tuple[Key, int]:
        return self.key, axis


class Multiplied(Part):
    """Another part times a fixed matrix along one axis: a smoothing matrix or a dictionary."""

    def __init__(self, inner: Part, matrix: Array, axis: int) -> None:
        self.inner, self.matrix, self.axis, self.shapes = inner, matrix, axis, inner.shapes
        self.shape = (*inner.shape[:axis], len(matrix), *inner.shape[axis + 1 :])
        self.keeps_rows = inner.keeps_rows and (axis, len(self.shape)) == (1, 2)

    def assemble(self, blocks: Blocks) -> Array:
        return mode_product(self.inner.assemble(blocks), self.matrix, self.axis)

    def pull_back(self, blocks: Blocks, key: Key, array: Array) -> Array:
        return self.inner.pull_back(blocks, key, mode_product(array, self.matrix.T, self.axis))

    def gram(self, blocks: Blocks, key: Key, outer: Kronecker) -> Kronecker:
        return self.inner.gram(blocks, key, outer.through(self.matrix, self.axis))

    def end(self, axis: int) -> tuple[Key, int] | None:
        return None if axis == self.axis else self.inner.end(axis)


class Weighted(Part):
    """A CP factor whose columns are multiplied by the weights, a block of their own."""

    def __init__(self, inner: Part, rank: int) -> None:
        self.inner, self.shape, self.shapes = inner, inner.shape, {**inner.shapes, WEIGHTS: (rank,)}
        self.keeps_rows = inner.keeps_rows

    def assemble(self, blocks: Blocks) -> Array:
        return self.inner.assemble(blocks) * blocks[WEIGHTS]

    def pull_back(self, blocks: Blocks, key: Key, array: Array) -> Array:
        if key == WEIGHTS:
            return (array * self.inner.assemble(blocks)).sum(axis=0)
        return self.inner.pull_back(blocks, key, array * blocks[WEIGHTS])

    def gram(self, blocks: Blocks, key: Key, outer: Kronecker) -> Kronecker:
        if key == WEIGHTS:
            factor = self.inner.assemble(blocks)
            return Kronecker((factor.T @ factor * outer.matrices[1],))
        return self.inner.gram(blocks, key, outer.through(np.diag(blocks[WEIGHTS]), 1))


class Combined(Part):
    """A factor that is a combination of given matrices, ``sum_k T[:, :, k] b[k]``."""

    def __init__(self, key: Key, templates: Array) -> None:
        self.key, self.templates = key, templates
        self.shape, self.shapes = templates.shape[:2], {key: templates.shape[2:]}

    def assemble(self, blocks: Blocks) -> Array:
        return self.templates @ blocks[self.key]

    def pull_back(self, blocks: Blocks, key: Key, array: Array) -> Array:
        return np.tensordot(array, self.templates, 2)

    def gram(self, blocks: Blocks, key: Key, outer: Kronecker) -> Kronecker:
        applied = mode_product(self.templates, outer.matrices[1], 1)
        return Kronecker((np.tensordot(self.templates, applied, ((0, 1), (0, 1))),))


class Triple(Part):
    """A core ``S[i, j, k] = sum_pqs B0[i, q, s] B1[j, p, s] B2[k, p, q]`` (Qi et al., 2020)."""

    KEYS = ("core0", "core1", "core2")
    _OTHER_TWO = ((1, 1), (1, 2), (2, 2))
    """For each mode, the axes that the other two blocks share."""

    def __init__(self, sizes: tuple[int, ...], rank: int) -> None:
        self.shape = sizes
        self.shapes = {key: (size, rank, rank) for key, size in zip(self.KEYS, sizes, strict=True)}

    def assemble(self, blocks: Blocks) -> Array:
        return np.tensordot(blocks["core0"], self._others(blocks, 0), 2)

    def pull_back(self, blocks: Blocks, key: Key, array: Array) -> Array:
        mode = self.KEYS.index(key)
        return np.tensordot(to_front(array, mode), self._others(blocks, mode), ((1, 2), (2, 3)))

    def gram(self, blocks: Blocks, key: Key, outer: Kronecker) -> Kronecker:
        mode = self.KEYS.index(key)
        others = self._others(blocks, mode)
        others = from_front(others.reshape(-1, *others.shape[2:]), mode)
        rest = Kronecker(tuple(None if n == mode else m for n, m in enumerate(outer.matrices)))
        return Kronecker(
            (outer.matrices[mode], unfold(others, mode) @ unfold(rest(others), mode).T)
        )

    def end(self, axis: int) -> tuple[Key, int]:
        return self.KEYS[axis], 0

    def _others(self, blocks: Blocks, mode: int) -> Array:
        """Return the product of the two blocks of the other modes, shaped (R, R, size, size)."""
        first, second = (blocks[key] for key in self.KEYS if key != self.KEYS[mode])
        return np.tensordot(first, second, self._OTHER_TWO[mode]).transpose(3, 1, 0, 2)
