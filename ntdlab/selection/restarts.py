"""Whether different starts find the same components."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ..algebra.arrays import Array
from ..api import decompose
from ..checks.arguments import whole_number
from ..fit import Fit
from ..metrics import congruence_matrix, match_components
from ..storage.observations import as_array
from .rank_path import Rank, as_ranks, capped, rank_limits, repeating

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Stability:
    """Fits of one model to the same data, each compared with the one of least loss.

    A CP component is matched in all its modes at once, and scores the product of their cosines.
    The columns of a Tucker model are matched mode by mode, as are a train's two end carriages.
    """

    fits: Sequence[Fit]

    def __post_init__(self) -> None:
        if len(self.fits) < 2:
            raise ValueError(f"stability needs at least two fits, got {len(self.fits)}")
        if len({(fit.model.name, fit.model.shape, fit.model.rank) for fit in self.fits}) > 1:
            raise ValueError("the fits must share one model, shape and rank")

    @property
    def best(self) -> Fit:
        """The fit of least loss."""
        return self.fits[self._best]

    @property
    def score(self) -> float:
        """The other fits' mean factor match score with `best`: 1 when all agree."""
        return float(self.table["match"].drop(self._best).mean())

    @cached_property
    def table(self) -> "pd.DataFrame":
        """A row per restart: relative_error, loss, and its factor match score with `best`."""
        import pandas as pd

        columns = {
            "restart": range(len(self.fits)),
            "relative_error": [fit.relative_error for fit in self.fits],
            "loss": [fit.loss for fit in self.fits],
            "match": np.hstack([scores for _, scores in self._matches.values()]).mean(axis=1),
        }
        return pd.DataFrame(columns)

    @property
    def components(self) -> "pd.DataFrame":
        """A row per component of ``best.normalized()``: its mean and least match in the others."""
        import pandas as pd

        rows = [
            ("all" if len(modes) > 1 else self.best.modes[modes[0]].name, k, own.mean(), own.min())
            for modes, (_, scores) in self._matches.items()
            for k, own in enumerate(np.delete(scores, self._best, axis=0).T)
        ]
        return pd.DataFrame(rows, columns=["mode", "component", "match", "least"])

    def aligned(self, mode: int | str) -> Array:
        """Return a mode's normalised factors, (restarts, size, rank), in the order of `best`."""
        mode = self.best.mode_number(mode)
        for modes, (orders, _) in self._matches.items():
            if mode in modes:
                pairs = zip(self._factors, orders, strict=True)
                return np.array([factors[mode][:, order] for factors, order in pairs])
        raise ValueError(f"mode {mode} has no factor matrix whose columns could be aligned")

    @property
    def matched_modes(self) -> list[int]:
        """The modes that can be `aligned`."""
        model = self.best.model
        modes = range(len(model.shape))
        if self.best.core is None:
            return [modes[0], modes[-1]]
        return [n for n in modes if model.rank[n] is not None]

    def plot(self) -> "Figure":
        """Draw every component of every restart over that of `best`."""
        from ..plots.selection import plot_stability

        return plot_stability(self)

    @property
    def _best(self) -> int:
        return int(np.argmin([fit.loss for fit in self.fits]))

    @cached_property
    def _factors(self) -> list[dict[int, Array]]:
        rows = self.best.model.network.rows
        normalised = (fit.normalized().factors for fit in self.fits)
        return [{n: rows(factors[n]) for n in self.matched_modes} for factors in normalised]

    @cached_property
    def _matches(self) -> dict[tuple[int, ...], tuple[Array, Array]]:
        """By the modes that share components, each restart's order of them and their scores."""
        together, matches = tuple(self.matched_modes), {}
        for modes in [together] if self.best.model.has_weights else [(n,) for n in together]:
            sets = [[factors[n] for n in modes] for factors in self._factors]
            pairs = [match_components(sets[self._best], other) for other in sets]
            scores = [
                congruence_matrix(sets[self._best], other)[pair]
                for other, pair in zip(sets, pairs, strict=True)
            ]
            matches[modes] = np.array([order for _, order in pairs]), np.array(scores)
        return matches

    def __repr__(self) -> str:
        errors = self.table["relative_error"]
        return (
            f"factor match score {self.score:.3f} over {len(self.fits)} restarts, with relative "
            f"errors from {errors.min():.4g} to {errors.max():.4g}"
        )


@dataclass(frozen=True, eq=False, repr=False)
class StabilityByRank:
    """The `Stability` at each of several ranks."""

    by_rank: dict[Rank, Stability]

    @property
    def table(self) -> "pd.DataFrame":
        """A row per rank: the best relative_error, and as stability `Stability.score`."""
        import pandas as pd

        rows = [(rank, own.best.relative_error, own.score) for rank, own in self.by_rank.items()]
        return pd.DataFrame(rows, columns=["rank", "relative_error", "stability"])

    def plot(self) -> "Figure":
        """Draw the stability beside the error, against the rank."""
        from ..plots.selection import plot_stability_by_rank

        return plot_stability_by_rank(self)

    def __repr__(self) -> str:
        return str(self.table.to_string(index=False, float_format="{:.4g}".format))


def stability(
    x: Any, model: str, rank: Any, restarts: int = 10, seed: int | None = 0, **options: Any
) -> Stability:
    """Fit from random starts and compare the components; ``options`` go to `decompose`."""
    if options.get("init") == "nndsvd":
        raise ValueError("nndsvd gives the same start every time, so it cannot test stability")
    seeds = np.random.SeedSequence(seed).generate_state(whole_number(restarts, "restarts", least=2))
    fits: list[Fit] = []
    for own in seeds:
        with repeating(bool(fits)):
            fits.append(decompose(x, model, rank, seed=int(own), **options))
    return Stability(fits)


def stability_by_rank(x: Any, model: str, ranks: Any, **options: Any) -> StabilityByRank:
    """Return the `stability` at each of ``ranks``. Warm starts would fake agreement."""
    limits = rank_limits(model, tuple(as_array(x)[0].shape))
    ranks = dict.fromkeys(capped(rank, limits) for rank in as_ranks(ranks))
    return StabilityByRank({rank: stability(x, model, rank, **options) for rank in ranks})
