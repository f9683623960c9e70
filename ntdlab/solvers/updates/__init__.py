"""Update rules. Each is a function ``(problem, blocks, key) -> new block`` that changes nothing."""

from collections.abc import Callable

from ...algebra.arrays import Array, Blocks, Key
from ...problem import Problem

Rule = Callable[[Problem, Blocks, Key], Array]
