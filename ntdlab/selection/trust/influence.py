"""Leverage: how far a slice's coefficients lie from the others', and so how hard it pulls."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ...algebra.arrays import Array
from ...fit import Fit
from ...result.tables import index_of

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

HIGH = 3
"""A leverage is high above this many times the mean (Velleman & Welsch, 1981)."""


@dataclass(frozen=True, eq=False, repr=False)
class Leverage:
    """The leverage of each slice along one mode.

    Attributes:
        table: A labelled row per slice: its leverage, and whether that is high.
        limit: Three times the mean leverage, above which it is high.
    """

    table: "pd.DataFrame"
    limit: float

    @property
    def high(self) -> list[Any]:
        """The labels of the slices of high leverage, the highest first."""
        return list(self.table["leverage"][self.table["high"]].sort_values(ascending=False).index)

    def plot(self) -> "Figure":
        """Draw each slice's leverage, naming the high ones."""
        from ...plots.checks import plot_leverage

        return plot_leverage(self.table["leverage"], self.limit)

    def __repr__(self) -> str:
        highest = self.table.nlargest(5, "leverage").to_string(float_format="{:.4g}".format)
        count = f"{len(self.high):,} of {len(self.table):,}"
        return f"{count} slices have a leverage above {self.limit:.3g}; the highest:\n{highest}"


def leverage(fit: Fit, mode: int | str = 0) -> Leverage:
    """Return ``diag(A (A^T A)^+ A^T)`` for the factor ``A`` of ``mode`` (Bro, 1997).

    Each lies in [0, 1], and they sum to the rank. Near 1, a component exists for that slice alone,
    which is how an outlier escapes having a large residual.
    """
    import pandas as pd

    mode = fit.mode_number(mode)
    values = hat_values(fit, mode)
    limit = HIGH * float(np.nanmean(values))
    index = index_of(fit.modes[mode], len(values))
    return Leverage(pd.DataFrame({"leverage": values, "high": values > limit}, index), limit)


def hat_values(fit: Fit, mode: int, rows: Array = None) -> Array:
    """Return ``a (A^T A)^+ a^T`` for each row ``a`` of the factor, or of these new ``rows``."""
    if (factor := fit.factors[mode]) is None:
        raise ValueError(f"mode {mode} was left whole, so its slices have no leverage")
    fitted = fit.model.network.rows(factor).astype(float)
    norms = np.linalg.norm(fitted, axis=0)
    norms[norms == 0] = 1
    _, singular, right = np.linalg.svd(fitted / norms, full_matrices=False)
    kept = singular > singular[0] * np.finfo(fit.model.dtype).eps ** 0.5
    scores = (fitted if rows is None else rows) / norms @ right[kept].T / singular[kept]
    values = np.sum(scores**2, axis=1)
    if rows is None:
        values[fit.empty_slices.get(mode, [])] = np.nan
    return values
