"""What a fit leaves unexplained: in its core, and slice by slice."""

from dataclasses import dataclass
from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np

from ..algebra.arrays import Array, Blocks, other_axes
from ..algebra.products import mode_products
from ..checks.memory import require_memory
from ..fit import Fit
from ..models.tucker import Tucker
from ..storage.entries import Entries
from .observed import data_of, model_at, model_in, squares_by_slice, tiles

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

OUTLYING = 3.5
"""The robust z-score above which a slice is an outlier."""
LEAST_SPREAD = 0.1
"""The log errors' spread counts as at least this, so a trifling excess is never an outlier."""


def core_consistency(fit: Fit, x: Any, mask: Any = None) -> float:
    """Return ``100 (1 - ||G - I||^2 / R)``, the core consistency of a CP fit to ``x``.

    ``G = x x_1 A(1)^+ ... x_N A(N)^+`` is the least-squares Tucker core for the fit's factors, with
    each component's size shared evenly among its modes, and ``I`` is the superdiagonal of ones.
    Near 100 the components do not interact; low or negative values suggest too many of them.
    Missing cells take the model's values.
    """
    storage, model = data_of(fit, x, mask).storage, fit.model
    order, rank = len(model.shape), len(fit.core) if model.has_weights else 0
    if not rank or model.theta or order < 3:
        raise ValueError(
            "core consistency needs an unsmoothed CP model ('ntf') of three or more modes, got "
            f"{model.name!r} of {order} modes"
        )
    require_memory(24 * rank**order, "The core behind core consistency", "Lower the rank.")
    norms = [np.linalg.norm(factor.astype(float), axis=0) for factor in fit.factors]
    sizes = prod(norm ** (1 / order) for norm in [fit.core.astype(float), *norms])
    factors = [f * sizes / np.where(n > 0, n, 1) for f, n in zip(fit.factors, norms, strict=True)]
    inverses, identity = [np.linalg.pinv(factor) for factor in factors], np.zeros((rank,) * order)
    np.fill_diagonal(identity, 1)

    if isinstance(storage, Entries):
        at = model_at(fit, storage.cells)
        values = np.where(_weights(storage) > 0, storage.values, at)
        parts: Blocks = {n: inverse.T for n, inverse in enumerate(inverses)}
        parts["core"] = identity
        # Where the unlisted cells are missing, the data is the model plus the listed residuals.
        pieces = [(storage.cells, values if storage.background else values - at)]
        core = Tucker(order).scatter(parts, pieces)
        if not storage.background:
            core += mode_products(identity, list(map(np.matmul, inverses, factors)))
    else:
        core = np.zeros_like(identity)
        for region, values, weights in tiles(storage):
            filled = values if weights.all() else np.where(weights, values, model_in(fit, region))
            core += mode_products(
                filled, [a[:, cut] for a, cut in zip(inverses, region, strict=True)]
            )
    return float(100 * (1 - np.sum((core - identity) ** 2) / rank))


@dataclass(frozen=True, eq=False, repr=False)
class SliceResiduals:
    """How well each slice along one mode is fitted.

    Attributes:
        table: A labelled row per slice. rmse and relative_error are over its observed cells, and
            NaN if it has none; z is the robust z-score of log rmse, and outlier is ``z > 3.5``.
    """

    table: "pd.DataFrame"

    @property
    def outliers(self) -> list[Any]:
        """The labels of the outlying slices, the worst first."""
        return list(self.table[self.table["outlier"]].sort_values("z", ascending=False).index)

    def plot(self) -> "Figure":
        """Draw each slice's error, naming the outliers."""
        from ..plots.selection import plot_residuals

        return plot_residuals(self)

    def __repr__(self) -> str:
        worst = self.table.nlargest(5, "rmse").to_string(float_format="{:.4g}".format)
        count = f"{len(self.outliers):,} of {len(self.table):,}"
        return f"{count} slices are outliers; the worst:\n{worst}"


def slice_residuals(fit: Fit, x: Any, mode: int | str = 0, mask: Any = None) -> SliceResiduals:
    """Return the error of ``fit`` in each slice of ``x`` along ``mode``, a number or a name."""
    import pandas as pd

    storage = data_of(fit, x, mask).storage
    mode, shape = fit.mode_number(mode), storage.shape
    sums = np.zeros((3, shape[mode]))
    if isinstance(storage, Entries):
        at, values, weights = model_at(fit, storage.cells), storage.values, _weights(storage)
        zero, index = storage.background, storage.cells[mode]
        # Count every cell as a zero, then put the listed ones right.
        listed = weights * (values - at) ** 2 - zero * at**2, weights * values**2, weights - zero
        sums += [np.bincount(index, array, shape[mode]) for array in listed]
        sums[0] += zero * squares_by_slice(fit, mode)
        sums[2] += zero * (prod(shape) // shape[mode])
    else:
        for region, values, weights in tiles(storage):
            arrays = (values - model_in(fit, region)) ** 2, np.square(values, dtype=float), 1.0
            sums[:, region[mode]] += [
                (weights * a).sum(other_axes(len(shape), mode)) for a in arrays
            ]
    residual, signal, weight = sums.clip(0)
    with np.errstate(divide="ignore", invalid="ignore"):
        rmse = np.sqrt(residual / np.where(weight > 0, weight, np.nan))
        relative = np.sqrt(residual / np.where(signal > 0, signal, np.nan))
    z = _robust_z(rmse, floor=1e-6 * np.sqrt(signal.sum() / weight.sum()))
    name, labels = fit.modes[mode]
    index = pd.RangeIndex(shape[mode]) if labels is None else labels
    columns = {"rmse": rmse, "relative_error": relative, "z": z, "outlier": z > OUTLYING}
    return SliceResiduals(
        pd.DataFrame(columns, index.rename(name) if index.nlevels == 1 else index)
    )


def _robust_z(errors: Array, floor: float) -> Array:
    """Score log errors by their median and its deviation. Empty and all-zero slices set neither."""
    logs = np.log(np.maximum(errors, floor))
    usual = logs[errors > 0] if (errors > 0).any() else np.log([floor])
    median = np.median(usual)
    return (logs - median) / max(1.4826 * np.median(np.abs(usual - median)), LEAST_SPREAD)


def _weights(storage: Entries) -> Array:
    return np.ones(len(storage.values)) if storage.weights is None else storage.weights
