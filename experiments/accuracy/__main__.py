"""Score ntdlab's answers beside its peers', and write docs/accuracy.md. Run in a checkout."""

import argparse
import warnings
from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import pandas as pd

from ..benchmarks import report
from . import components, gaps, holdouts, minima, ranks
from .suite import Settings, Suite

SUITES: dict[str, Suite] = {
    "minima": minima.run,
    "components": components.run,
    "ranks": ranks.run,
    "gaps": gaps.run,
    "holdouts": holdouts.run,
}
"""Each suite's table goes between the page's markers of the same name."""
PAGE = Path("docs/accuracy.md")


def main(argv: Sequence[str] | None = None) -> None:
    """Run the chosen suites; each is stored and published as soon as it ends."""
    parser = argparse.ArgumentParser("python -m ntdlab.experiments.accuracy", None, __doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=f"{', '.join(SUITES)}; or all")
    parser.add_argument("--quick", action="store_true", help="a few trials, to check that all runs")
    parser.add_argument(
        "--data", type=Path, metavar="FOLDER", help="add the third-party files here"
    )
    options = parser.parse_intermixed_args(argv)
    if unknown := [name for name in options.names if name not in SUITES]:
        parser.error(f"no suite is named {unknown[0]!r}; choose from {', '.join(SUITES)}")
    if not PAGE.exists():
        parser.error(f"{PAGE} is not here; run this in the root of a checkout")
    folder = Path("results/quick/accuracy" if options.quick else "results/accuracy")
    folder.mkdir(parents=True, exist_ok=True)
    page = folder / PAGE.name if options.quick else PAGE
    for name in options.names or SUITES:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")  # the suites count what the fits would warn of
            results = list(SUITES[name](Settings(folder, options.quick, options.data)))
        report.store(folder, "figures", name, pd.DataFrame(map(asdict, results)))
        figures = report.stored(folder, "figures")
        tables = {key: _table(figures[figures["suite"] == key]) for key in SUITES}
        page.write_text(report.fill(PAGE.read_text("utf-8"), tables), "utf-8")
        print(tables[name], end="\n\n", flush=True)
    print(f"Wrote {page}")


def _table(figures: pd.DataFrame) -> str:
    lines = map(_line, figures.to_dict("records"))
    return report.table(("Case", "ntdlab", "Target", "Beside it"), lines) if len(figures) else ""


def _line(figure: dict[Any, Any]) -> tuple[str, ...]:
    unit, beside = ("" if pd.isna(figure[key]) else figure[key] for key in ("unit", "beside"))
    return figure["case"], f"{figure['value']:.3g}{unit}", report.target(figure), beside


if __name__ == "__main__":
    main()
