"""The stored tables, and the Markdown and plots that are made from them."""

import re
from collections.abc import Iterable, Mapping
from os.path import relpath
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.figure import Figure

from .rows import ROWS

FLOOR, FLOOR_SECONDS = 2, 0.05
"""No input that takes the peer over `FLOOR_SECONDS` may have a ratio under `FLOOR`."""


def stored(folder: Path, name: str) -> pd.DataFrame:
    """Return a stored table, which is empty before the first run."""
    file = folder / f"{name}.csv"
    return pd.read_csv(file) if file.exists() else pd.DataFrame({"suite": []})


def store(folder: Path, name: str, suite: str, lines: pd.DataFrame) -> None:
    """Replace the lines of one row or suite in a stored table."""
    others = stored(folder, name).query("suite != @suite")
    merged = pd.concat([others, lines.assign(suite=suite)]).sort_values("suite", kind="stable")
    merged.to_csv(folder / f"{name}.csv", index=False, float_format="%.10g")


def ratios(races: pd.DataFrame) -> pd.DataFrame:
    """Return, by budget and input, the medians over seeds against the peer hardest to beat.

    A ratio of 0 means that ntdlab never reached that peer's loss.
    """
    races = races.dropna(subset="budget")
    medians = (
        races.assign(ratio=races["peer_seconds"] / races["our_seconds"])
        .astype({"past_default_stop": float})
        .groupby(["budget", "input", "peer", "start"], sort=False)[
            ["ratio", "peer_seconds", "peer_loss", "our_seconds", "past_default_stop"]
        ]
        .median()
    )
    hardest = medians.groupby(["budget", "input"], sort=False)["ratio"].idxmin()
    return medians.loc[hardest].reset_index(["peer", "start"])


def verdict(final: pd.DataFrame, goal: float) -> str:
    """Return "met", or each way in which a row's final `ratios` miss."""
    never = final["ratio"] == 0
    low = ~never & (final["ratio"] < FLOOR) & (final["peer_seconds"] > FLOOR_SECONDS)
    misses = [f"never on {name}" for name in final.index[never]]
    misses += [f"under {FLOOR} on {name}" for name in final.index[low]]
    misses += ["mean below target"] * bool(_mean(final["ratio"]) < goal)
    return "**missed**: " + "; ".join(misses) if misses else "met"


def sections(folder: Path, page: Path, titles: Mapping[str, str]) -> dict[str, str]:
    """Return the Markdown for each marked part of the page, from the tables in ``folder``."""
    races, figures = stored(folder, "races"), stored(folder, "measurements")
    summary, details = [], []
    for key, row in ROWS.items():
        if (lines := races[races["suite"] == key]).empty:
            continue
        details.append(f"### {row.title}")
        if "budget" in lines and lines["budget"].notna().any():
            both = ratios(lines)
            final, quarter = both.loc["final"], both.loc["quarter"]
            scores = (*_mean_and_least(final["ratio"]), *_mean_and_least(quarter["ratio"]))
            summary.append((row.title, f"{row.target:g}", *scores, verdict(final, row.target)))
            picture = Path(relpath(folder / f"{key}.png", page.parent)).as_posix()
            details += [_inputs(lines, final, quarter), f"![Loss against time]({picture})"]
        failed = lines.dropna(subset="failure") if "failure" in lines else lines[:0]
        for (peer, failure), group in failed.groupby(["peer", "failure"]) if len(failed) else []:
            details.append(
                f"{peer} did not run on {'; '.join(group['input'].unique())}: `{failure}`"
            )
    header = ("Job", "Target", "Mean", "Least", "Mean, quarter", "Least, quarter", "Result")
    suites = [
        f"### {title}\n\n" + table(("Case", "Measured", "Target", "Note"), map(_figure, lines))
        for key, title in titles.items()
        if (lines := figures[figures["suite"] == key].to_dict("records"))
    ]
    machines = stored(folder, "machines").set_index("suite").astype(str)
    runs = machines.groupby(list(machines.columns)).groups.items() if len(machines) else []
    return {
        "summary": table(header, summary) if summary else "",
        "rows": "\n\n".join(details),
        "suites": "\n\n".join(suites),
        "machines": "\n".join(f"- {', '.join(keys)}: {'; '.join(facts)}" for facts, keys in runs),
    }


def fill(text: str, parts: Mapping[str, str]) -> str:
    """Return ``text`` with each part between its ``<!-- begin name -->`` and end markers."""
    pattern = r"(<!-- begin (\w+) -->\n).*?(<!-- end \2 -->)"
    return re.sub(
        pattern, lambda m: f"{m[1]}\n{parts[m[2]] or 'Not measured.'}\n\n{m[3]}", text, flags=re.S
    )


def plot(curves: pd.DataFrame, title: str, file: Path) -> None:
    """Draw a panel per input: each contestant's loss above the lowest, against time."""
    panels = curves.groupby("input", sort=False)
    columns = min(len(panels), 3)
    rows = -(-len(panels) // columns)
    figure = Figure(figsize=(4.2 * columns, 3.1 * rows + 0.4), layout="constrained")
    colours = {name: f"C{n}" for n, name in enumerate(curves["contestant"].unique())}
    for n, (name, panel) in enumerate(panels, 1):
        axes = figure.add_subplot(rows, columns, n, title=name, xscale="log", xlabel="seconds")
        for who, curve in panel.dropna(subset="loss").groupby("contestant"):
            colour = "black" if who == "ntdlab" else colours[who]
            excess = 100 * (curve["loss"] / panel["loss"].min() - 1)
            axes.plot(curve["seconds"], excess, ".-", color=colour, label=who)
        axes.set_yscale("symlog", linthresh=0.1)
        axes.set(ylim=(-0.02, None), ylabel="loss above the lowest (%)")
        axes.xaxis.set_minor_formatter("")
        axes.legend(fontsize="x-small")
    figure.suptitle(title)
    figure.savefig(file, dpi=90)


def _inputs(lines: pd.DataFrame, final: pd.DataFrame, quarter: pd.DataFrame) -> str:
    header = ("Input", "Size", "Rank", "Fastest peer", "Its loss", "Its time", "Ours", "Ratio")
    body = []
    for about in lines.drop_duplicates("input").itertuples():
        if about.input in final.index:
            last = final.loc[about.input]
            body.append(
                (
                    about.input + " (held out)" * about.held_out,
                    f"{about.shape}{' sparse' * about.sparse}, {about.megabytes:.3g} MB",
                    str(about.rank).removesuffix(".0"),
                    f"{last.peer}, {last.start} start",
                    f"{last.peer_loss:.6g}",
                    f"{last.peer_seconds:.3g} s",
                    f"{last.our_seconds:.3g} s" if last.ratio else "never",
                    *(
                        _ratio(line.ratio) + " †" * bool(line.past_default_stop)
                        for line in (last, quarter.loc[about.input])
                    ),
                )
            )
    return table((*header, "Ratio, quarter"), body)


def _figure(line: dict[str, Any]) -> tuple[str, ...]:
    unit, note = ("" if pd.isna(line[key]) else line[key] for key in ("unit", "note"))
    digits = 7 if 0 < abs(line["value"] - 1) < 0.01 else 3
    value = f"{line['value']:.{digits}g} {unit}" if pd.notna(line["value"]) else ""
    return line["name"], value, target(line), note and f"`{note}`"


def target(line: dict[str, Any]) -> str:
    """Return the range that a stored figure should lie in, and whether it misses."""
    bounds = [(key, line[key]) for key in ("at_least", "at_most") if pd.notna(line[key])]
    missed = line["value"] > line["at_most"] or line["value"] < line["at_least"]
    return (
        ", ".join(f"{k.replace('_', ' ')} {bound:g}" for k, bound in bounds)
        + ", **missed**" * missed
    )


def _mean(values: pd.Series) -> float:
    return float(np.prod(values) ** (1 / len(values)))


def _mean_and_least(values: pd.Series) -> tuple[str, str]:
    reached = values[values > 0]
    mean = _ratio(_mean(reached) if len(reached) else 0)
    partly = f" on {len(reached)} of {len(values)}" * (0 < len(reached) < len(values))
    return mean + partly, _ratio(values.min())


def _ratio(value: float) -> str:
    return f"{value:,.{0 if value >= 20 else 1 if value >= 1 else 2}f}" if value else "never"


def table(header: tuple[str, ...], body: Iterable[tuple[str, ...]]) -> str:
    """Return a Markdown table."""
    lines = (header, ("---",) * len(header), *body)
    return "\n".join(f"| {' | '.join(c.replace('|', '/') for c in line)} |" for line in lines)
