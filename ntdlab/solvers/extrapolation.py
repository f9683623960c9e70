"""How far to carry a block past its update: the weight in ``update + weight (update - origin)``."""

from ..algebra.arrays import Array, Blocks, inner


def nesterov(t: Array) -> tuple[Array, Array]:
    """Return ``(t - 1) / t'`` and ``t' = (1 + sqrt(1 + 4 t^2)) / 2`` (Nesterov, 1983)."""
    following = (1 + (1 + 4 * t * t) ** 0.5) / 2
    return (t - 1) / following, following


class Nesterov:
    """Momentum for updates that only take a step, restarted whenever the loss rises."""

    def __init__(self) -> None:
        self.weight, self._t = 0.0, 1.0
        self.retreat()

    def origins(self, blocks: Blocks, updates: Blocks) -> Blocks:
        """Return the last sweep's updates, before they were extrapolated."""
        return updates

    def advance(self, start: Array, update: Array) -> None:
        self.weight, self._t = nesterov(self._t)

    def retreat(self) -> None:
        self.weight, self._t = nesterov(1.0)


class OverRelaxation:
    """Successive over-relaxation, for updates that solve their block.

    At the best weight, each move is that weight times the move before (Young, 1950). Below it the
    moves shrink more slowly, and above it they turn, so the weight follows their ratio. That rule
    is our own, and its constants were tuned on the faces and Indian Pines.
    """

    FIRST, MOST = 0.7, 0.95
    """The weight to begin with, and its limit; at 1 the iteration no longer converges."""
    RATE, CUT = 0.15, 1.25
    """How quickly the weight follows the ratio, and what a rise in the loss divides it by."""
    MARGIN = 0.7
    """How far towards 1 to aim: too large a weight costs less than too small a one."""

    def __init__(self) -> None:
        self.weight = 0.0
        self._moves: list[Array] | None = None

    def origins(self, blocks: Blocks, updates: Blocks) -> Blocks:
        """Return the blocks that the sweep starts from."""
        return blocks

    def advance(self, start: Array, update: Array) -> None:
        move = update - start
        if self._moves is None:  # the first sweep's moves say more of the start than of the data
            self.weight, self._moves = self.FIRST, []
            return
        for last in self._moves:
            ratio = min(inner(move, last) / (inner(last, last) or 1), 1)
            wanted = ratio + self.MARGIN * (1 - self.weight)
            self.weight = min(max(self.weight + self.RATE * (wanted - self.weight), 0), self.MOST)
        self._moves = [move]

    def retreat(self) -> None:
        self.weight, self._moves = self.weight / self.CUT, []
