"""What every solver offers."""

from collections.abc import Iterator
from typing import ClassVar

import numpy as np

from ..algebra.arrays import Array, Blocks, Key
from ..problem import Problem
from .sweeps import Iterate, Rescale, alternate, extrapolate


class Solver:
    """A way to update the blocks. To add one, subclass this and write `update`.

    It is run exactly as written, with no warm-up or repair, and with momentum only if the call asks
    for that. These class attributes say what it needs and what it may be trusted with:

    Attributes:
        needs_least_squares: Other losses are refused.
        keeps_constraints: Its updates are known to be feasible, so they are not checked.
        extrapolates: Whether ``momentum`` is on by default.
        is_slow: It can sit on a plateau, so it gets more iterations and more patience.
    """

    needs_least_squares: ClassVar[bool] = False
    keeps_constraints: ClassVar[bool] = False
    extrapolates: ClassVar[bool] = False
    is_slow: ClassVar[bool] = True

    def update(self, problem: Problem, blocks: Blocks, key: Key) -> Array:
        """Return a new value of ``blocks[key]``, without changing the old one."""
        raise TypeError(f"the solver {self!r} must define update(problem, blocks, key)")

    def check(self, problem: Problem, momentum: bool) -> None:
        """Raise ValueError, with the reason, if this problem cannot be solved."""
        if self.needs_least_squares and not problem.loss.is_squared_error:
            raise ValueError(
                f"solver {self!r} needs loss='ls': other losses have no quadratic to solve and no "
                "Lipschitz constant; use solver='auto'"
            )
        for key, terms in problem.free.items():
            if terms.proximal_penalties and not self.keeps_constraints:
                raise ValueError(
                    f"solver {self!r} would not see the penalty {terms.proximal_penalties[0]!r} on "
                    f"block {key!r}. Apply problem.free[key].prox in its update and set "
                    "keeps_constraints = True, or use solver='auto'"
                )

    def iterates(
        self, problem: Problem, blocks: Blocks, momentum: bool = False, rescale: Rescale = dict
    ) -> Iterator[Iterate]:
        """Yield a scored point after each sweep. Override this to move all blocks at once."""
        update = self.update if self.keeps_constraints else self._checked_update
        return (extrapolate if momentum else alternate)(problem, blocks, update, rescale)

    def careful_iterates(
        self, problem: Problem, blocks: Blocks, rescale: Rescale
    ) -> Iterator[Iterate] | None:
        """Return the iterates to turn to when `iterates` level off short of a stationary point."""
        return None

    def explain_stall(self, blocks: Blocks) -> str:
        """Return a sentence on why the solver may have stalled at these blocks."""
        return "solver='auto' may get further."

    def _checked_update(self, problem: Problem, blocks: Blocks, key: Key) -> Array:
        old, terms = blocks[key], problem.free[key]
        for block in blocks.values():
            block.flags.writeable = False  # products are cached for as long as a block is the same
        new = np.asarray(self.update(problem, blocks, key), old.dtype)
        what = f"solver {self!r} gave block {key!r}"
        if new.shape != old.shape:
            raise ValueError(f"{what} the shape {new.shape}, not {old.shape}")
        if not np.isfinite(new).all():
            raise FloatingPointError(f"{what} NaN or infinity, as 0 / 0 does in an empty slice")
        if np.abs(terms.constraint.project(new) - new).max() > 100 * problem.eps * new.max():
            raise ValueError(
                f"{what} a value outside its constraint, {terms.constraint!r}. End the update with "
                "problem.free[key].prox(block), or use solver='auto'"
            )
        return new

    def __repr__(self) -> str:
        return type(self).__name__
