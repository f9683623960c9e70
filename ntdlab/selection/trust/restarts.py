"""Whether different starts find the same components."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from ...algebra.arrays import Array
from ...api import decompose
from ...checks.arguments import whole_number
from ...fit import Fit
from ...storage.observations import as_array
from ..matching import Columns, Match, component_sets, match, name_of, tables_of
from ..rank.ranks import Rank, as_ranks, capped, rank_limits

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure


@dataclass(frozen=True, eq=False, repr=False)
class Stability:
    """Fits of one model to the same data, each compared with the one of least loss.

    A CP or Tucker-1 component is matched in all its blocks at once, and scores the product of their
    cosines. Other Tucker models are matched mode by mode, as are the two end cores of a train.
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
            "match": [np.hstack([m.scores for m in own]).mean() for own in self._matches],
        }
        return pd.DataFrame(columns)

    @property
    def components(self) -> "pd.DataFrame":
        """A row per component of ``best.normalized()``: its mean and least match in the others."""
        import pandas as pd

        rows = []
        for number, blocks in enumerate(self._sets[self._best]):
            name = "all" if len(blocks) > 1 else name_of(self.best, *blocks)
            scores = np.delete([own[number].scores for own in self._matches], self._best, axis=0)
            rows += [(name, k, own.mean(), own.min()) for k, own in enumerate(scores.T)]
        return pd.DataFrame(rows, columns=["mode", "component", "match", "least"])

    def aligned(self, mode: int | str) -> Array:
        """Return a mode's normalised factors, (restarts, size, rank), in the order of `best`."""
        mode = self.best.mode_number(mode)
        found = [own[mode] for sets in self._aligned for own in sets if mode in own]
        if not found:
            raise ValueError(f"mode {mode} has no factor matrix whose columns could be aligned")
        return np.array(found)

    def plot(self) -> "Figure":
        """Draw every component of every restart over that of `best`."""
        from ...plots.components import plot_overlay

        others = [tables_of(self.best, sets) for sets in self._aligned]
        title = f"{self}\nthe best fit in blue, the others in orange"
        return plot_overlay(others.pop(self._best), others, title)

    @property
    def _best(self) -> int:
        return int(np.argmin([fit.loss for fit in self.fits]))

    @cached_property
    def _sets(self) -> list[list[Columns]]:
        return [component_sets(fit) for fit in self.fits]

    @cached_property
    def _matches(self) -> list[list[Match]]:
        return [list(map(match, self._sets[self._best], sets)) for sets in self._sets]

    @property
    def _aligned(self) -> list[list[Columns]]:
        pairs = zip(self._matches, self._sets, strict=True)
        return [list(map(Match.apply, matches, sets)) for matches, sets in pairs]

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
        """A row per rank: the best relative_error and loss, and as stability `Stability.score`."""
        import pandas as pd

        rows = [
            (rank, own.best.relative_error, own.best.loss, own.score)
            for rank, own in self.by_rank.items()
        ]
        return pd.DataFrame(rows, columns=["rank", "relative_error", "loss", "stability"])

    def plot(self) -> "Figure":
        """Draw the stability beside the loss, against the rank."""
        from ...plots.ranks import plot_stability_by_rank

        starts = [own.table for own in self.by_rank.values()]
        return plot_stability_by_rank(self.table, starts, next(iter(self.by_rank.values())).best)

    def __repr__(self) -> str:
        return str(self.table.to_string(index=False, float_format="{:.4g}".format))


def stability(
    x: Any, model: str, rank: Any, restarts: int = 10, seed: int | None = 0, **options: Any
) -> Stability:
    """Fit from random starts and compare the components; ``options`` go to `decompose`."""
    if options.get("init") == "nndsvd":
        raise ValueError("nndsvd gives the same start every time, so it cannot test stability")
    restarts = whole_number(restarts, "restarts", least=2)
    return Stability(decompose(x, model, rank, restarts=restarts, seed=seed, **options).starts)


def stability_by_rank(x: Any, model: str, ranks: Any, **options: Any) -> StabilityByRank:
    """Return the `stability` at each of ``ranks``. Warm starts would fake agreement."""
    limits = rank_limits(model, tuple(as_array(x)[0].shape))
    ranks = dict.fromkeys(capped(rank, limits) for rank in as_ranks(ranks))
    return StabilityByRank({rank: stability(x, model, rank, **options) for rank in ranks})
