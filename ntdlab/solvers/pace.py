"""How far to carry a block past its update: ``update + weight (update - origin)``."""

from ..algebra.arrays import Array, Blocks, inner


class Nesterov:
    """Momentum for rules that only take a step, restarted whenever the loss rises."""

    def __init__(self) -> None:
        self.weight, self._count = 0.0, 0

    def origins(self, blocks: Blocks, updates: Blocks) -> Blocks:
        """Return the last sweep's plain updates."""
        return updates

    def advance(self, start: Array, update: Array) -> None:
        self._count += 1
        self.weight = self._count / (self._count + 3)

    def retreat(self) -> None:
        self.weight, self._count = 0.0, 0


class OverRelaxation:
    """Successive over-relaxation, for rules that solve their block.

    At the best weight, each move is that weight times the move before (Young, 1950). Below it the
    moves shrink more slowly, and above it they turn, so the weight follows their ratio.
    """

    FIRST, MOST, RATE = 0.7, 0.95, 0.15
    BOLDNESS = 0.7
    """Too large a weight costs less than too small a one."""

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
            wanted = ratio + self.BOLDNESS * (1 - self.weight)
            self.weight = min(max(self.weight + self.RATE * (wanted - self.weight), 0), self.MOST)
        self._moves = [move]

    def retreat(self) -> None:
        self.weight, self._moves = self.weight / 1.25, []


Pace = Nesterov | OverRelaxation
