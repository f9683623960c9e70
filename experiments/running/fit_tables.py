"""The tables of a fit, which are enough to rebuild its model."""

from pathlib import Path

import numpy as np
import pandas as pd

from ntdlab.fit import Fit

from ..reporting.tables import write_table


def write_tables(fit: Fit, folder: Path, reading: str, sample_mode: int) -> None:
    """Write the summary, the history, a table per factor, the core and the samples' amounts."""
    (folder / "summary.txt").write_text(f"{fit}\n\n{reading}".strip() + "\n", encoding="utf-8")
    write_table(fit.history, folder / "history.csv")
    for mode, factor in enumerate(fit.factors):
        if factor is not None:
            write_table(fit.factor_table(mode), folder / f"factor_{mode}.csv", index=True)
    if fit.core is not None:
        name = "weights" if fit.model.is_cp else "core"
        write_table(_core_table(fit), folder / f"{name}.csv", index=True)
    if fit.factors[sample_mode] is not None:
        write_table(fit.amounts(sample_mode), folder / "amounts.csv", index=True)
    if fit.model.theta:
        write_table(pd.DataFrame({"theta": [fit.model.theta]}), folder / "smoothing.csv")


def _core_table(fit: Fit) -> pd.DataFrame:
    """Return CP's weights, or a row per cell of a Tucker core, in the factor tables' scale."""
    core = fit.as_tabled().core
    if core.ndim == 1:
        return pd.DataFrame({"weight": core}).rename_axis("component")
    levels = [
        np.arange(size)
        if factor is not None or mode.labels is None
        else mode.labels.to_flat_index()
        for size, factor, mode in zip(core.shape, fit.factors, fit.modes, strict=True)
    ]
    index = pd.MultiIndex.from_product(levels, names=[mode.name for mode in fit.modes])
    return pd.DataFrame({"value": core.ravel()}, index)
