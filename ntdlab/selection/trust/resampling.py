"""Bootstrap intervals for the factors."""

from dataclasses import dataclass
from math import prod
from typing import TYPE_CHECKING, Any

import numpy as np

from ...algebra.arrays import Array, Key
from ...api import decompose
from ...checks.arguments import number, whole_number
from ...checks.memory import require_memory
from ...fit import Fit
from ...storage.entries import Entries
from ...storage.labels import layer_of
from ...storage.observations import Observations, as_array
from ...storage.sparse_input import is_sparse
from ..matching import Columns, component_sets, match, name_of, table_of, tables_of
from ..observed import data_of, tiles, weights_of
from ..refitting import own_generator, quietly

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

TOLERANCE = 1e-5
"""New weights move the minimum by far less than the default 1e-3 of the loss, and a refit that
stopped short of it would make the intervals too narrow."""
MOST_ITERATIONS = 200


@dataclass(frozen=True, eq=False, repr=False)
class Bootstrap:
    """The spread of the `normalized` factors over refits to reweighted data.

    Attributes:
        fit: The fit to the data as it is.
        draws: By block, the (resamples, size, rank) refitted columns, in the order of the fit's.
        level: The share of the draws that an interval holds.
    """

    fit: Fit
    draws: dict[Key, Array]
    level: float

    def interval(self, mode: int | str) -> tuple["pd.DataFrame", "pd.DataFrame"]:
        """Return the lower and upper limits of ``fit.normalized().factor_table(mode)``."""
        key = mode if mode == "core" else self.fit.mode_number(mode)
        if key not in self.draws:
            raise ValueError(
                f"mode {mode!r} has no intervals: it has no factor matrix, or was itself resampled"
            )
        lower, upper = (table_of(self.fit, key, limit) for limit in self._limits(key))
        return lower, upper

    @property
    def table(self) -> "pd.DataFrame":
        """A row per entry of each factor: mode, label, component, value, lower and upper."""
        import pandas as pd

        frames = []
        for key, columns in self._columns.items():
            labels, (size, rank) = table_of(self.fit, key, columns).index, columns.shape
            lower, upper = self._limits(key)
            own = {
                "mode": name_of(self.fit, key),
                "label": np.repeat(labels.to_flat_index(), rank),
                "component": np.tile(np.arange(rank), size),
            }
            values = {"value": columns.ravel(), "lower": lower.ravel(), "upper": upper.ravel()}
            frames.append(pd.DataFrame(own | values))
        return pd.concat(frames, ignore_index=True)

    @property
    def width(self) -> float:
        """The norm of the intervals' widths over that of the column, for the least certain one."""
        ratios = [
            np.linalg.norm(np.ptp(self._limits(key), axis=0), axis=0)
            / np.linalg.norm(columns, axis=0).clip(1e-300)
            for key, columns in self._columns.items()
        ]
        return float(np.hstack(ratios).max())

    def plot(self) -> "Figure":
        """Draw each component within its intervals."""
        from ...plots.components import plot_bands

        limits = {key: self._limits(key) for key in self.draws}
        lower, upper = ([{key: both[n] for key, both in limits.items()}] for n in (0, 1))
        values, below, above = (tables_of(self.fit, s) for s in ([self._columns], lower, upper))
        return plot_bands(values, below, above, str(self))

    @property
    def _columns(self) -> Columns:
        sets = component_sets(self.fit)
        return {key: a for own in sets for key, a in own.items() if key in self.draws}

    def _limits(self, key: Key) -> Array:
        tail = (1 - self.level) / 2
        # Weibull's positions hold the level exactly, however few the draws.
        return np.quantile(self.draws[key], [tail, 1 - tail], axis=0, method="weibull")

    def __repr__(self) -> str:
        count = len(next(iter(self.draws.values())))
        return (
            f"{self.level:.0%} intervals from {count} resamples; those of the least certain "
            f"component span {self.width:.1%} of it"
        )


def bootstrap(
    x: Any,
    model: Any,
    rank: Any,
    resamples: int = 50,
    level: float = 0.9,
    mode: int | str | None = None,
    **options: Any,
) -> Bootstrap:
    """Refit to the data under random weights, and take intervals for the factors from the spread.

    The weights are exponential, as in the Bayesian bootstrap (Rubin, 1981), so no slice is ever
    lost. They fall on the cells, which asks what other noise would give, or on the samples along
    ``mode``, which asks what other samples would. Each refit starts from the fit, so the intervals
    do not include other fits of equal loss. ``options`` go to `decompose`.
    """
    resamples = whole_number(resamples, "resamples", least=2)
    if not 0 < number(level, "level", most=1) < 1:
        raise ValueError(f"level must lie strictly between 0 and 1, got {level}")
    x = layer_of(x, options.get("layer"))
    fit = decompose(x, model, rank, **options)
    mode = None if mode is None else fit.mode_number(mode)
    data, rng = data_of(fit, x, options.get("mask")), own_generator(options.get("seed", 0))
    options = {"tol": TOLERANCE, "max_iter": MOST_ITERATIONS} | options
    reference, as_sparse = component_sets(fit), is_sparse(as_array(x)[0])
    draws: dict[Key, list[Array]] = {key: [] for own in reference for key in own if key != mode}
    for _ in range(resamples):
        changes = {"mask": _random_weights(data, mode, as_sparse, rng), "init": fit, "restarts": 1}
        with quietly():
            refit = decompose(x, model, rank, **options | changes)
        for own, other in zip(reference, component_sets(refit), strict=True):
            for key, columns in match(own, other).apply(other).items():
                draws.get(key, []).append(columns)
    return Bootstrap(fit, {key: np.array(own) for key, own in draws.items()}, level)


def _random_weights(
    data: Observations, mode: int | None, as_sparse: bool, rng: np.random.Generator
) -> Any:
    """Return the user's weights times exponential draws. Unlisted zeros keep their weight."""
    storage, shape = data.storage, data.storage.shape
    by_slice = None if mode is None else rng.exponential(size=shape[mode])
    if isinstance(storage, Entries):
        import sparse

        if by_slice is not None and storage.background:
            raise ValueError(
                "the zeros of sparse data share one weight, so its samples cannot be resampled; "
                "leave out mode to resample the cells, or use split_half"
            )
        count = len(storage.values)
        draws = rng.exponential(size=count) if by_slice is None else by_slice[storage.cells[mode]]
        weights, zeros = data.heaviest * weights_of(storage) * draws, storage.background
        mask = sparse.COO(storage.cells, weights, shape, fill_value=data.heaviest * zeros)
        return mask if as_sparse else mask.todense()
    require_memory(16 * prod(shape), "The bootstrap's weights", "split_half needs none.")
    if by_slice is None:
        mask = rng.exponential(data.heaviest, shape)
    else:
        sizes = [-1 if n == mode else 1 for n in range(len(shape))]
        mask = np.full(shape, data.heaviest) * by_slice.reshape(sizes)
    if storage.weighted:
        for region, _, weights in tiles(storage):
            mask[region] *= weights
    return mask
