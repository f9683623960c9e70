"""The settings of a run that do not depend on the model's blocks."""

from collections.abc import Callable
from dataclasses import dataclass
from math import inf
from typing import Any

from ..checks.arguments import choice, flag, number, whole_number
from ..losses.beta import as_beta
from ..solvers.methods import METHODS, Method

DEFAULT_TOL = {"loss": 1e-3, "nash": 1e-5}
MAX_ITER = 2000
MAX_ITER_SLOW = 10000


@dataclass(frozen=True)
class Options:
    """Arguments of `decompose`, checked and with their defaults filled in."""

    loss: str | float = "ls"
    solver: str = "auto"
    momentum: bool | None = None
    allow_negative: bool = False
    max_iter: Any = None
    tol: Any = None
    stop: str = "loss"
    max_seconds: Any = None
    restarts: int = 1
    seed: Any = 0
    progress: bool | None = None
    callback: Callable[[Any], bool | None] | None = None

    def __post_init__(self) -> None:
        def fill(name: str, check: Callable[..., Any], default: Any, *limits: Any) -> None:
            value = getattr(self, name)
            object.__setattr__(
                self, name, default if value is None else check(value, name, *limits)
            )

        fill("solver", choice, "auto", METHODS)
        fill("stop", choice, "loss", DEFAULT_TOL)
        fill("momentum", flag, self.method.momentum)
        fill("allow_negative", flag, False)
        fill("max_iter", whole_number, MAX_ITER_SLOW if self.method.slow else MAX_ITER)
        fill("tol", number, DEFAULT_TOL[self.stop])
        fill("max_seconds", lambda value, name: None if value == inf else number(value, name), None)
        fill("restarts", whole_number, 1, 1)
        fill("seed", whole_number, None)
        if self.beta != 2 and self.method.needs_least_squares:
            raise ValueError(
                f"solver {self.solver!r} needs loss='ls': other losses have no quadratic to solve "
                "and no Lipschitz constant; use solver='auto'"
            )
        if self.momentum and self.method.rule is None:
            raise ValueError(f"solver {self.solver!r} has no momentum")
        if self.callback is not None and not callable(self.callback):
            raise TypeError(f"callback must be a function, got {self.callback!r}")

    @property
    def beta(self) -> float:
        return as_beta(self.loss)

    @property
    def method(self) -> Method:
        return METHODS[self.solver]
