"""What a `Problem` may ask of the data. Small arrays go in, and small arrays come out."""

from typing import Protocol

from ...algebra.arrays import Array, Blocks, Key
from .request import Request


class Crosses(Protocol):
    """All that least squares needs; compressed and weighted data offer only this.

    Attributes:
        work: About how many multiplications the passes of one sweep make.
    """

    work: float

    def cross(self, parts: Blocks, key: Key) -> Array:
        """Return ``L*(x)`` for this part, which for CP is the MTTKRP."""


class Contractions(Crosses, Protocol):
    """What every storage offers, for any loss.

    Attributes:
        workspace: About how many bytes the passes need.
    """

    workspace: float

    def contract(self, parts: Blocks, key: Key, request: Request, stale: bool) -> list[Array]:
        """Return ``L*`` of each array of the request.

        With ``stale``, a pass made before this part's neighbours last moved will do.
        """

    def score(self, parts: Blocks, key: Key, request: Request) -> Array:
        """Return the request's sums, and have its arrays ready for `contract` at this part."""

    def slice_sums(self, parts: Blocks, mode: int, request: Request) -> Array:
        """Return the sum of the request's one array in each slice along ``mode``."""

    def row_grams(self, parts: Blocks, mode: int, request: Request, design: Blocks) -> Array:
        """Return ``L* diag(c) L`` for each row of this mode's part.

        ``c`` is the request's array at ``parts``, and ``L`` is made from the parts of ``design``.
        """
