"""What a run reports about its fit: scores, tables and pictures."""

from pathlib import Path
from typing import Any

import numpy as np

from ntdlab import metrics

from .datasets import Data
from .runs import Run, write_table
from .schema import Config


def split(config: Config, data: Data) -> tuple[Any, Any]:
    """Return the mask to fit under, and the held-out cells if the job scores itself on some."""
    if not config.holdout:
        return data.mask, None
    raise NotImplementedError


def scores(fit: Any, config: Config, data: Data, held_out: Any) -> dict[str, float]:
    """Return the metrics of a fit. Sparseness is of each whole block, as the solver left it."""
    found = {
        "relative_error": fit.relative_error,
        "loss": fit.loss,
        "iterations": fit.n_iter,
        "seconds": fit.history.seconds.iloc[-1],
    }
    for key, block in fit.blocks().items():
        found[f"sparseness_{key}"] = metrics.sparseness(block)
    if data.clean is not None and np.isfinite(model := fit.reconstruct()).all():
        unfolded = config.model.unfold and np.ndim(data.clean) == 2
        mode = -1 if unfolded else config.dataset.sample_mode
        found["psnr"] = metrics.psnr(data.clean, model, config.dataset.peak, mode)
    if data.factors is not None and np.ndim(fit.core) == 1:
        found["congruence"] = metrics.congruence(data.factors, list(fit.factors))
    return {key: float(value) for key, value in found.items()}


def write_tables(fit: Any, folder: Path) -> None:
    """Write the summary, the history and a labelled table per factor."""
    (folder / "summary.txt").write_text(f"{fit}\n", encoding="utf-8")
    write_table(fit.history, folder / "history.csv")
    for mode, factor in enumerate(fit.factors):
        if factor is not None:
            write_table(fit.factor_table(mode), folder / f"factor_{mode}.csv", index=True)


def draw(fit: Any, folder: Path) -> None:
    """Draw the factors and the convergence."""
    fit.plot().savefig(folder / "fit.png")


def write_choice(choice: Any, run: Run) -> None:
    """Keep the evidence behind ``model.rank=auto``."""
    run.tags["chosen_rank"] = str(choice.rank)
    write_table(choice.table, run.folder / "rank.csv")
    choice.plot().savefig(run.folder / "rank.png")
