"""Matching the components of one fit with those of another."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from ..algebra.arrays import Array, Key
from ..algebra.products import unfold
from ..fit import Fit
from ..metrics import congruence_matrix, match_components
from ..result.tables import labelled
from ..storage.labels import Mode

if TYPE_CHECKING:
    import pandas as pd

Columns = dict[Key, Array]
"""A (size, rank) matrix for each of the blocks that share one set of components."""


class Match(NamedTuple):
    """Another fit's components in the order of a reference, with their cosines by block."""

    order: Array
    cosines: dict[Key, Array]

    @property
    def scores(self) -> Array:
        """The factor match score of each component: the product of its cosines."""
        return np.prod(list(self.cosines.values()), axis=0)

    def apply(self, other: Columns) -> Columns:
        """Return the other fit's columns in the order of the reference."""
        return {key: columns[:, self.order] for key, columns in other.items()}


def component_sets(fit: Fit) -> list[Columns]:
    """Return the `normalized` components, grouped by the blocks that share them.

    All the modes of a CP model share theirs, as do the factor and the core of a Tucker-1 model.
    Otherwise each Tucker mode has its own, and so have the two end cores of a train.
    """
    normal, model = fit.normalized(), fit.model
    factors: Columns = {
        n: model.network.rows(factor)
        for n, factor in enumerate(normal.factors)
        if factor is not None and (normal.core is not None or n in (0, len(model.shape) - 1))
    }
    if model.is_cp:
        return [factors]
    if len(factors) == 1:
        (mode,) = factors
        return [factors | {"core": unfold(normal.core, int(mode)).T}]
    return [{n: factor} for n, factor in factors.items()]


def match(reference: Columns, other: Columns) -> Match:
    """Pair the components one to one, for the greatest total factor match score."""
    own, order = match_components(list(reference.values()), [other[key] for key in reference])
    cosines = {key: congruence_matrix(a, other[key])[own, order] for key, a in reference.items()}
    return Match(order, cosines)


def least_match(reference: Fit, other: Fit) -> float:
    """Return the factor match score of the component on which two fits agree least."""
    pairs = zip(component_sets(reference), component_sets(other), strict=True)
    return min(float(match(*pair).scores.min()) for pair in pairs)


def name_of(fit: Fit, key: Key) -> str:
    """Return the name of a block's mode, or ``"core"``."""
    return key if isinstance(key, str) else fit.modes[key].name


def table_of(fit: Fit, key: Key, columns: Array) -> "pd.DataFrame":
    """Return the columns of one block with the fit's labels; NaN for slices that it never saw."""
    if isinstance(key, str):
        return labelled(columns, Mode(key))
    return labelled(
        columns, fit.modes[key], fit.empty_slices.get(key), fit.component_names.get(key)
    )


def tables_of(fit: Fit, sets: list[Columns]) -> list["pd.DataFrame"]:
    """Return a `table_of` each block in ``sets``."""
    return [table_of(fit, key, columns) for own in sets for key, columns in own.items()]
