"""The settings of a run that do not depend on the model's blocks."""

from collections.abc import Callable
from dataclasses import dataclass, fields
from functools import cached_property
from math import inf
from typing import Any

from ..checks.arguments import choice, flag, number, whole_number
from ..losses import Loss, as_loss
from ..solvers import Solver, as_solver

DEFAULT_TOL = {"loss": 1e-3, "nash": 1e-5}
"""Different starts commonly end further apart than the first; the second is near float32's
reach."""
MAX_ITER, MAX_ITER_SLOW = 2000, 10000
"""About ten times what the faces need of the default solver, and of multiplicative updates."""


@dataclass(frozen=True)
class Options:
    """Arguments of `decompose`, checked and with their defaults filled in."""

    loss: Any = "ls"
    solver: Any = "auto"
    rotation: Any = "auto"
    prior: Any = "auto"
    momentum: Any = None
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

        fill("solver", lambda value, _: value.lower() if isinstance(value, str) else value, "auto")
        fill("prior", choice, None, ["auto"])
        fill("stop", choice, "loss", DEFAULT_TOL)
        fill("momentum", flag, self.method.extrapolates)
        fill("allow_negative", flag, False)
        fill("max_iter", whole_number, MAX_ITER_SLOW if self.method.is_slow else MAX_ITER)
        fill("tol", number, DEFAULT_TOL[self.stop])
        fill("max_seconds", lambda value, name: None if value == inf else number(value, name), None)
        fill("restarts", whole_number, 1, 1)
        fill("seed", whole_number, None)
        if self.callback is not None and not callable(self.callback):
            raise TypeError(f"callback must be a function, got {self.callback!r}")

    @cached_property
    def loss_function(self) -> Loss:
        return as_loss(self.loss)

    @cached_property
    def method(self) -> Solver:
        return as_solver(self.solver)

    def settings(self) -> dict[str, Any]:
        """Return the settings that decide the result, with objects described in words."""
        kept = {f.name: getattr(self, f.name) for f in fields(self)}
        del kept["progress"], kept["callback"]
        return {k: repr(v) if isinstance(v, Loss | Solver) else v for k, v in kept.items()}
