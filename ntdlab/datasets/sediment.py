"""From measured grains to a tensor of densities, and from fitted sources back to the grains."""

from dataclasses import dataclass

import numpy as np
import xarray as xr
from numpy.typing import ArrayLike, NDArray

from ..checks.memory import require_memory

_MARGIN = 4  # bandwidths of grid beyond the extreme values
_NARROWEST = 0.75  # bandwidth in grid steps; a kernel this wide still sums to 1 within 1e-4
_FLOOR = 1e-3  # the least density, as a share of a uniform one, so no one feature vetoes a source


def grain_array(
    values: ArrayLike,
    sinks: list[str] | None = None,
    features: list[str] | None = None,
    synthetic: bool = False,
) -> xr.DataArray:
    """Label a sink x grain x feature array of measurements, in which NaN means absent."""
    values = np.asarray(values, dtype=np.float64)
    if values.ndim != 3 or values.size == 0:
        raise ValueError(f"grains must be sink x grain x feature, not of shape {values.shape}")
    coords = {
        "sink": sinks or [f"Sink {n + 1}" for n in range(values.shape[0])],
        "grain": np.arange(1, values.shape[1] + 1),
        "feature": features or [f"Feature {n + 1}" for n in range(values.shape[2])],
    }
    return xr.DataArray(values, coords, attrs={"synthetic": synthetic})


def density_tensor(
    grains: ArrayLike, points: int = 64, keep: float = 0.95, like: xr.DataArray | None = None
) -> xr.DataArray:
    """Return kernel densities, sink x feature x grid, of ``grains`` (sink x grain x feature).

    Each sink keeps the central share ``keep`` of a feature's values. The feature's bandwidth is the
    median over the sinks of ``0.9 min(sd, IQR / 1.34) n^(-1/5)``, raised where the grid would be
    too coarse for it. Densities are multiplied by the grid step, so each fibre sums to 1; it is NaN
    where a sink lacks the feature. The coordinates ``value`` (feature x grid) and ``bandwidth``
    hold the grids and bandwidths; ``like`` reuses those of an earlier result.
    """
    if not 0 < keep <= 1 or points < 16:
        raise ValueError(f"need 0 < keep <= 1 and at least 16 points, not {keep} and {points}")
    table = _measurements(grains, like)
    points = points if like is None else like.sizes["grid"]
    sinks, count, features = table.shape
    require_memory(8 * points * (sinks * features + 3 * count), "The density tensor")
    densities = np.full((sinks, features, points), np.nan)
    grids, bandwidths = np.empty((features, points)), np.empty(features)
    for f, name in enumerate(table.feature.values):
        samples = [_central(values, keep) for values in table.values[:, :, f]]
        if like is None:
            grids[f], bandwidths[f] = _grid(samples, points, str(name))
        else:
            grids[f], bandwidths[f] = like.value.values[f], like.bandwidth.values[f]
        scale = (grids[f, 1] - grids[f, 0]) / (bandwidths[f] * np.sqrt(2 * np.pi))
        for sink, values in enumerate(samples):
            if values.size:
                distance = (grids[f][:, None] - values) / bandwidths[f]
                densities[sink, f] = scale * np.exp(-0.5 * distance**2).mean(axis=1)
    coords = {
        "sink": table.sink.values,
        "feature": table.feature.values,
        "value": (("feature", "grid"), grids),
        "bandwidth": ("feature", bandwidths),
    }
    return xr.DataArray(densities, coords, ("sink", "feature", "grid"), "density", table.attrs)


def label_grains(
    grains: ArrayLike,
    densities: xr.DataArray,
    sources: ArrayLike,
    proportions: ArrayLike | None = None,
) -> NDArray[np.intp]:
    """Return the likeliest source of each grain, sink x grain, or -1 where there is no grain.

    ``sources`` is source x feature x grid, on the grids of ``densities``: a Tucker-1 fit's core. A
    grain's likelihood is the product of a source's densities at its measured values, times the
    source's share of that sink if ``proportions`` (sink x source) is given.
    """
    values, sources = _measurements(grains, densities).values, np.asarray(sources, np.float64)
    if sources.shape[1:] != densities.shape[1:] or not np.isfinite(sources).all():
        raise ValueError(
            f"sources must be finite and source x feature x grid, with {densities.shape[1:]} "
            f"last; their shape is {sources.shape}"
        )
    score = np.zeros((*values.shape[:2], len(sources)))
    if proportions is not None:
        if np.shape(proportions) != (shape := (len(values), len(sources))):
            raise ValueError(f"proportions must have shape {shape}, not {np.shape(proportions)}")
        score += np.log(_shares(np.asarray(proportions, np.float64)) + _FLOOR)[:, None]
    for f, grid in enumerate(densities.value.values):
        for source, density in enumerate(_shares(sources[:, f])):
            likelihood = np.nan_to_num(np.interp(values[:, :, f], grid, density, left=0, right=0))
            score[:, :, source] += np.log(likelihood + _FLOOR / len(grid))
    return np.where(np.isnan(values).all(axis=2), -1, score.argmax(axis=2))


@dataclass(frozen=True)
class ProportionMatch:
    """Fitted ``proportions`` in the true sources' order, and their mean absolute ``error``.

    Column k is fitted source ``order[k]``. Spare fitted sources come last and are held against
    zero; a true source that has no fitted one gets a column of zeros and order -1.
    """

    order: NDArray[np.intp]
    proportions: NDArray[np.float64]
    error: float


def match_proportions(fitted: ArrayLike, true: ArrayLike) -> ProportionMatch:
    """Pair fitted with true sources for the least absolute error; both are sink x source."""
    from scipy.optimize import linear_sum_assignment

    fitted, true = np.asarray(fitted, np.float64), np.asarray(true, np.float64)
    if fitted.ndim != 2 or true.ndim != 2 or len(fitted) != len(true):
        raise ValueError(f"need two sink x source tables, not {fitted.shape} and {true.shape}")
    rank, width = fitted.shape[1], max(fitted.shape[1], true.shape[1])
    ours, theirs = (np.pad(p, ((0, 0), (0, width - p.shape[1]))) for p in (fitted, true))
    errors = np.abs(theirs[:, :, None] - ours[:, None]).mean(axis=0)
    rows, order = linear_sum_assignment(errors)
    error = float(errors[rows, order].mean())
    return ProportionMatch(np.where(order < rank, order, -1), ours[:, order], error)


def _measurements(grains: ArrayLike, like: xr.DataArray | None) -> xr.DataArray:
    """Return checked, labelled grains, with their features in the order of ``like``."""
    if not isinstance(grains, xr.DataArray):
        grains = grain_array(grains, features=None if like is None else list(like.feature.values))
    if like is not None:
        if absent := [str(f) for f in like.feature.values if f not in grains.feature.values]:
            raise ValueError(f"the grains lack the features {absent}")
        grains = grains.sel(feature=like.feature.values)
    if np.isinf(grains.values).any():
        raise ValueError("the grains hold infinity; mark an absent value with NaN")
    return grains.transpose("sink", "grain", "feature")


def _central(values: NDArray[np.float64], keep: float) -> NDArray[np.float64]:
    values = values[~np.isnan(values)]
    if values.size == 0:
        return values
    low, high = np.quantile(values, [(1 - keep) / 2, (1 + keep) / 2])
    kept = values[(low <= values) & (values <= high)]
    return kept if kept.size > 1 else values


def _grid(
    samples: list[NDArray[np.float64]], points: int, feature: str
) -> tuple[NDArray[np.float64], float]:
    pooled = np.concatenate(samples)
    if pooled.size == 0 or np.ptp(pooled) == 0:
        raise ValueError(f"the feature {feature!r} does not vary, so it has no density: drop it")
    rules = [_silverman(values) for values in samples if values.size > 1]
    narrowest = _NARROWEST * np.ptp(pooled) / (points - 1 - 2 * _MARGIN * _NARROWEST)
    bandwidth = float(max(np.median(rules or [0]), narrowest))
    margin = _MARGIN * bandwidth
    return np.linspace(pooled.min() - margin, pooled.max() + margin, points), bandwidth


def _silverman(values: NDArray[np.float64]) -> float:
    deviation, spread = values.std(ddof=1), np.ptp(np.quantile(values, [0.25, 0.75])) / 1.34
    return 0.9 * min(deviation, spread or deviation) * values.size**-0.2


def _shares(rows: NDArray[np.float64]) -> NDArray[np.float64]:
    rows = rows.clip(0)
    totals = rows.sum(axis=1, keepdims=True)
    return rows / np.where(totals > 0, totals, 1)
