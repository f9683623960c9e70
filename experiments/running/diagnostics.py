"""A run's evidence on its rank, and on how far to trust its fit."""

from collections.abc import Sequence
from contextlib import suppress
from functools import partial
from typing import Any

import ntdlab
from ntdlab import selection
from ntdlab.checks.memory import TooLargeError
from ntdlab.fit import Fit
from ntdlab.result.tables import name_some
from ntdlab.selection.trust.corcondia import has_core_consistency

from ..config.arguments import chosen, decompose_options
from ..config.schema import Config
from ..datasets import Data
from ..reporting.tables import write_table
from ..tracking.runs import Run

VERDICTS = ("chosen_rank", "holdout", "outliers", "high_leverage", "new_outliers", "validation")
"""The tags that say in words what the checks found."""


def diagnose(
    fit: Fit,
    starts: Sequence[Fit],
    config: Config,
    data: Data,
    held: selection.Holdout | None,
    run: Run,
) -> None:
    """Record the checks that ``config.trust`` asks for, and those that come free."""
    trust, keep = config.trust, partial(_keep, run, config.pictures)
    mode = fit.mode_number(data.sample_mode if trust.mode is None else trust.mode)
    if held is not None:
        run.tags["holdout"] = held.report(fit)
        if config.pictures:
            held.plot(fit).savefig(run.folder / "holdout.png", dpi=120)
    if trust.residuals or trust.new_samples:
        # Samples that were hidden whole have no coefficients, and are no outliers for that.
        mask = held.mask if held is not None and held.new_slices else data.mask
        residuals = keep("residuals", selection.slice_residuals(fit, data.x, mode, mask), True)
        if residuals.outliers:
            run.tags["outliers"] = residuals.name_outliers()
        if trust.new_samples:
            new = keep("new_samples", residuals.score(ntdlab.read(trust.new_samples)), True)
            run.tags["new_outliers"] = new.name_outliers() or "none"
    if trust.leverage:
        leverage = keep("leverage", selection.leverage(fit, mode), True)
        run.tags["high_leverage"] = name_some(leverage.high) or "none"
    if trust.core_consistency and has_core_consistency(fit):
        with suppress(TooLargeError):
            run.metrics["core_consistency"] = selection.core_consistency(fit, data.x, data.mask)
    if len(starts) > 1:
        stability = keep("stability", selection.Stability(starts))
        run.metrics["stability"] = stability.score
        write_table(stability.components, run.folder / "components.csv")
    if trust.split_half or trust.bootstrap or trust.consensus:
        _refit(fit, mode, config, data, run)


def write_choice(choice: selection.RankChoice, config: Config, run: Run) -> None:
    """Keep the evidence behind ``model.rank=auto``."""
    run.tags["chosen_rank"] = choice.summary.removeprefix("rank ")
    _keep(run, config.pictures, "rank", choice)


def _refit(fit: Fit, mode: int, config: Config, data: Data, run: Run) -> None:
    """Record the checks that fit the data again."""
    trust, keep = config.trust, partial(_keep, run, config.pictures)
    problem: tuple[Any, Any, Any] = data.x, chosen(config.model), fit.model.rank
    options: dict[str, Any] = decompose_options(config) | {
        "mask": data.mask,
        "progress": config.progress,
    }
    if trust.split_half:
        halves = keep("split_half", selection.split_half(*problem, mode, fit=fit, **options))
        run.metrics["split_half"], run.tags["validation"] = halves.score, str(halves)
    if trust.bootstrap:
        warm: dict[str, Any] = options | {"init": fit, "restarts": 1}
        spread = selection.bootstrap(*problem, trust.bootstrap, **warm)
        run.metrics["bootstrap_width"] = keep("bootstrap", spread).width
    if trust.consensus:
        options["restarts"] = trust.consensus
        agreed = keep("consensus", selection.consensus(*problem, mode=mode, **options), True)
        run.metrics["consensus"] = agreed.score
        agreed.fit.save(run.folder / "consensus.npz")


def _keep(run: Run, picture: bool | None, name: str, result: Any, index: bool = False) -> Any:
    write_table(result.table, run.folder / f"{name}.csv", index)
    if picture:
        result.plot().savefig(run.folder / f"{name}.png", dpi=120)
    return result
