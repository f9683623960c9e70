"""The built-in penalties."""

from dataclasses import dataclass

from ..algebra.arrays import Array, inner
from ..checks.arguments import number
from .regularizer import Entrywise, Penalty
from .traits import Shape, Traits


@dataclass(frozen=True)
class L1(Penalty):
    """``strength * sum(B)``, which sets entries to zero."""

    strength: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "strength", number(self.strength, "the strength of l1"))

    def value(self, block: Array) -> float:
        return self.strength * float(block.sum(dtype=float))

    def prox(self, block: Array, step: float) -> Array:
        return block - step * self.strength

    @property
    def entrywise(self) -> Entrywise | None:
        return None if self._overrides(L1, "value", "prox") else Entrywise(l1=self.strength)


@dataclass(frozen=True)
class L2(Penalty):
    """``strength * ||B||^2 / 2``, a ridge."""

    strength: float

    def __post_init__(self) -> None:
        object.__setattr__(self, "strength", number(self.strength, "the strength of l2"))

    def value(self, block: Array) -> float:
        return self.strength * inner(block, block) / 2

    def prox(self, block: Array, step: float) -> Array:
        return block / (1 + step * self.strength)

    @property
    def entrywise(self) -> Entrywise | None:
        return None if self._overrides(L2, "value", "prox") else Entrywise(l2=self.strength)


@dataclass(frozen=True)
class Rescaled(Penalty):
    """``penalty(block_unit * B) / loss_unit``: a penalty as the solver's own units see it."""

    penalty: Penalty
    block_unit: float
    loss_unit: float

    def value(self, block: Array) -> float:
        return self.penalty.value(self.block_unit * block.astype(float)) / self.loss_unit

    def prox(self, block: Array, step: float) -> Array:
        unit = self.block_unit
        moved = self.penalty.prox(unit * block.astype(float), step * unit / self.loss_unit * unit)
        return (moved / unit).astype(block.dtype)

    def traits(self, shape: Shape) -> Traits:
        return self.penalty.traits(shape)

    @property
    def entrywise(self) -> Entrywise | None:
        if (form := self.penalty.entrywise) is None:
            return None
        ratio = self.block_unit / self.loss_unit
        return Entrywise(l1=form.l1 * ratio, l2=form.l2 * ratio * self.block_unit)
