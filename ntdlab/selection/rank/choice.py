"""`select_rank` and its result."""

from dataclasses import dataclass
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from ...api import decompose
from ...checks.arguments import choice
from ...fit import Fit
from ...losses import as_loss
from ...models.tucker import Tucker
from ...storage.labels import layer_of
from ...storage.observations import as_array, as_data
from ..holdouts.split import holdout
from ..refitting import own_generator
from . import per_mode
from .curvature import Curvature
from .evidence import Evidence
from .held_out import PATIENCE, HeldOut
from .likelihood import Likelihood
from .noise_edge import Spectrum, above_noise
from .path import RankPath
from .ranks import Rank, Verdict, as_ranks, capped, entries, positions, rank_limits

if TYPE_CHECKING:
    import pandas as pd
    from matplotlib.figure import Figure

DEFAULT_TOPS = (10, 20)
"""Without ``ranks``, go from 1 to the first of these, and on to the second if need be."""
_BY = {"auto": "the evidence", "curvature": "curvature", "holdout": "holdout"}


@dataclass(frozen=True, eq=False, repr=False)
class RankChoice:
    """A chosen rank with its evidence.

    Attributes:
        rank: The choice, as `decompose` takes it; a tuple for a Tucker model or a train.
        method: ``"auto"``, ``"curvature"`` or ``"holdout"``.
        doubt: Why the choice is not `clear`, or an empty string.
        candidates: The choice and, if it is in doubt, up to two rivals, in rising order.
        table: A row per rank tried: rank, parameters, relative_error and loss. Then, by method,
            the evidence for that rank's last component (above 1 it is more than noise) and the
            stability of its least stable one; curvature; or holdout_error, baseline_error,
            holdout_loss and the standard_error of its excess over the least one.
        fit: The model at that rank, fitted to all the observed cells.
    """

    rank: Rank
    method: str
    doubt: str
    candidates: list[Rank]
    table: "pd.DataFrame"
    fit: Fit

    @property
    def clear(self) -> bool:
        """Whether the evidence leaves no doubt."""
        return not self.doubt

    @property
    def summary(self) -> str:
        """The choice in one line, with any doubt and the candidates."""
        doubt = f"in doubt among {', '.join(map(str, self.candidates))}: {self.doubt}"
        return (
            f"rank {self.rank} by {_BY[self.method]}; {doubt if self.doubt else 'a clear choice'}"
        )

    def plot(self) -> "Figure":
        """Draw the loss against the rank, and what the method read from it."""
        from ...plots.ranks import plot_choice

        return plot_choice(self.table, self.rank, self.candidates, self.fit, self.summary)

    def __repr__(self) -> str:
        table = self.table.to_string(index=False, float_format="{:.4g}".format, na_rep="")
        return f"{self.summary}\n{table}"


def select_rank(
    x: Any,
    model: Any,
    ranks: Any = None,
    method: str = "auto",
    *,
    share: float = 0.1,
    pattern: str = "cells",
    **options: Any,
) -> RankChoice:
    """Fit ``model`` at several ranks and choose one.

    Args:
        x: Any data that `decompose` takes.
        model: Any model that `decompose` takes.
        ranks: Integers, or tuples such as ``[(r, None, None) for r in range(1, 11)]``. By default
            from 1 as far as needed, up to 20 or the number of singular values above the noise.
            Given integers, all methods but curvature find a rank for each mode of a Tucker model,
            or each bond of a train.
        method: ``"auto"`` weighs the likelihood, the noise edge, stability and held-out cells.
            ``"curvature"`` takes the knee of the error curve. ``"holdout"`` takes the smallest
            model that predicts hidden cells as well as any.
        share: The share of the cells to hide, where any are.
        pattern: Their shape, as in `holdout`. To choose a rank for filling gaps, use ``"auto"``.
        **options: For `decompose`, at each rank. ``restarts`` is 2: a warm start and a fresh one.
    """
    method, x = choice(method, "method", _BY), layer_of(x, options.get("layer"))
    search = _Search(x, model, ranks, {"share": share, "pattern": pattern}, options)
    judge, verdict = search.by_evidence() if method == "auto" else search.in_stages(method)
    last: dict[str, Any] = {"init": judge.path.fits[verdict.rank], "restarts": 1}
    fit = decompose(x, model, verdict.rank, **options | last)
    table = _table(judge.path, judge.columns())
    return RankChoice(verdict.rank, method, verdict.doubt, verdict.candidates, table, fit)


class _Search:
    """The arguments of `select_rank`, checked, and the methods that they can be given to."""

    def __init__(
        self, x: Any, model: Any, ranks: Any, hiding: dict[str, Any], options: dict[str, Any]
    ) -> None:
        self.path, self.hiding, self.options = RankPath(x, model, options), hiding, options
        self.limits = rank_limits(model, tuple(as_array(x)[0].shape))
        self.given = None if ranks is None else as_ranks(ranks)
        for rank in self.given or ():
            self.path.shaped(capped(rank, self.limits))

    def in_stages(self, method: str) -> tuple[Curvature | HeldOut, Verdict]:
        """Run a named method on the given ranks, or on more and more while it is in doubt."""
        if method == "curvature" and self.given and len(self.given) < 3:
            raise ValueError(f"curvature needs at least three ranks, got {self.given}")
        judge = Curvature(self.path) if method == "curvature" else self._held_out(judged=True)
        for stage in [self.given] if self.given else map(self._up_to, DEFAULT_TOPS):
            verdict = judge.choose(stage, self.limits)
            is_inside = entries(verdict.rank).max() + PATIENCE < entries(stage[-1]).max()
            if not verdict.doubt or (method == "holdout" and is_inside):
                break
        return judge, verdict

    def by_evidence(self) -> tuple[Evidence, Verdict]:
        """Run the default method."""
        likelihood = self._likelihood(self.options.get("mask"))
        judge = Evidence(self.path, likelihood, partial(self._held_out, judged=False))
        ranks = self.given or self._up_to(DEFAULT_TOPS[-1])
        spectrum = self._spectrum(likelihood, capped(ranks[0], self.limits))
        count = max(spectrum.ranks) if spectrum else 0
        if not self.given and count > DEFAULT_TOPS[0]:
            ranks = self._up_to(count + DEFAULT_TOPS[0])
        if len(self.limits) == 1 or not isinstance(ranks[0], int):
            if spectrum and len(spectrum.ranks) > 1 and len(self.limits) > 1:
                spectrum = None
            if not self.given and count > DEFAULT_TOPS[0]:
                near = ranks[count - 1 - PATIENCE :]
                if (verdict := judge.choose(near, spectrum, try_all=False)).rank != near[0]:
                    return judge, verdict
            return judge, judge.choose(ranks, spectrum, try_all=bool(self.given))
        values = [np.unique(positions(ranks).clip(1, limit)).tolist() for limit in self.limits]
        counted = spectrum and per_mode.from_spectrum(judge, spectrum, values)
        return judge, counted or per_mode.from_fits(judge, values)

    def _up_to(self, top: int) -> list[Rank]:
        return as_ranks(range(1, min(top, max(self.limits)) + 1))

    def _spectrum(self, likelihood: Likelihood, rank: Rank) -> Spectrum | None:
        """Count singular values, if they bound the rank of this model in this loss."""
        model = self.path.shaped(rank)
        has_modes = model.is_cp or isinstance(model.network, Tucker)
        is_squared = as_loss(self.options.get("loss", "ls")).is_squared_error
        if not (has_modes and is_squared) or model.structure:
            return None
        modes = [mode for mode, own in enumerate(model.rank) if own]
        is_matrix = model.is_cp and len(modes) == 2
        return above_noise(likelihood.data, likelihood.sample, modes[:1] if is_matrix else modes)

    def _likelihood(self, mask: Any) -> Likelihood:
        absent = choice(self.options.get("absent", "zero"), "absent", ("zero", "missing"))
        data = as_data(*as_array(self.path.x), mask, absent, rescale=False)
        return Likelihood(data, own_generator(self.options.get("seed", 0)))

    def _held_out(self, judged: bool) -> HeldOut:
        shared = {
            key: self.options[key] for key in ("seed", "mask", "absent") if key in self.options
        }
        held = holdout(self.path.x, **self.hiding, **shared)
        options = self.options | {"mask": held.mask} | ({} if judged else {"restarts": 1})
        path = RankPath(self.path.x, self.path.model, options)
        return HeldOut(path, held, self._likelihood(held.mask) if judged else None)


def _table(path: RankPath, evidence: dict[str, dict[Rank, Any]]) -> "pd.DataFrame":
    import pandas as pd

    rows = [
        {
            "rank": rank,
            "parameters": fit.model.n_parameters,
            "relative_error": fit.relative_error,
            "loss": fit.loss,
        }
        | {name: column.get(rank, np.nan) for name, column in evidence.items()}
        for rank, fit in path.fits.items()
    ]
    return pd.DataFrame(rows).sort_values("parameters", kind="stable", ignore_index=True)
