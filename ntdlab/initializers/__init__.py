"""Starts. One is any function ``(problem, rng) -> blocks``, and the default is made of stages.

A start may ignore the constraints and the data's size: `settle` sees to those afterwards. One that
iterates can be a generator, which yields after each step, so that the run can be watched and
stopped there, and returns its blocks.
"""

from collections.abc import Callable
from typing import Any

import numpy as np

from ..problem import Problem
from .feasible import settle
from .given import given_blocks
from .kim_choi import kim_choi
from .nndsvd import nndsvd
from .random import skewed, uniform

Start = Callable[[Problem, np.random.Generator], Any]

NAMED: dict[str, Start] = {
    "auto": skewed,
    "random": uniform,
    "kim_choi": kim_choi,
    "nndsvd": nndsvd,
}
"""With the default solver, ``"auto"`` is the stages that its plan chooses."""

__all__ = ["NAMED", "Start", "given_blocks", "settle", "skewed"]
