"""Constraints and penalties on a block, and the `Terms` that hold all those of one block."""

from .constraints import NONNEGATIVE, Box, Nonnegative, Normalized, Simplex, UnitNorm
from .penalties import L1, L2
from .regularizer import Constraint, Entrywise, Penalty, Regularizer
from .terms import Terms
from .traits import Traits

CONSTRAINTS: dict[str, type[Constraint]] = {
    kind.__name__: kind for kind in (Box, Nonnegative, Simplex, UnitNorm)
}
PENALTIES: dict[str, type[Penalty]] = {kind.__name__: kind for kind in (L1, L2)}

__all__ = [
    "CONSTRAINTS",
    "L1",
    "L2",
    "NONNEGATIVE",
    "PENALTIES",
    "Box",
    "Constraint",
    "Entrywise",
    "Nonnegative",
    "Normalized",
    "Penalty",
    "Regularizer",
    "Simplex",
    "Terms",
    "Traits",
    "UnitNorm",
]
