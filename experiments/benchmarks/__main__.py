"""Time ntdlab beside its peers, and write the tables of docs/performance.md. Run in a checkout."""

import argparse
import os
import platform
import re
import sys
from collections.abc import Callable, Iterator, Sequence
from dataclasses import asdict
from functools import partial
from importlib import metadata
from pathlib import Path
from time import perf_counter

import pandas as pd
import psutil

from . import calls, costs, inputs, report, scale
from .measuring import Measurement
from .peers import blas
from .race import Plan, race
from .rows import ROWS

SUITES: dict[str, tuple[str, Callable[[Plan], Iterator[Measurement]]]] = {
    "quality": ("Quality at the defaults, small inputs", costs.quality),
    "sweep": ("A sweep against its two bare products", costs.sweep),
    "memory": ("Memory beyond the data, over the data's size", costs.memory),
    "growth": ("Time per sweep against a tenth of the size", costs.growth),
    "threads": ("Speed on two threads against one", costs.threads),
    "small": ("The toy tensor", calls.small),
    "tracking": ("Tracking", calls.tracking),
    "calls": ("Other calls, on the faces", calls.calls),
    "readers": ("Reading a million cells (100,000 from .xlsx)", calls.readers),
    "quality-large": (
        "Quality at the defaults, larger inputs",
        partial(costs.quality, small=False),
    ),
    "out-of-core": ("Out of core", scale.out_of_core),
    "dask": ("Dask on two local workers", scale.cluster),
    "gpu": ("GPU", scale.gpu),
}
SCALE = ["out-of-core", "dask", "gpu"]
GROUPS = {
    "peers": list(ROWS),
    "also": [name for name in SUITES if name not in ("quality-large", *SCALE)],
    "scale": SCALE,
    "report": [],
}
BLAS_OVERRIDES = ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE")
PAGE = Path("docs/performance.md")


def main(argv: Sequence[str] | None = None) -> None:
    """Run the chosen rows and suites; each is stored and published as soon as it ends."""
    names, plan = _arguments(argv)
    trial = plan.quick or plan.tuning or plan.reuse_peers
    folder = plan.scratch if trial else Path("results/benchmarks")
    page = folder / PAGE.name if trial else PAGE
    for needed in (folder, plan.scratch):
        needed.mkdir(parents=True, exist_ok=True)

    def publish() -> dict[str, str]:
        parts = report.sections(folder, page, {key: title for key, (title, _) in SUITES.items()})
        page.write_text(report.fill(PAGE.read_text("utf-8"), parts), "utf-8")
        return parts

    for name in names:
        began = perf_counter()
        if name in ROWS:
            tables = race(ROWS[name], plan)
            if len(tables["curves"]):
                report.plot(tables["curves"], ROWS[name].title, folder / f"{name}.png")
        else:
            tables = {"measurements": pd.DataFrame(map(asdict, SUITES[name][1](plan)))}
        for table, lines in (tables | {"machines": pd.DataFrame([_machine()])}).items():
            report.store(folder, table, name, lines)
        title = ROWS[name].title if name in ROWS else SUITES[name][0]
        shown = [p for text in publish().values() for p in text.split("### ")]
        print(*(part.strip() for part in shown if part.startswith(f"{title}\n")))
        print(f"{name} took {perf_counter() - began:.0f} s\n", flush=True)
    print(publish()["summary"], f"Wrote {page}", sep="\n")


def _arguments(argv: Sequence[str] | None) -> tuple[list[str], Plan]:
    known = [*GROUPS, *ROWS, *SUITES]
    parser = argparse.ArgumentParser("python -m ntdlab.experiments.benchmarks", None, __doc__)
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help=f"{', '.join(known)}; by default peers and also")
    add("--quick", action="store_true", help="tiny inputs and budgets, to check that all runs")
    add("--data", type=Path, metavar="FOLDER", help="add the third-party files in this folder")
    add("--tuning", action="store_true", help="skip the held-out inputs")
    add("--reuse-peers", action="store_true", help="take the peers' last results, for tuning")
    options = vars(parser.parse_intermixed_args(argv))
    names, data = options.pop("names") or ["peers", "also"], options["data"]
    if unknown := [name for name in names if name not in known]:
        parser.error(f"no row or suite is named {unknown[0]!r}; choose from {', '.join(known)}")
    if data and (lacking := [p for p, _ in inputs.FILES.values() if not (data / p).exists()]):
        parser.error(f"{data} lacks {', '.join(lacking)}")
    if not PAGE.exists():
        parser.error(f"{PAGE} is not here; run this in the root of a checkout")
    chosen = dict.fromkeys(member for name in names for member in GROUPS.get(name, [name]))
    return list(chosen), Plan(Path("results/quick/benchmarks"), **options)


def _machine() -> dict[str, str]:
    described = Path("/proc/cpuinfo")
    found = described.exists() and re.search(r"model name\s*: (.*)", described.read_text())
    libraries = ("ntdlab", "numpy", "scipy", "numba")
    return {
        "processor": f"{found[1] if found else platform.machine()}, {os.cpu_count()} cores",
        "memory": f"{psutil.virtual_memory().total / 1e9:.0f} GB",
        "system": f"{platform.system()}, Python {platform.python_version()}",
        "blas": blas(),
        "versions": ", ".join(f"{name} {metadata.version(name)}" for name in libraries),
    }


if __name__ == "__main__":
    if any(name in os.environ for name in BLAS_OVERRIDES):
        # OpenBLAS has read them already, so start again; the peers inherit the same environment.
        clean = {key: value for key, value in os.environ.items() if key not in BLAS_OVERRIDES}
        os.execve(sys.executable, [sys.executable, *sys.orig_argv[1:]], clean)
    main()
