"""The objective, seen one block at a time."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from copy import copy
from functools import cached_property, partial
from math import prod, sqrt
from typing import Any, NamedTuple

import numpy as np

from ..algebra.arrays import Array, Blocks, Key, inner, other_axes
from ..algebra.kronecker import Kronecker, RowGrams
from ..algebra.memo import Memo
from ..algebra.threads import borrow_blas_threads
from ..checks.memory import require_memory
from ..losses import Loss
from ..models import Model
from ..regularizers import Penalty, Terms, Traits
from ..storage.entries import Entries, SliceGroup
from ..storage.observations import Storage
from ..storage.summary import Summary
from .contractions.compressed import CompressedContractions
from .contractions.dense import DenseContractions
from .contractions.interface import Contractions, Crosses
from .contractions.request import Kind, Request
from .contractions.weighted import WeightedContractions
from .quadratic import Quadratic

ROW_GRAM_WORK = 1e8
"""Dense data gets a Gram matrix per row up to this many multiplications, some 20 ms a block."""
ROW_GRAM_NUMBERS = 1 << 24
"""And any data, only while those matrices hold at most this many numbers (128 MB)."""


class Score(NamedTuple):
    """The loss with its penalties, and ``||x - model|| / ||x||`` over the observed cells."""

    loss: float
    relative_error: float


class Problem:
    """Minimise ``loss(x, model(blocks))`` plus penalties over the free blocks.

    The model is linear in each block, ``model = L(block)``. That gives a solver two views which
    hide the model, the loss and the storage: `gradient` and, for least squares, `quadratic`.

    Attributes:
        shapes: The shape of each block to be learned, in the order of a sweep.
        free: The `Terms` of each of those blocks: its constraint and penalties.
        model, loss: What is fitted, and by which loss.
    """

    def __init__(
        self,
        storage: Storage,
        summary: Summary,
        model: Model,
        loss: Loss,
        free: dict[Key, Terms],
        approximation: Blocks | None = None,
    ) -> None:
        """With an ``approximation`` from `compress`, that stands in for the data."""
        self.storage, self.summary, self.model = storage, summary, model
        self.loss, self.free = loss, free
        self.shapes = {key: model.shapes[key] for key in free}
        precision: Any = np.finfo(storage.dtype.name)
        self.floor = float(precision.tiny) ** (1 / 3) * summary.peak
        """What is added to the model so that the loss can divide by it, and by its square."""
        self.eps = float(precision.eps)
        self.is_sparse = isinstance(storage, Entries)
        self.fill = summary.weight / prod(storage.shape)
        """The mean weight of a cell."""
        self.is_frobenius = loss.is_squared_error and not storage.weighted
        """Whether this is least squares without weights."""
        self._compressed = approximation and CompressedContractions(approximation, model)
        self.is_real = approximation is None
        """Whether the scores are those of the data itself."""
        self._memo = Memo()
        self._penalised = {key: terms for key, terms in free.items() if terms.penalties}
        self._first, *_ = free
        *_, self._last = free
        self._cancels = 0.0 if approximation else sqrt(self.eps) * summary.squares
        self._gradient = self.request("gradient", float(loss.is_poisson and not storage.weighted))
        self._imputed = self.request("imputed", 1.0)
        self._opening = self._nothing = self.request("none")

    def changed(self, **changes: Any) -> "Problem":
        """Return this problem with other arguments; by default all of a new model is free."""
        if "model" in changes:
            changes.setdefault("free", dict.fromkeys(changes["model"].shapes, Terms()))
        if "storage" in changes and "summary" not in changes:
            changes["summary"] = changes["storage"].summary()
        own = {
            name: getattr(self, name) for name in ("storage", "summary", "model", "loss", "free")
        }
        return Problem(**own | changes)

    def with_penalty(self, key: Key, penalty: Penalty) -> "Problem":
        """Return this problem with one more smooth penalty; the two share their passes."""
        terms, _ = self.free[key], (self.passes, self.crosses)  # made now, so that they are shared
        problem = copy(self)
        problem.free = self.free | {key: terms.with_penalty(penalty)}
        problem._penalised = self._penalised | {key: problem.free[key]}
        return problem

    def traits(self, key: Key) -> Traits:
        """Return what may be assumed of this block's constraint and penalties."""
        return self.free[key].traits(self.shapes[key])

    @cached_property
    def passes(self) -> Contractions:
        """The passes over the data itself."""
        kind: Any = DenseContractions
        if self.is_sparse:
            from .contractions.sparse import SparseContractions as kind
        return kind(self.storage, self.model.network, self.model.part_shapes)

    @property
    def crosses(self) -> Crosses:
        """The quickest passes that give ``L*(w x)``."""
        return self._weighted or self._compressed or self.passes

    @cached_property
    def _weighted(self) -> WeightedContractions | None:
        model, storage = self.model, self.storage
        if isinstance(storage, Entries) or not (storage.weighted and self.loss.is_squared_error):
            return None
        if not (model.is_cp and all(map(model.has_rows, self.free))):
            return None
        return passes if (passes := WeightedContractions(storage, model)).pays else None

    def has_exact_quadratic(self, key: Key) -> bool:
        """Whether this block's `quadratic` is the loss itself."""
        if self.free[key].smooth:
            return False
        if self.is_frobenius or self._weighted:
            return True
        return self.loss.is_squared_error and self.affords_row_grams(key)

    def affords_row_grams(self, key: Key, often: bool = True) -> bool:
        """Whether this block has `row_grams` that fit in memory and, if ``often``, are quick."""
        if not self.model.has_rows(key):
            return False
        size = self.model.shape[int(key)]
        squared = (prod(self.model.part_shapes[key]) // size) ** 2
        quick = not often or self.is_sparse or prod(self.model.shape) * squared <= ROW_GRAM_WORK
        return quick and size * squared <= ROW_GRAM_NUMBERS

    @property
    def pass_work(self) -> float:
        """About how many multiplications the passes of a sweep make."""
        return float(self.crosses.work)

    @property
    def block_work(self) -> float:
        """About how many multiplications the rest of a sweep is worth, with Python's overhead."""
        return sum(3e6 + 8 * self.descent_work(key) for key in self.free)

    def descent_work(self, key: Key) -> float:
        """About how many multiplications one round of coordinate descent on this block is worth."""
        shape = self.model.shapes[key]
        coupled = list(shape[-1:] if len(shape) < 3 else shape)
        if key == self.model.owner[key] == "core":  # its slices along a whole mode are separate
            coupled = [size for n, size in enumerate(shape) if n in self.model.parts]
        return prod(shape) * sum(coupled) * (3 if len(coupled) > 1 else 1)

    def require_memory(self, job: str, advice: str) -> None:
        """Refuse a problem whose passes, blocks and Gram matrices cannot fit in memory."""
        shapes, parts = [*self.model.shapes.values()], self.model.part_shapes
        widest = max(shape[-1] for key, shape in parts.items() if isinstance(key, int))
        numbers = 10 * sum(map(prod, shapes)) + (len(shapes) + 2) * widest**2
        require_memory(self.passes.workspace + numbers * self.storage.dtype.itemsize, job, advice)

    def threads(self) -> AbstractContextManager[None]:
        """Return the context to solve in: only whole dense products are left to the BLAS's pool."""
        return nullcontext() if self.is_frobenius and not self.is_sparse else borrow_blas_threads()

    def parts(self, blocks: Blocks) -> Blocks:
        """Return the network's arrays, each the same object for as long as its blocks are."""
        if self.model.is_direct:
            return blocks
        return {
            name: self._memo(name, [*map(blocks.get, part.shapes)], partial(part.assemble, blocks))
            for name, part in self.model.parts.items()
        }

    def gradient(self, blocks: Blocks, key: Key) -> tuple[Array, Array]:
        """Return the two terms of one block's gradient, which is the second less the first.

        For a beta divergence they are ``L*(w x m^(beta-2))`` and ``L*(w m^(beta-1))``, whose ratio
        is the multiplicative update. The second includes the gradient of any l1 and l2 penalties.
        """
        if self.is_frobenius or self._weighted:
            quadratic = self._exact_quadratic(blocks, key)
            numerator, denominator = quadratic.cross, quadratic.gram(blocks[key])
        else:
            parts = self.parts(blocks)
            numerator, *listed = self._contract(blocks, parts, key, self._gradient)
            denominator = listed[0] if listed else 0
            if background := self._gradient.background:
                everywhere = self._at_zero(blocks, parts, key)
                denominator = np.maximum(denominator + background * everywhere, 0)
        if terms := self._penalised.get(key):
            denominator = denominator + terms.l1 + terms.l2 * blocks[key]
            if terms.smooth:
                pull, push = terms.smooth.gradient(blocks[key])
                numerator, denominator = numerator + pull, denominator + push
        return numerator, denominator

    def quadratic(self, blocks: Blocks, key: Key) -> Quadratic:
        """Return the least-squares problem of one block.

        Unless `has_exact_quadratic`, it is that of the data imputed from the model, which lies
        above the true loss and touches it at the model, so that lowering one lowers the other.
        """
        if not self.loss.is_squared_error:
            raise ValueError(
                f"problem.quadratic needs loss='ls', and the loss is {self.loss!r}; "
                "problem.gradient serves every loss"
            )
        if self.has_exact_quadratic(key):
            return self._exact_quadratic(blocks, key)
        parts, terms, gram = self.parts(blocks), self.free[key], self.gram(blocks, key)
        (cross,) = self._contract(blocks, parts, key, self._imputed, stale=key != self._first)
        if rest := 1 - self._imputed.background:
            cross = cross + rest * gram(blocks[key])
        return Quadratic(cross, gram, terms.l1, terms.l2)

    def _exact_quadratic(self, blocks: Blocks, key: Key) -> Quadratic:
        others = _others(blocks, key)
        return self._memo(("quadratic", key), others, partial(self._pose, blocks, key))

    def _pose(self, blocks: Blocks, key: Key) -> Quadratic:
        parts, name = self.parts(blocks), self.model.owner[key]
        part, terms = self.model.parts[name], self.free[key]
        if self.is_frobenius or self._weighted:
            cross = part.pull_back(blocks, key, self.crosses.cross(parts, name))
        else:
            cross = self._contract(blocks, parts, key, self._gradient)[0]
        gram = self.gram(blocks, key) if self.is_frobenius else self._row_grams(blocks, key)
        return Quadratic(cross, gram, terms.l1, terms.l2)

    def gram(self, blocks: Blocks, key: Key) -> Kronecker:
        """Return ``L*L``."""
        name = self.model.owner[key]
        outer = self.model.network.gram(self.parts(blocks), name, self._memo)
        return self.model.parts[name].gram(blocks, key, outer)

    def row_grams(self, blocks: Blocks, key: Key, design: Blocks | None = None) -> RowGrams:
        """Return ``L* diag(w c) L`` for a block that has rows, with any smooth penalty's Hessian.

        ``c`` is the loss's curvature at ``blocks``. ``L`` is made from ``design``, if that is
        given.
        """
        axis = self.model.network.mode_axis
        if design is None and self.is_frobenius:
            shared = self.gram(blocks, key).row_matrix(axis)
            grams = RowGrams(np.repeat(shared[None], self.shapes[key][axis], axis=0), axis)
        elif design is None and self._weighted:
            grams = self._exact_quadratic(blocks, key).gram
        else:
            grams = self._row_grams(blocks, key, design)
        if smooth := self.free[key].smooth:
            return RowGrams(grams.matrices + smooth.row_hessians(axis), axis)
        return grams

    def _row_grams(self, blocks: Blocks, key: Key, design: Blocks | None = None) -> RowGrams:
        parts, network = self.parts(blocks), self.model.network
        others = parts if design is None else self.model.assemble(design)
        if self._weighted:
            matrices = self._weighted.row_grams(others, key)
        else:
            matrices = self.passes.row_grams(parts, int(key), self.request("curvature"), others)
        if self.loss.is_squared_error and self.storage.background:
            shared = network.gram(others, key, self._memo).row_matrix(network.mode_axis)
            matrices += self.storage.background * shared
        outer: Any = RowGrams(matrices, network.mode_axis)
        grams: Any = self.model.parts[key].gram(blocks, key, outer)
        return grams

    def each_group(
        self, blocks: Blocks, key: int, function: Callable[[SliceGroup, Any], None]
    ) -> None:
        """Call ``function(group, design)`` on the listed cells of a block that has rows."""
        part, passes = self.model.parts[key], self.passes
        self._opening = self._nothing if key == self._first else self._opening

        def visit(group: SliceGroup, design: Any) -> None:
            function(group, design.of(part.pull_back(blocks, key, design.matrix())))

        direct = (parts := self.parts(blocks))[key] is blocks[key]
        passes.each_group(parts, key, function if direct else visit)  # type: ignore[attr-defined]

    def score(self, blocks: Blocks, direct: bool = False) -> Score:
        """Return the score. Unweighted least squares needs no pass unless it is nearly exact."""
        squares = -1.0
        if not direct and (self.is_frobenius or self._is_posed(blocks)):
            block, quadratic = blocks[self._last], self._exact_quadratic(blocks, self._last)
            gain = (block * (quadratic.gram(block) - 2 * quadratic.cross)).sum(dtype=float)
            squares = max(self.summary.squares + float(gain), 0.0)
            loss = squares / 2
        if squares < self._cancels:
            loss, squares = self._direct(blocks, self._nothing if direct else self._opening)
        for key, terms in self._penalised.items():
            loss += terms.penalty(blocks[key])
        return Score(loss, sqrt(squares / (self.summary.squares or 1)))

    def least_loss(self, blocks: Blocks) -> float:
        """Return the loss of a model that equals the data: 0, unless the loss has a constant."""
        if self.loss.degree is not None:
            return 0.0

        def measure() -> float:
            return self._direct(blocks, self._nothing)[0] - self.slice_losses(blocks, 0).sum()

        return float(self._memo("least loss", (), measure))

    def slice_losses(self, blocks: Blocks, mode: int) -> Array:
        """Return each slice's loss along ``mode``, without penalties and above its least."""
        parts, network = self.parts(blocks), self.model.network
        losses = self.passes.slice_sums(parts, mode, self.request("loss"))
        if background := self.storage.background:
            name, axis = network.slice_axis(parts, mode)
            if self.loss.is_squared_error:
                at_zero = network.squares_by_slice(parts, mode) / 2
            else:
                cells = parts[name] * network.totals(parts, name)
                at_zero = cells.sum(other_axes(cells.ndim, axis))
            losses = losses + background * at_zero
        return losses

    def loss_along(self, blocks: Blocks, key: Key) -> Callable[[Array], float]:
        """Return the function from a new value of one block to the change in the loss."""
        if self.has_exact_quadratic(key):
            quadratic, penalty = self.quadratic(blocks, key), self.free[key].proximal_penalty
            before = penalty(blocks[key])
            return lambda block: quadratic.change(blocks[key], block) + penalty(block) - before
        before = self.score(blocks, direct=True).loss
        return lambda block: self.score({**blocks, key: block}, direct=True).loss - before

    def request(self, kind: Kind, dense_background: float = 0.0) -> Request:
        """Return the cellwise function of this kind, for a pass over the data."""
        storage = self.storage
        background = storage.background if self.is_sparse else dense_background
        return Request(kind, self.loss, self.floor, storage.weighted, background, self.is_sparse)

    def _is_posed(self, blocks: Blocks) -> bool:
        """Whether the last block's exact problem is at hand, and all weights are 0 or 1."""
        binary = self.summary.weight == self.summary.count
        return binary and self._memo.has(("quadratic", self._last), _others(blocks, self._last))

    def _direct(self, blocks: Blocks, request: Request) -> tuple[float, float]:
        """Sum over the cells. The pass also starts the next sweep, if that opens as before."""
        parts = self.parts(blocks)
        loss, squares = self.passes.score(parts, self.model.owner[self._first], request)
        if background := self.storage.background:
            key = min(self.free, key=lambda key: blocks[key].size)
            energy = inner(blocks[key], self.gram(blocks, key)(blocks[key]))
            at_zero = energy / 2 if self.loss.is_squared_error else self.model.total(blocks)
            loss, squares = loss + background * at_zero, squares + energy
        # A divergence is below zero only by rounding; a loss of no known degree may really be.
        least = 0.0 if self.loss.degree is not None else -np.inf
        return max(float(loss), least), max(float(squares), 0.0)

    def _at_zero(self, blocks: Blocks, parts: Blocks, key: Key) -> Array:
        """Return the gradient if the data were all zeros, which needs no pass."""
        if self.loss.is_poisson:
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
