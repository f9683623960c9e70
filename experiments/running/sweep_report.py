"""A sweep's answer: a tidy table, each metric against what was swept, and the best command."""

import math
import shlex
from collections.abc import Sequence
from typing import Any

import pandas as pd

from ..config.compose import Job, label
from ..tracking.runs import Run, write_table

_HIGHER_IS_BETTER = ("stability", "core_consistency", "psnr", "congruence", "sparseness")
_FIRST = ("holdout_error", "relative_error", *_HIGHER_IS_BETTER)
_SEEDS = ("seed", "dataset.seed")


def swept_values(jobs: Sequence[Job]) -> dict[str, list[str]]:
    """Return, for each setting that differs between jobs, its value in each job as typed."""
    columns: dict[str, list[str]] = {}
    for job in jobs:
        for key, _, value in (word.lstrip("+").partition("=") for word in job.overrides):
            columns.setdefault(key, []).append(value.strip("'\""))
    return {key: values for key, values in columns.items() if len(set(values)) > 1}


def write(jobs: Sequence[Job], runs: Sequence[Run], parent: Run, flags: Sequence[str]) -> list[Run]:
    """Write tables and plots in the parent's folder, print the answer, return the best runs."""
    swept = pd.DataFrame(swept_values(jobs), index=range(len(jobs)))
    scores = pd.DataFrame([run.metrics for run in runs])
    scores = scores[sorted(scores, key=lambda key: (*_FIRST, key).index(key))]
    scores = scores.rename(columns={"loss": "final_loss"}) if "loss" in swept else scores
    outcome = pd.DataFrame(
        {"status": run.status, "error": run.error, "run_id": run.run_id, "folder": run.folder.name}
        for run in runs
    )
    table = pd.concat([swept, scores, outcome], axis=1)
    write_table(table, parent.folder / "table.csv")
    finished = table[table.status == "FINISHED"]
    if failed := len(table) - len(finished):
        print(f"\n{failed} of {len(table)} jobs did not finish; table.csv has the reasons.")
    if finished.empty:
        return []

    axes = [key for key in swept if key not in _SEEDS] or list(swept)
    metrics = list(scores)
    if axes:
        summary = finished.groupby(axes, sort=False)[metrics].agg(["mean", "std"])
        print(summary.xs("mean", axis=1, level=1).iloc[:, :5].to_string(float_format="%.4g"))
        summary.columns = ["_".join(column) for column in summary.columns]
        write_table(summary, parent.folder / "summary.csv", index=True)
    for key in axes:
        figure = _plot(finished, key, [other for other in axes if other != key], metrics)
        figure.savefig(parent.folder / f"by_{key.replace('/', '_')}.png", dpi=130)

    metric = jobs[0].config.best_by or metrics[0]
    if metric not in metrics:
        raise ValueError(f"best_by={metric} is not among the metrics: {', '.join(metrics)}")
    best = _best(finished, axes, metric)
    commands = [shlex.join(["ntdlab", *flags, *jobs[index].overrides]) for index in best]
    (parent.folder / "best.txt").write_text("\n".join([*commands, ""]), encoding="utf-8")
    print(f"\nBest by {metric}:", *commands, sep="\n  ")
    if metric == "relative_error" and "model.rank" in axes:
        print("That error always favours the largest rank; add holdout=0.1 to compare ranks.")
    elif metric == "holdout_error":
        for key in axes:
            values = pd.to_numeric(finished[key], errors="coerce")
            if values.nunique() > 2 and (values[best] == values.max()).any():
                print(f"That is the largest {key} tried, so the best may lie beyond it.")
    return [runs[index] for index in best]


def _best(table: pd.DataFrame, axes: Sequence[str], metric: str) -> list[int]:
    """Return, for each dataset, the best job of the configuration with the best mean over seeds."""
    table = table.dropna(subset=metric)
    cost = table[metric] * (-1 if metric.startswith(_HIGHER_IS_BETTER) else 1)
    mean = cost.groupby([table[key] for key in axes]).transform("mean") if axes else cost
    ranked = table.loc[pd.DataFrame({"mean": mean, "own": cost}).sort_values(["mean", "own"]).index]
    datasets = [key for key in axes if key.startswith("dataset") and key not in _SEEDS]
    return sorted(ranked.drop_duplicates(datasets).index if datasets else ranked.index[:1])


def _plot(table: pd.DataFrame, key: str, others: Sequence[str], metrics: Sequence[str]) -> Any:
    """Draw a panel per metric against ``key``: the mean over seeds, and their range as a bar."""
    from ntdlab.plots import PALETTE, figure, plain, style

    numbers = pd.to_numeric(table[key], errors="coerce")
    codes, names = pd.factorize(table[key])
    numeric = numbers.notna().all()
    table = table.assign(position=numbers if numeric else codes)
    lines = list(table.groupby(list(others), sort=False)) if others else [((), table)]
    columns = min(4, len(metrics))
    rows = math.ceil(len(metrics) / columns)
    with style():
        page = figure(3.1 * columns, 2.4 * rows + 0.5)
        for panel, metric in enumerate(metrics, 1):
            ax = page.add_subplot(rows, columns, panel, title=metric, xlabel=plain(key))
            for number, (values, part) in enumerate(lines):
                spread = part.groupby("position")[metric].agg(["mean", "min", "max"])
                marker = "os^Dv"[number // len(PALETTE) % 5]
                ax.errorbar(
                    spread.index + (0 if numeric else 0.4 * ((number + 0.5) / len(lines) - 0.5)),
                    spread["mean"],
                    spread[["min", "max"]].sub(spread["mean"], axis=0).abs().T,
                    fmt=marker + "-" * bool(numeric),
                    capsize=2,
                    label=plain(label([f"{k}={v}" for k, v in zip(others, values, strict=True)])),
                )
            if not numeric:
                ax.set_xticks(range(len(names)), [plain(name, 16) for name in names])
                ax.tick_params(axis="x", labelrotation=30 * (len(names) > 4))
            elif (numbers % 1 == 0).all():
                ax.locator_params(axis="x", integer=True)
            if metric == "core_consistency" and table[metric].min() < -100:
                ax.set_ylim(-100, 110)
            if metric == "holdout_error" and table[metric].min() < 1 < table[metric].max():
                ax.set_ylim(0.9 * table[metric].min(), 1)  # a model of zeros scores 1
        if len(lines) > 1:
            page.legend(*ax.get_legend_handles_labels(), loc="outside lower center", ncols=5)
        page.suptitle("Means over seeds; bars span the lowest to the highest")
    return page
