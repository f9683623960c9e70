"""Starting points. An initialiser is a function ``(problem, rng, run) -> blocks``.

It may ignore the constraints and any given blocks: `settle` sees to those afterwards.
"""

from collections.abc import Callable

import numpy as np

from ..algebra.arrays import Blocks
from ..problem import Problem
from ..solvers.loop import Run
from .given import given_blocks
from .kim_choi import kim_choi
from .nndsvd import nndsvd
from .random import settle, skewed, uniform
from .warm_up import warm_up

Initializer = Callable[[Problem, np.random.Generator, Run], Blocks]

INITIALIZERS: dict[str, Initializer] = {
    "auto": warm_up,
    "random": lambda problem, rng, run: uniform(problem, rng),
    "kim_choi": kim_choi,
    "nndsvd": nndsvd,
}

__all__ = ["INITIALIZERS", "given_blocks", "settle", "skewed"]
