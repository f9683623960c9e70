"""A kind of model, before it has a shape and a rank."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ..algebra.arrays import Key
from .network import Network
from .parts import Part

Shape = tuple[int, ...]
Ranks = tuple[Any, ...]


@dataclass(frozen=True)
class ModelFamily:
    """What `decompose` takes as its ``model``; a name such as ``"ntd"`` is shorthand for one.

    Attributes:
        network: How the arrays combine into a tensor: CP, Tucker or a train.
        ranks: ``ranks(rank, shape)`` checks the user's rank and returns it in full.
        parts: ``parts(shape, ranks, core_rank)`` returns, for each array of the network, the `Part`
            that makes it from learned blocks.
        smoothed: Whether it takes ``theta``.
        order: How many modes the data must have, if that is fixed.
        name: What fits of it are called.
    """

    network: type[Network]
    ranks: Callable[[Any, Shape], Ranks]
    parts: Callable[[Shape, Ranks, int | None], dict[Key, Part]]
    smoothed: bool = False
    order: int | None = None
    name: str = "custom"
