"""A fit in the data's own terms: how much of each component there is, and what sets it apart."""

from typing import TYPE_CHECKING

import numpy as np

from ..algebra.arrays import Array, Blocks, other_axes
from ..checks.arguments import whole_number
from ..models import recast
from .decomposition import Decomposition
from .tables import labelled

if TYPE_CHECKING:
    import pandas as pd


PSEUDO_COUNT = 0.1
"""In units of the mean share of a label. Our choice, on pbmc3k: at 0.5 and above, genes that are in
every cell still led one programme."""


def amounts(fit: Decomposition, mode: int) -> "pd.DataFrame":
    """Return ``T[i, r]``, the sum over slice ``i`` of the part of the model due to component ``r``.

    The model is linear in a factor ``A``, so ``T = A * dS/dA`` for the model's total ``S``. That
    does not depend on the scale of the columns.
    """
    fit = fit.as_tabled()
    factored = [n for n, factor in enumerate(fit.factors) if factor is not None]
    if mode not in factored and len(factored) > 1:
        raise ValueError(
            f"mode {mode} was left whole, and the other modes each have components of their own; "
            "ask for one of those"
        )
    model = recast(fit.model, dtype=float, structure={})
    blocks: Blocks = fit.learned | {n: fit.factors[n] for n in fit.model.structure}
    blocks = {key: block.astype(float) for key, block in blocks.items()}
    parts = model.assemble(blocks)
    if mode in factored:
        rows = model.network.rows(blocks[mode] * model.totals(blocks, parts, mode))
    else:
        core = parts["core"] * model.network.totals(parts, "core")
        rows = core.sum(tuple(n for n in other_axes(core.ndim, mode) if n not in factored))
        rows = rows.T if factored[0] < mode else rows
    return labelled(
        rows, fit.modes[mode], fit.empty_slices.get(mode), fit.component_names.get(mode)
    )


def distinctive(fit: Decomposition, mode: int, n: int) -> "pd.DataFrame":
    """Return, by component, the ``n`` labels of greatest ``(p + e) / (q + e)`` above 1.

    ``p`` is the label's share of the component, and ``q`` its greatest share of any other: the
    least fold change. A label that is large everywhere, as a ribosomal gene is, scores little. The
    pseudo-count ``e`` keeps rare labels from standing out by chance.
    """
    import pandas as pd

    n, table = whole_number(n, "n", least=1), amounts(fit, mode).dropna()
    scores = _distinctiveness(table.to_numpy())
    labels, columns = table.index.to_flat_index(), {}
    for position, own in enumerate(scores.T):
        best = np.argsort(-own, kind="stable")[:n]
        columns[position] = pd.Series(labels[best[own[best] > 0]], dtype=object)
    return pd.DataFrame(columns).set_axis(table.columns, axis=1).rename_axis("place")


def _distinctiveness(totals: Array) -> Array:
    shares = totals / totals.sum(axis=0).clip(1e-300) + PSEUDO_COUNT / len(totals)
    if shares.shape[1] == 1:
        return totals
    second, first = np.sort(shares, axis=1)[:, -2:].T[:, :, None]
    rival = np.where(shares == first, second, first)
    return np.log(shares / rival)
