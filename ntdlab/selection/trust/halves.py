"""Split-half validation (Harshman & Lundy, 1984): do separate samples give the same components?"""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ...api import decompose
from ...checks.arguments import number
from ...checks.modes import mode_number
from ...fit import Fit
from ...result.tables import index_of
from ...storage.labels import Labelled, Mode, layer_of, taken
from ...storage.observations import as_array, as_mask
from ..matching import Columns, component_sets, match, name_of, tables_of
from ..refitting import quietly

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

SPLITS = ("AB/CD", "AC/BD", "AD/BC")
"""The samples are dealt into four groups, which pair up in three ways (Murphy et al., 2013)."""


@dataclass(frozen=True, eq=False, repr=False)
class SplitHalf:
    """Independent fits to halves of the samples, compared in the other modes.

    Attributes:
        fit: The fit to all the samples, whose `normalized` order numbers the components.
        halves: The two fits of each split.
        mode: The mode of the samples.
        threshold: The least congruence at which two halves agree.
    """

    fit: Fit
    halves: dict[str, tuple[Fit, Fit]]
    mode: int
    threshold: float

    @property
    def table(self) -> "pd.DataFrame":
        """A row per split, mode and component: the congruence (cosine) between the two halves."""
        import pandas as pd

        rows = []
        for split, (first, second) in self.halves.items():
            for own, other in zip(self._aligned(first), self._sets(second), strict=True):
                for key, cosines in match(own, other).cosines.items():
                    rows += [(split, name_of(self.fit, key), *pair) for pair in enumerate(cosines)]
        return pd.DataFrame(rows, columns=["split", "mode", "component", "congruence"])

    @property
    def score(self) -> float:
        """The least congruence in the `table`."""
        return float(self.table["congruence"].min())

    @property
    def validated(self) -> bool:
        """Whether every component passes the threshold in every mode and split."""
        return self.score >= self.threshold

    def plot(self) -> "Figure":
        """Draw the components of every half over those of the whole."""
        from ...plots.components import plot_overlay

        halves = [self._aligned(fit) for pair in self.halves.values() for fit in pair]
        tables = tables_of(self.fit, self._sets(self.fit))
        others = [tables_of(self.fit, sets) for sets in halves]
        return plot_overlay(tables, others, f"{self}\nall samples in blue, the halves in orange")

    def _sets(self, fit: Fit) -> list[Columns]:
        sets = ({k: a for k, a in own.items() if k != self.mode} for own in component_sets(fit))
        return [own for own in sets if own]

    def _aligned(self, fit: Fit) -> list[Columns]:
        pairs = zip(self._sets(self.fit), self._sets(fit), strict=True)
        return [match(whole, own).apply(own) for whole, own in pairs]

    def __repr__(self) -> str:
        worst = (table := self.table).loc[table["congruence"].idxmin()]
        return (
            f"{'validated' if self.validated else 'not validated'} at {self.threshold:g} in "
            f"{len(self.halves)} splits: the least congruence is {self.score:.3f}, for component "
            f"{worst['component']} in {worst['mode']}"
        )


def split_half(
    x: Any,
    model: Any,
    rank: Any,
    mode: int | str = 0,
    threshold: float = 0.95,
    *,
    fit: Fit | None = None,
    **options: Any,
) -> SplitHalf:
    """Fit each half of the samples along ``mode`` by itself, in three splits, and compare.

    Samples are dealt out in turn, so each half spans the whole series. ``threshold`` is Tucker's
    congruence; 0.95 is the custom in fluorescence work. ``fit`` is the fit to all the samples,
    if there is one already. ``options`` go to `decompose`.
    """
    array, modes = as_array(layer_of(x, options.get("layer")))
    mode, threshold = mode_number(mode, modes), number(threshold, "threshold", most=1)
    if (size := array.shape[mode]) < 4:
        raise ValueError(f"split-half validation needs at least 4 samples, got {size}")
    whole = fit or decompose(x, model, rank, **options)
    if all(own.keys() == {mode} for own in component_sets(whole)) or (
        mode not in whole.learned and len(component_sets(whole)[0]) > 1
    ):
        raise ValueError(f"this model's only components run along mode {mode}; split another mode")
    mask = as_mask(options.pop("mask", None), array, modes)
    numbered = Mode(modes[mode].name, index_of(modes[mode], size))
    modes = (*modes[:mode], numbered, *modes[mode + 1 :])

    def fit_half(groups: str) -> Fit:
        rows = np.flatnonzero(np.isin(np.arange(size) % 4, ["ABCD".index(g) for g in groups]))
        half = taken(Labelled(array, modes), mode, rows)
        weights = None if mask is None else taken(Labelled(mask, modes), mode, rows).array
        with quietly():
            return decompose(half, model, rank, mask=weights, **options)

    halves = {split: (fit_half(split[:2]), fit_half(split[3:])) for split in SPLITS}
    return SplitHalf(whole, halves, mode, threshold)
