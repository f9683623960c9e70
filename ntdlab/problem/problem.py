"""The objective, seen one block at a time."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from functools import partial
from math import prod, sqrt
from typing import Any, NamedTuple

import numpy as np

from ..algebra.arrays import Array, Blocks, Key, inner
from ..algebra.kronecker import Kronecker
from ..algebra.memo import Memo
from ..algebra.threads import borrow_blas_threads
from ..checks.memory import require_memory
from ..losses.beta import Loss
from ..models import Model
from ..regularizers.constraints import NONNEGATIVE, Constraint
from ..storage.entries import Entries, SliceGroup
from ..storage.observations import Storage
from ..storage.summary import Summary
from .compressed import CompressedContractions
from .dense import DenseContractions
from .quadratic import Quadratic
from .request import Request
from .weighted import WeightedContractions


@dataclass(frozen=True)
class Terms:
    """What a free block adds to the loss: ``l1 sum(B) + l2 ||B||^2 / 2``, within a set."""

    constraint: Constraint = NONNEGATIVE
    l1: float = 0.0
    l2: float = 0.0

    def penalty(self, block: Array) -> float:
        return self.l1 * float(block.sum(dtype=float)) + self.l2 * inner(block, block) / 2


class Score(NamedTuple):
    """The loss with its penalties, and ``||x - model|| / ||x||`` over the observed cells."""

    loss: float
    relative_error: float


class Problem:
    """Minimise ``loss(x, model(blocks))`` plus penalties over the free blocks.

    The model is linear in each block, ``model = L(block)``. That gives the rules two views which
    hide the model, the loss and the storage: `gradient` and, for least squares, `quadratic`.

    Attributes:
        free: The terms of each block to be learned, in the order of a sweep.
    """

    def __init__(
        self,
        storage: Storage,
        summary: Summary,
        model: Model,
        beta: float,
        free: dict[Key, Terms],
        approximation: Blocks | None = None,
    ) -> None:
        """With an ``approximation`` from `compress`, that stands in for the data."""
        self.storage, self.summary, self.model, self.free = storage, summary, model, free
        precision: Any = np.finfo(storage.dtype.name)
        self.loss = Loss(beta, floor=float(precision.tiny) ** (1 / 3) * summary.peak)
        self.sparse = isinstance(storage, Entries)
        self.fill = summary.weight / prod(storage.shape)
        """The mean weight of a cell."""
        self.plain = beta == 2 and not storage.weighted
        """Whether this is least squares without weights."""
        self.passes = self._contractions(approximation)
        self._weighted = self._weighted_contractions()
        self.exact = self.plain or self._weighted is not None
        """Whether `quadratic` is the loss itself."""
        self._memo = Memo()
        self._penalised = {key: terms for key, terms in free.items() if terms.l1 or terms.l2}
        self._first, *_ = free
        *_, self._last = free
        self._cancels = 0.0 if approximation else sqrt(precision.eps) * summary.squares

        def request(kind: Any, dense_background: float) -> Request:
            background = storage.background if self.sparse else dense_background
            return Request(kind, self.loss, storage.weighted, background, self.sparse)

        self._gradient = request("gradient", float(beta == 1 and not storage.weighted))
        self._imputed = request("imputed", 1.0)
        self._opening = self._nothing = request("none", 0.0)

    def _contractions(self, approximation: Blocks | None) -> Any:
        if approximation:
            return CompressedContractions(approximation, self.model)
        kind: Any = DenseContractions
        if self.sparse:
            from .sparse import SparseContractions as kind
        return kind(self.storage, self.model.network, self.model.part_shapes)

    def _weighted_contractions(self) -> WeightedContractions | None:
        model, storage = self.model, self.storage
        if isinstance(storage, Entries) or not storage.weighted or self.loss.beta != 2:
            return None
        if not model.has_weights or model.structure or "core" in self.free:
            return None
        return passes if (passes := WeightedContractions(storage, model)).pays else None

    @property
    def pass_work(self) -> float:
        """About how many multiplications the passes of a sweep make."""
        return float((self._weighted or self.passes).work)

    @property
    def block_work(self) -> float:
        """About how many multiplications the rest of a sweep is worth, with Python's overhead."""
        return sum(3e6 + 8 * self.descent_work(key) for key in self.free)

    def descent_work(self, key: Key) -> float:
        """About how many multiplications one round of coordinate descent on this block is worth."""
        shape = self.model.shapes[key]
        return prod(shape) * (shape[-1] if len(shape) < 3 else 3 * sum(shape))

    def require_memory(self, job: str, advice: str) -> None:
        """Refuse a problem whose passes, blocks and Gram matrices cannot fit in memory."""
        shapes = [*self.model.shapes.values()]
        widest = max(shape[-1] for key, shape in self.model.shapes.items() if key != "core")
        numbers = 10 * sum(map(prod, shapes)) + (len(shapes) + 2) * widest**2
        require_memory(self.passes.workspace + numbers * self.storage.dtype.itemsize, job, advice)

    def threads(self) -> AbstractContextManager[None]:
        """Return the context to solve in: only plain dense products are left to the BLAS's pool."""
        return nullcontext() if self.plain and not self.sparse else borrow_blas_threads()

    def parts(self, blocks: Blocks) -> Blocks:
        """Return the network's arrays, each the same object for as long as its blocks are."""
        if self.model.is_plain(blocks):
            return blocks
        return {
            name: self._memo(name, [*map(blocks.get, part.shapes)], partial(part.assemble, blocks))
            for name, part in self.model.parts.items()
        }

    def quadratic(self, blocks: Blocks, key: Key) -> Quadratic:
        """Return the least-squares problem of one block.

        Unless `exact`, it is that of the data imputed from the model, which lies above the true
        loss and touches it at the model, so that lowering one lowers the other.
        """
        if self.exact:
            others = _others(blocks, key)
            return self._memo(("quadratic", key), others, lambda: self._quadratic(blocks, key))
        return self._quadratic(blocks, key)

    def _quadratic(self, blocks: Blocks, key: Key) -> Quadratic:
        parts, name = self.parts(blocks), self.model.owner[key]
        part, terms = self.model.parts[name], self.free[key]
        if self._weighted:
            cross = part.pull_back(blocks, key, self._weighted.cross(parts, name))
            rows: Any = self._weighted.gram(parts, name)
            return Quadratic(cross, part.gram(blocks, key, rows), terms.l1, terms.l2)
        gram = self.gram(blocks, key)
        if self.storage.weighted:
            (cross,) = self._contract(blocks, parts, key, self._imputed, stale=key != self._first)
            if rest := 1 - self._imputed.background:
                cross = cross + rest * gram(blocks[key])
        else:
            cross = part.pull_back(blocks, key, self.passes.cross(parts, name))
        return Quadratic(cross, gram, terms.l1, terms.l2)

    def gram(self, blocks: Blocks, key: Key) -> Kronecker:
        """Return ``L*L``."""
        name = self.model.owner[key]
        outer = self.model.network.gram(self.parts(blocks), name, self._memo)
        return self.model.parts[name].gram(blocks, key, outer)

    def gradient(self, blocks: Blocks, key: Key) -> tuple[Array, Array]:
        """Return ``L*(w x m^(beta-2))`` and ``L*(w m^(beta-1))`` plus the penalties' gradient.

        The gradient is the second less the first, and their ratio is the multiplicative update.
        """
        terms = self.free[key]
        if self.plain:
            quadratic = self.quadratic(blocks, key)
            numerator, denominator = quadratic.cross, quadratic.gram(blocks[key])
        else:
            parts = self.parts(blocks)
            numerator, *listed = self._contract(blocks, parts, key, self._gradient)
            denominator = listed[0] if listed else 0
            if background := self._gradient.background:
                everywhere = self._everywhere(blocks, parts, key, self.loss.beta)
                denominator = np.maximum(denominator + background * everywhere, 0)
        if key in self._penalised:
            denominator = denominator + terms.l1 + terms.l2 * blocks[key]
        return numerator, denominator

    def each_group(
        self, blocks: Blocks, key: int, function: Callable[[SliceGroup, Any], None]
    ) -> None:
        """Call ``function(group, design)`` on the listed cells of a block that `Model.has_rows`."""
        part = self.model.parts[key]
        self._opening = self._nothing if key == self._first else self._opening

        def visit(group: SliceGroup, design: Any) -> None:
            function(group, design.of(part.pull_back(blocks, key, design.matrix())))

        plain = (parts := self.parts(blocks))[key] is blocks[key]
        self.passes.each_group(parts, key, function if plain else visit)

    def score(self, blocks: Blocks, direct: bool = False) -> Score:
        """Return the score. Plain least squares needs no pass unless it is nearly exact."""
        squares = -1.0
        if not direct and (self.plain or self._posed(blocks)):
            block, quadratic = blocks[self._last], self.quadratic(blocks, self._last)
            gain = (block * (quadratic.gram(block) - 2 * quadratic.cross)).sum(dtype=float)
            squares = max(self.summary.squares + float(gain), 0.0)
            divergence = squares / 2
        if squares < self._cancels:
            divergence, squares = self._direct(blocks, self._nothing if direct else self._opening)
        for key, terms in self._penalised.items():
            divergence += terms.penalty(blocks[key])
        return Score(divergence, sqrt(squares / (self.summary.squares or 1)))

    def loss_along(self, blocks: Blocks, key: Key) -> Callable[[Array], float]:
        """Return the function from a new value of one block to the change in the loss."""
        if self.exact:
            return partial(self.quadratic(blocks, key).change, blocks[key])
        before = self.score(blocks, direct=True).loss
        return lambda block: self.score({**blocks, key: block}, direct=True).loss - before

    def _posed(self, blocks: Blocks) -> bool:
        """Whether the last block's exact problem is at hand, and all weights are 0 or 1."""
        binary = self.summary.weight == self.summary.count
        return binary and self._memo.has(("quadratic", self._last), _others(blocks, self._last))

    def _direct(self, blocks: Blocks, request: Request) -> tuple[float, float]:
        """Sum over the cells. The pass also starts the next sweep, if that opens as before."""
        parts = self.parts(blocks)
        divergence, squares = self.passes.score(parts, self.model.owner[self._first], request)
        if background := self.storage.background:
            key = min(self.free, key=lambda key: blocks[key].size)
            energy = inner(blocks[key], self._everywhere(blocks, parts, key, 2))
            total = energy / 2 if self.loss.beta == 2 else self.model.total(blocks)
            divergence, squares = divergence + background * total, squares + energy
        return max(float(divergence), 0.0), max(float(squares), 0.0)

    def _everywhere(self, blocks: Blocks, parts: Blocks, key: Key, beta: float) -> Array:
        """Return ``L*(m^(beta-1))`` for beta 1 or 2, which needs no pass."""
        if beta == 1:
            return self.model.totals(blocks, parts, key)
        return self.gram(blocks, key)(blocks[key])

    def _contract(
        self, blocks: Blocks, parts: Blocks, key: Key, request: Request, stale: bool = False
    ) -> list[Array]:
        name = self.model.owner[key]
        self._opening = request if key == self._first else self._opening
        arrays = self.passes.contract(parts, name, request, stale)
        return [self.model.parts[name].pull_back(blocks, key, array) for array in arrays]


def _others(blocks: Blocks, key: Key) -> list[Array]:
    return [block for name, block in blocks.items() if name != key]
