"""A consensus over restarts, after consensus NMF (Kotliar et al., eLife 8, 2019)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from ...algebra.arrays import Array, Key
from ...api import decompose
from ...checks.arguments import number
from ...fit import Fit
from ...metrics import congruence_matrix
from ..matching import Columns, component_sets, match
from .restarts import stability

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

ROUNDS = 5
"""Of matching and taking medians; the clusters settle in two or three."""
BY_BLOCK = ("constraints", "penalties", "l1", "l2")


@dataclass(frozen=True, eq=False, repr=False)
class Consensus:
    """The components that many starts agree on.

    Attributes:
        fit: The median components, with the samples' coefficients fitted to them.
        table: A row per component of ``fit.normalized()``. support is the share of the starts that
            found it, and silhouette how far its cluster stands from the next, from -1 to 1.
        similarity: The factor match scores between all the starts' components, cluster by cluster.
        starts: The fit from each start.
    """

    fit: Fit
    table: "pd.DataFrame"
    similarity: Array
    starts: Sequence[Fit]

    @property
    def score(self) -> float:
        """The mean silhouette: near 1 when every start finds every component."""
        return float(self.table["silhouette"].mean())

    def plot(self) -> "Figure":
        """Draw the similarity of all the components, and each cluster's support."""
        from ...plots.checks import plot_consensus

        return plot_consensus(self.similarity, self.table, str(self).partition("\n")[0])

    def __repr__(self) -> str:
        table = self.table.to_string(float_format="{:.3f}".format)
        best = min(start.relative_error for start in self.starts)
        return (
            f"consensus of {len(self.starts)} starts: mean silhouette {self.score:.3f}, relative "
            f"error {self.fit.relative_error:.4g} (the best start has {best:.4g})\n{table}"
        )


def consensus(
    x: Any,
    model: Any,
    rank: int,
    restarts: int = 20,
    mode: int | str = 0,
    threshold: float = 0.9,
    *,
    starts: Sequence[Fit] | None = None,
    **options: Any,
) -> Consensus:
    """Cluster the components of many starts, and return each cluster's median.

    Each start gives one component to each cluster, compared in all modes but that of the samples.
    Members whose factor match score with the median is under ``threshold`` are left out of it.

    Args:
        x: Any data that `decompose` takes.
        model: ``"nmf"``, ``"ntf"`` or their smoothed forms.
        rank: The number of components.
        restarts: The number of starts.
        mode: The mode of the samples, such as cells, whose coefficients are fitted last.
        threshold: The least score of a member that supports its cluster.
        starts: Fits to use in place of new starts.
        **options: For `decompose`.
    """
    import pandas as pd

    threshold = number(threshold, "threshold", most=1)
    starts = starts or stability(x, model, rank, restarts, **options).fits
    best = min(starts, key=lambda start: start.loss)
    if not best.model.is_cp or best.model.structure:
        raise ValueError(
            "a consensus needs free components that all modes share, as in 'nmf' and 'ntf'; "
            "stability() compares the starts of any model"
        )
    mode = best.mode_number(mode)
    members = [_features(start, mode) for start in starts]
    centre = _features(best, mode)
    # The first median takes in every member, in case the best start is itself the odd one.
    for least in [0, *[threshold] * ROUNDS]:
        matches = [match(centre, own) for own in members]
        members = [found.apply(own) for found, own in zip(matches, members, strict=True)]
        centre = _medians(members, np.array([found.scores for found in matches]), least)

    fit = decompose(x, model, rank, **_with_fixed(centre, options, best, mode))
    centre = _features(fit, mode)
    matches = [match(centre, own) for own in members]
    members = [found.apply(own) for found, own in zip(matches, members, strict=True)]
    pooled = [
        np.dstack([own[key] for own in members]).reshape(len(a), -1) for key, a in centre.items()
    ]
    similarity = congruence_matrix(pooled, pooled)
    columns = {
        "support": np.mean([found.scores >= threshold for found in matches], axis=0),
        "silhouette": _silhouettes(similarity, len(starts)),
    }
    return Consensus(fit, pd.DataFrame(columns).rename_axis("component"), similarity, starts)


def _features(fit: Fit, samples: int) -> Columns:
    return {key: columns for key, columns in component_sets(fit)[0].items() if key != samples}


def _medians(members: list[Columns], scores: Array, threshold: float) -> Columns:
    """Return each cluster's median over the members that support it, or else its nearest one."""
    kept = scores >= np.minimum(threshold, scores.max(axis=0))
    stacks = {key: np.array([own[key] for own in members]) for key in members[0]}
    return {
        key: np.transpose([np.median(stack[rows, :, r], axis=0) for r, rows in enumerate(kept.T)])
        for key, stack in stacks.items()
    }


def _with_fixed(centre: Columns, options: dict[str, Any], best: Fit, mode: int) -> dict[str, Any]:
    """Return the options that freeze ``centre``, keeping only the samples' own terms."""

    def is_own(key: Key) -> bool:
        return key != "core" and best.mode_number(key) == mode

    changed: dict[str, Any] = {"init": centre, "frozen": list(centre), "scaling": None}
    for name in BY_BLOCK:
        if isinstance(terms := options.get(name), Mapping):
            changed[name] = {key: value for key, value in terms.items() if is_own(key)}
        elif terms is not None:
            changed[name] = {mode: terms}
    return options | changed


def _silhouettes(similarity: Array, size: int) -> Array:
    """Return the mean of ``(b - a) / max(a, b)`` in each cluster of ``size`` (Rousseeuw, 1987).

    ``a`` is a member's mean distance to its own cluster and ``b`` that to the nearest other, for
    the Euclidean distance between unit components.
    """
    rank = len(similarity) // size
    distances = np.sqrt(2 * (1 - similarity).clip(0)).reshape(rank, size, rank, size).sum(axis=3)
    within = distances[np.arange(rank), :, np.arange(rank)] / (size - 1)
    distances[np.arange(rank), :, np.arange(rank)] = np.sqrt(2) * size
    between = distances.min(axis=2) / size
    return np.mean((between - within) / np.maximum(between, within).clip(1e-300), axis=1)
