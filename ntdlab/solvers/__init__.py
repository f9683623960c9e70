"""Solvers: the base class, the textbook methods, the default, and the one loop that runs them."""

from .auto import Auto
from .named import NAMED, as_solver
from .solver import Solver

__all__ = ["NAMED", "Auto", "Solver", "as_solver"]
