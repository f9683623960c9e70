"""The tables of a fit, and the evidence on how far to trust it."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from ntdlab import selection
from ntdlab.checks.memory import TooLargeError
from ntdlab.fit import Fit

from ..config.schema import Config
from ..datasets import Data
from ..reporting.tables import write_table
from ..tracking.runs import Run


def write_tables(fit: Fit, folder: Path, reading: str = "") -> None:
    """Write the summary, the history and a labelled table per factor."""
    (folder / "summary.txt").write_text(f"{fit}\n\n{reading}".strip() + "\n", encoding="utf-8")
    write_table(fit.history, folder / "history.csv")
    for mode, factor in enumerate(fit.factors):
        if factor is not None:
            write_table(fit.factor_table(mode), folder / f"factor_{mode}.csv", index=True)


def diagnose(fit: Fit, starts: Sequence[Fit], config: Config, data: Data, run: Run) -> None:
    """Record how far to trust the fit: its residuals, core consistency and stability."""
    residuals = selection.slice_residuals(fit, data.x, data.sample_mode, data.mask)
    _keep("residuals", residuals, run, config.pictures, index=True)
    if residuals.outliers:
        run.tags["outliers"] = ", ".join(map(str, residuals.outliers[:10]))
    if fit.model.has_weights and not fit.model.theta and len(fit.modes) > 2:
        with suppress(TooLargeError):
            run.metrics["core_consistency"] = selection.core_consistency(fit, data.x, data.mask)
    if len(starts) > 1:
        stability = selection.Stability(starts)
        run.metrics["stability"] = stability.score
        _keep("stability", stability, run, config.pictures)
        write_table(stability.components, run.folder / "components.csv")


def write_choice(choice: selection.RankChoice, config: Config, run: Run) -> None:
    """Keep the evidence behind ``model.rank=auto``."""
    run.tags["chosen_rank"] = (
        f"{choice.rank} by {choice.method}; {choice.doubt or 'a clear choice'}"
    )
    _keep("rank", choice, run, config.pictures)


def _keep(name: str, result: Any, run: Run, picture: bool | None, index: bool = False) -> None:
    write_table(result.table, run.folder / f"{name}.csv", index)
    if picture:
        result.plot().savefig(run.folder / f"{name}.png", dpi=120)
