"""Where model, loss and data meet, and so where every shortcut lives."""

from .problem import Problem, Score
from .quadratic import Quadratic

__all__ = ["Problem", "Quadratic", "Score"]
