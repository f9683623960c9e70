"""A sweep's answer: tables, pictures, the best command, and what failed."""

from collections.abc import Sequence

import pandas as pd

from ..config.compose import Job
from ..config.schema import Config
from ..config.words import key_of, text_of
from ..reporting.pictures import save_picture
from ..reporting.tables import (
    markdown_code,
    markdown_table,
    markdown_text,
    write_latex,
    write_table,
)
from ..tracking.runs import Run
from .outputs import HIGHER_IS_BETTER, METRICS
from .parent_run import ParentRun

SEEDS = ("seed", "dataset.seed")
_METHODS = ("solver", "initializer", "momentum")
_ROWS_SHOWN = 20


def swept_values(jobs: Sequence[Job]) -> dict[str, list[str]]:
    """Return, for each setting that differs between jobs, its value in each job as typed."""
    typed = [{key_of(word): text_of(word) for word in job.overrides} for job in jobs]
    columns = {key: [own.get(key, "") for own in typed] for own in typed for key in own}
    return {key: values for key, values in columns.items() if len(set(values)) > 1}


def goal(config: Config) -> tuple[str, bool]:
    """Return the metric that picks the best job, and whether more of it is better."""
    metric = config.best_by or ("holdout_error" if config.holdout else "relative_error")
    known = metric in HIGHER_IS_BETTER or metric.startswith("sparseness_")
    return metric, known if config.maximize is None else config.maximize


def best_jobs(table: pd.DataFrame, axes: Sequence[str], metric: str, maximize: bool) -> list[int]:
    """Return, for each dataset, the best job of the configuration with the best mean over seeds."""
    table = table.dropna(subset=metric)
    cost = table[metric] * (-1 if maximize else 1)
    mean = cost.groupby([table[key] for key in axes]).transform("mean") if axes else cost
    ranked = table.loc[pd.DataFrame({"mean": mean, "own": cost}).sort_values(["mean", "own"]).index]
    datasets = [key for key in axes if key.startswith("dataset") and key not in SEEDS]
    return sorted(ranked.drop_duplicates(datasets).index if datasets else ranked.index[:1])


class Report:
    """What the ``runs`` of a sweep's ``jobs`` came to. ``best`` lists positions among them."""

    def __init__(
        self, jobs: Sequence[Job], runs: Sequence[Run], parent: ParentRun, searched: bool
    ) -> None:
        self.jobs, self.runs, self.parent, self.searched = jobs, runs, parent, searched
        swept = pd.DataFrame(swept_values(jobs), index=range(len(jobs)))
        self.metric, self.maximize = goal(jobs[0].config)
        scores = pd.DataFrame([run.metrics for run in runs])
        order = (self.metric, *METRICS[:2], *jobs[0].config.metrics, *METRICS)
        scores = scores[sorted(scores, key=lambda key: (*order, key).index(key))]
        if "loss" in swept:
            scores = scores.rename(columns={"loss": "final_loss"})
            self.metric = "final_loss" if self.metric == "loss" else self.metric
        outcome = pd.DataFrame(
            {
                "status": run.status,
                "fit_status": run.tags.get("fit_status"),
                "error": _why(run),
                "run_id": run.run_id,
                "folder": run.folder.name,
            }
            for run in runs
        )
        self.table = pd.concat([swept, scores, outcome], axis=1)
        self.finished = self.table[self.table.status == "FINISHED"]
        self.axes = [key for key in swept if key not in SEEDS] or list(swept)
        self.metrics = list(scores)
        self.best: list[int] = []
        if self.metric in self.metrics:
            self.best = best_jobs(self.finished, self.axes, self.metric, self.maximize)

    def write(self) -> None:
        """Write the tables and pictures in the parent's folder, and print the answer."""
        folder = self.parent.run.folder
        write_table(self.table, folder / "table.csv")
        failed = len(self.table) - len(self.finished)
        self.parent.run.tags["failed_jobs"] = str(failed)
        if failed:
            print(
                f"\n{failed} of {len(self.table)} jobs did not finish; table.csv has the reasons."
            )
        if self.finished.empty:
            return
        if self.axes:
            summary = self.finished.groupby(self.axes, sort=False)[self.metrics].agg(
                ["mean", "std"]
            )
            summary.columns = ["_".join(column) for column in summary.columns]
            write_table(summary, folder / "summary.csv", index=True)
            write_latex(self.summary(), folder / "summary.tex")
            print(self.summary().to_string(index=False))
            self._draw()
        if not self.best:
            print(f"No job has a {self.metric}; they have {', '.join(self.metrics)}.")
            return
        commands = [self.jobs[index].command for index in self.best]
        (folder / "best.txt").write_text("\n".join([*commands, ""]), encoding="utf-8")
        self.parent.run.tags["best_job"] = "; ".join(self.runs[index].name for index in self.best)
        print(f"\nBest by {self._goal()}:", *commands, sep="\n  ")
        self._caution()

    def summary(self) -> pd.DataFrame:
        """Return the leading metrics of each configuration, as ``mean ± deviation`` over seeds."""

        def spread(values: pd.Series) -> str:
            deviation = f" ± {values.std():.2g}" * bool(values.std() > 0)
            return f"{values.mean():.4g}{deviation}" if values.count() else ""

        shown = list(dict.fromkeys([*self.metrics[:3], "iterations", "seconds"]))
        return self.finished.groupby(self.axes, sort=False)[shown].agg(spread).reset_index()

    def description(self) -> str:
        """Return Markdown for the parent's page: the best job, the failures and the summary."""
        parts = [f"**{len(self.finished)} of {len(self.table)} jobs finished.**"]
        for index in self.best:
            score = self.table[self.metric][index]
            parts.append(f"**Best by {self._goal()}:** {self._link(index)}, at {score:.4g}")
            parts.append(markdown_code(self.jobs[index].command))
        if failed := list(self.table.index.difference(self.finished.index)):
            parts.append("**Did not finish**")
            parts += [
                f"- {self._link(index)}: {markdown_text(self.table.error[index][:200])}"
                for index in failed[:_ROWS_SHOWN]
            ]
            if len(failed) > _ROWS_SHOWN:
                parts.append(f"- and {len(failed) - _ROWS_SHOWN} more, in table.csv")
        if self.axes and 0 < len(self.finished.groupby(self.axes)) <= 2 * _ROWS_SHOWN:
            parts.append(markdown_table(self.summary()))
        return "\n\n".join(parts)

    def _goal(self) -> str:
        return f"{self.metric} ({'highest' if self.maximize else 'lowest'})"

    def _link(self, index: int) -> str:
        run, experiment = self.runs[index], self.parent.tracker.experiment_id
        return f"[{markdown_text(run.name)}](#/experiments/{experiment}/runs/{run.run_id})"

    def _draw(self) -> None:
        from . import sweep_plots

        table, axes, pictures = self.finished, self.axes, {}
        if self.searched and self.best:
            pictures["search"] = sweep_plots.trials(table, axes, self.metric, self.maximize)
        for key in () if self.searched else axes:
            others = [other for other in axes if other != key]
            picture = sweep_plots.against_setting(table, key, others, self.metrics)
            pictures[f"by_{key.replace('/', '_')}"] = picture
        iterated = table[table.iterations > 0]
        if any(key.startswith(_METHODS) for key in axes) and not iterated.empty:
            pictures["convergence"] = sweep_plots.convergence(iterated, axes, self.runs)
        run = self.parent.run
        for name, picture in pictures.items():
            source = f"MLflow run {run.run_id}"
            save_picture(picture, run.folder / f"{name}.png", f"From the {run.name}.", source)

    def _caution(self) -> None:
        if self.metric == "relative_error" and "model.rank" in self.axes:
            print("That error always favours the largest rank; add holdout=0.1 to compare ranks.")
        for key in self.axes if self.metric == "holdout_error" else ():
            values = pd.to_numeric(self.finished[key], errors="coerce")
            if values.nunique() > 2 and (values[self.best] == values.max()).any():
                print(f"That is the largest {key} tried, so the best may lie beyond it.")


def _why(run: Run) -> str:
    if run.status != "KILLED":
        return run.error
    if "stopped_by" in run.tags:
        return "its time was up; the same command carries on from its saved fit"
    return "it was stopped by a signal"
