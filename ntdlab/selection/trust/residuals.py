"""What a fit leaves unexplained, slice by slice, in the data and in new samples."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ...algebra.arrays import Array
from ...fit import Fit
from ...models import recast
from ...result.tables import index_of, name_some
from ...storage.labels import Mode, layer_of
from ...storage.matching import matched_samples
from ...storage.observations import Observations, as_array
from ..observed import (
    data_of,
    floored,
    pearson,
    squared_error,
    sums_by_slice,
    typical_value,
)
from .influence import hat_values

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

OUTLYING = 3.5
"""The robust z-score above which a slice is an outlier (Iglewicz & Hoaglin, 1993)."""
LEAST_SPREAD = 0.1
"""The log misfits' spread counts as at least this, so that an outlier is at least 40% above the
median and a trifling excess never is one."""
NORMAL_MAD = 1.4826
"""A normal distribution's deviation over its median absolute deviation."""
ROUNDING = 1e-6
"""A misfit below this share of the model's size is rounding or unfinished convergence."""


@dataclass(frozen=True, eq=False, repr=False)
class SliceResiduals:
    """How well each slice along one mode is fitted.

    Attributes:
        table: A labelled row per slice, over its observed cells; NaN if it has none. loss is its
            part of the fit's own loss. misfit is its root mean square Pearson residual in that
            loss: the rmse under least squares, and about 1 for Poisson counts of any depth under
            KL. z is the robust z-score of the log misfit, and outlier is ``z > 3.5``. The rest are
            rmse, relative_error and, where the mode has a factor, `leverage`.
        fit: The model.
        mode: The mode of the slices.
        usual: The log misfit of a typical slice, and its spread.
        typical: The mean size of a cell of the data.
    """

    table: "pd.DataFrame"
    fit: Fit
    mode: int
    usual: tuple[float, float]
    typical: float

    @property
    def outliers(self) -> list[Any]:
        """The labels of the outlying slices, the worst first."""
        return list(self.table[self.table["outlier"]].sort_values("z", ascending=False).index)

    def name_outliers(self) -> str:
        """Return the worst outliers' labels, and how many more there are."""
        return name_some(self.outliers)

    def score(self, x: Any, mask: Any = None) -> "SliceResiduals":
        """Return the residuals of new slices, whose z holds them against the fitted ones.

        The new slices are laid out as for `Fit.transform`. A fit of ``p`` shared parameters to
        ``n`` cells leaves a variance of ``1 - p/n`` in those and ``1 + p/n`` in new ones (Akaike's
        final prediction error), so that much more misfit is allowed.
        """
        fit, mode = self.fit, self.mode
        x, mask = matched_samples(layer_of(x, fit.settings.get("layer")), mask, fit.modes, mode)
        rows = np.nan_to_num(np.asarray(fit.transform(x, mode, mask)))
        array, modes = as_array(x)
        model = recast(fit.model, tuple(array.shape), fit.model.dtype)
        block = model.network.from_rows(rows, np.empty(model.shapes[mode], model.dtype))
        own = Mode(fit.modes[mode].name, modes[mode].labels)
        modes = (*fit.modes[:mode], own, *fit.modes[mode + 1 :])
        new = replace(fit, model=model, learned={**fit.learned, mode: block}, modes=modes)
        cells = np.prod(fit.model.shape, dtype=float) - fit.n_missing - fit.learned[mode].size
        share = min((fit.model.n_parameters - fit.learned[mode].size) / max(cells, 1), 0.9)
        usual = self.usual[0] + np.log((1 + share) / (1 - share)) / 2, self.usual[1]
        table = _errors(new, data_of(new, x, mask), mode, self.typical)
        table["leverage"] = hat_values(fit, mode, rows)
        return SliceResiduals(_scored(table, usual), fit, mode, usual, self.typical)

    def plot(self) -> "Figure":
        """Draw each slice's misfit, and that against its leverage, naming the outliers."""
        from ...plots.checks import plot_residuals

        return plot_residuals(self.table, np.exp(self.usual[0] + OUTLYING * self.usual[1]))

    def __repr__(self) -> str:
        worst = self.table.nlargest(5, "z").to_string(float_format="{:.4g}".format)
        count = f"{len(self.outliers):,} of {len(self.table):,} slices are outliers"
        return f"{count}{f' ({self.name_outliers()})' * bool(self.outliers)}; the worst:\n{worst}"


def slice_residuals(fit: Fit, x: Any, mode: int | str = 0, mask: Any = None) -> SliceResiduals:
    """Return the misfit of ``fit``, in its own loss, in each slice of ``x`` along ``mode``."""
    data = data_of(fit, x, mask)
    mode, typical = fit.mode_number(mode), typical_value(data)
    table = _errors(fit, data, mode, typical)
    if mode in fit.learned:
        table["leverage"] = hat_values(fit, mode)
    floor = ROUNDING * float(pearson(fit)(np.array([2 * typical]), np.array([typical]))[0]) ** 0.5
    # Empty and all-zero slices say nothing of what is usual.
    misfits = table["misfit"][table["relative_error"].notna()].to_numpy()
    logs = np.log(np.maximum(misfits, floor))
    median = float(np.median(logs))
    usual = median, max(NORMAL_MAD * float(np.median(np.abs(logs - median))), LEAST_SPREAD)
    return SliceResiduals(_scored(table, usual), fit, mode, usual, typical)


def _errors(fit: Fit, data: Observations, mode: int, typical: float) -> "pd.DataFrame":
    import pandas as pd

    functions = [
        floored(fit.loss_function.value, typical),
        floored(pearson(fit), typical),
        squared_error,
        lambda x, model: x**2,
        lambda x, model: np.ones_like(x),
    ]
    sums = sums_by_slice(fit, data.storage, mode, functions)
    loss, (misfit, residual, signal, weight) = sums[0], sums[1:].clip(0)
    columns = {
        "loss": np.where(weight > 0, loss * data.heaviest, np.nan),
        "misfit": _root_of_ratio(misfit, weight),
        "rmse": _root_of_ratio(residual, weight),
        "relative_error": _root_of_ratio(residual, signal),
    }
    return pd.DataFrame(columns, index_of(fit.modes[mode], len(loss)))


def _root_of_ratio(above: Array, below: Array) -> Array:
    return np.sqrt(above / np.where(below > 0, below, np.nan))


def _scored(table: "pd.DataFrame", usual: tuple[float, float]) -> "pd.DataFrame":
    median, spread = usual
    z = (np.log(table["misfit"].clip(ROUNDING * np.exp(median))) - median) / spread
    return table.assign(z=z, outlier=z > OUTLYING)
