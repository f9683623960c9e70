"""Whether the loss has levelled off."""

from math import sqrt

from ..problem import Problem, Score

MATURE = 100
"""The run length from which ``tol`` applies in full. With the windows below, it was chosen so that
fits of the faces end within 0.5% of the error of a run ten times as long."""
SHORTEST_WINDOW = {"slow": 100, "usual": 10, "warmed up": 6}


class RelativeDecrease:
    """True once the last third of the run has lowered the loss by less than ``tol`` of it.

    A window that grows with the run sees slow progress that no single iteration shows. A plateau
    differs from the end in that progress on it speeds up, so the gain must be slowing as well.
    The window of a short run says little, so there the bar is lower by ``(iterations / 100)^2``,
    unless the ``kind`` of run is one that has already converged on compressed data.
    """

    def __init__(self, problem: Problem, tol: float, kind: str = "usual") -> None:
        self.tol, self.kind = tol, kind
        self.losses: list[float] = []
        # Sparse data has no direct residual, and its error is known only to the root of epsilon.
        self.exact = 4 * sqrt(problem.eps) if problem.storage.background else problem.eps**0.75
        """The relative error below which the loss shows nothing but rounding."""

    def __call__(self, best: Score) -> bool:
        losses, loss = self.losses, best.loss
        losses.append(loss)
        half = max(SHORTEST_WINDOW[self.kind], len(losses) // 3) // 2
        if best.relative_error <= self.exact:
            return True
        if len(losses) <= 2 * half:
            return False
        earlier, later = losses[-1 - 2 * half] - losses[-1 - half], losses[-1 - half] - loss
        slowing = later <= earlier + 1e-3 * self.tol * loss
        maturity = 1 if self.kind == "warmed up" else min(1.0, len(losses) / MATURE) ** 2
        return slowing and earlier + later <= maturity * self.tol * loss


def out_of_reach(losses: list[float], goal: float, sweeps: int) -> bool:
    """Whether the best losses, falling as in their last three sweeps, would miss ``goal``."""
    if len(losses) <= 3:
        return False
    return (losses[-4] - losses[-1]) / 3 * (sweeps - len(losses)) < losses[-1] - goal
