"""The shorthand for the built-in losses."""

from typing import Any

from ..checks.arguments import choice
from .beta import LEAST_SQUARES, BetaDivergence
from .loss import Loss

NAMED: dict[str, Loss] = {
    "ls": LEAST_SQUARES,
    "kl": BetaDivergence(1),
    "is": BetaDivergence(0),
    "itakura-saito": BetaDivergence(0),
}
BUILT_IN: dict[str, type[Loss]] = {kind.__name__: kind for kind in (BetaDivergence,)}


def as_loss(loss: Any) -> Loss:
    """Return the `Loss` that a name, a beta or a loss stands for."""
    if isinstance(loss, type) and issubclass(loss, Loss):
        raise TypeError(f"loss must be an instance: write {loss.__name__}()")
    if isinstance(loss, str):
        return NAMED[choice(loss, "loss", NAMED)]
    return loss if isinstance(loss, Loss) else BetaDivergence(loss)
