"""Writes the README of a results folder from the tables in it."""

import re
from collections.abc import Iterator
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

import pandas as pd

from .claims import Claim, Tables

INTRODUCTION = """\
# Results

`make figures` generates this page from the tables in [tables/](tables/).

Each claim has a list of checks. It is **reproduced** if all of them hold, **partly** if some do,
and **not** if none does. A number followed by a range is the median over seeds, with the least and
the greatest. Run ids are those of the MLflow store that made the figures; `make ui` serves yours.\
"""
ROUGH = "\n\n**This is the quick set.** Its fits stop early, so its verdicts test nothing."


def write(folder: Path) -> None:
    """Write ``folder/README.md``, with a section for each figure that has tables and claims."""
    summary, sections = ["| Figure | Claim | Verdict |", "|---|---|---|"], []
    names = [file.name.removesuffix("_runs.csv") for file in folder.glob("tables/*_runs.csv")]
    paths = {name: f"{__package__}.{name}" for name in names if name.isidentifier()}
    modules = {name: import_module(path) for name, path in paths.items() if find_spec(path)}
    claiming = [item for item in modules.items() if hasattr(item[1], "claims")]
    for name, module in sorted(claiming, key=lambda item: item[1].TITLE):
        tables = {
            file.stem.removeprefix(f"{name}_"): pd.read_csv(file, dtype={"run_id": str})
            for file in _files(folder / "tables", name, ".csv", names)
        }
        claims = module.claims(tables)
        anchor = re.sub(r"[^\w -]", "", module.TITLE.lower()).replace(" ", "-")
        summary += [_row(f"[{name}](#{anchor})", c.statement, f"**{c.verdict}**") for c in claims]
        sections.append(f"## {module.TITLE}")
        for picture in _files(folder / "figures", name, ".png", names):
            sections.append(f"![{module.TITLE}](figures/{picture.name})")
        sections += [_provenance(name, tables), *("\n".join(_describe(c)) for c in claims)]
    page = "\n\n".join(
        [INTRODUCTION + ROUGH * (folder.name == "quick"), "\n".join(summary), *sections]
    )
    (folder / "README.md").write_text(f"{page}\n", encoding="utf-8")


def _files(folder: Path, name: str, suffix: str, names: list[str]) -> list[Path]:
    """Return a figure's files, leaving out those of a figure whose name begins with its own."""

    def owner(file: Path) -> str:
        return max((n for n in names if f"{file.stem}_".startswith(f"{n}_")), key=len, default="")

    return [file for file in sorted(folder.glob(f"*{suffix}")) if owner(file) == name]


def _provenance(name: str, tables: Tables) -> str:
    runs = tables["runs"]
    parent = f"run `{runs.run_id[0]}`" if pd.notna(runs.run_id[0]) else "an untracked run"
    links = ", ".join(f"[{key}](tables/{name}_{key}.csv)" for key in tables)
    fits = f", of {len(runs) - 1} fit{'s' * (len(runs) > 2)}" * (len(runs) > 1)
    return f"From `ntdlab experiment={name}`: {parent}{fits}. Tables: {links}."


def _describe(claim: Claim) -> Iterator[str]:
    checks = (f"{'✓' if held else '✗'} {check}" for check, held in claim.checks.items())
    yield _row("Claim", claim.statement)
    yield "|---|---|"
    yield _row("Source", claim.source)
    yield _row("Ours", claim.ours)
    yield _row("Unstated, and our choice", claim.choices)
    yield _row("Checks", "\n".join(checks))
    yield _row("Verdict", f"**{claim.verdict}**")


def _row(*cells: str) -> str:
    return "| " + " | ".join(c.replace("|", r"\|").replace("\n", "<br>") for c in cells) + " |"
