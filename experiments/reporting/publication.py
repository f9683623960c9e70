"""What a figure leaves for its readers: pictures, tables, verdicts, and a page with them all."""

import shutil
from collections import Counter
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pandas as pd
from PIL import Image

from ..figures.claims import KINDS, Claim
from . import readme
from .pictures import save_picture
from .tables import markdown_row, markdown_table, markdown_text, write_latex, write_table

ROWS_FOR_LATEX = 60
PAGE_PIXELS = 760


@dataclass(frozen=True)
class Publication:
    """Where and as what a figure is published.

    Attributes:
        module: Has ``draw``, and may have ``TITLE``, ``caption``, ``claims`` and ``SHOWN``.
        root: Gets figures/, tables/ and README.md.
        variant: The settings in which the figure differs from its file, if any.
        command: What made the figure.
    """

    name: str
    module: Any
    root: Path
    variant: str
    command: str

    def publish(self, stored: Mapping[str, Any], run_id: str | None) -> "Published":
        """Draw and judge the figure, then write it, so that a fault leaves the old one whole."""
        from ntdlab.plots import style

        tables = _public_tables(stored)
        with style():
            drawn = _by_key(self.module.draw(stored))
        texts = _by_key(self.module.caption(stored)) if hasattr(self.module, "caption") else {}
        claims = list(self.module.claims(tables)) if hasattr(self.module, "claims") else []
        (self.root / "figures").mkdir(parents=True, exist_ok=True)
        files, captions = self._write_tables(tables), {}
        for key, figure in drawn.items():
            png = self.root / "figures" / f"{self.name}{'_' * bool(key)}{key}.png"
            caption = texts.get(key, "")
            caption += f" A variant, with {self.variant}." * bool(self.variant)
            captions[png] = caption.strip()
            files += save_picture(figure, png, captions[png] or self.title, f"MLflow run {run_id}")
        published = Published(self, captions, tables, claims, files)
        readme.update(self.root, self.name, published.section())
        return published

    def restore(self, stored: Mapping[str, Any], artifacts: Path) -> list[Path]:
        """Write a run's tables, and its pictures as they were drawn then; return the pictures."""
        self._write_tables(_public_tables(stored))
        (folder := self.root / "figures").mkdir(exist_ok=True)
        return [
            Path(shutil.copy(png, folder))
            for png in sorted(artifacts.glob("*.png"))
            if not png.stem.endswith(".small")
        ]

    @property
    def title(self) -> str:
        return getattr(self.module, "TITLE", self.name) + f", variant {self.name}" * bool(
            self.variant
        )

    def _write_tables(self, tables: Mapping[str, pd.DataFrame]) -> list[Path]:
        (folder := self.root / "tables").mkdir(parents=True, exist_ok=True)
        files = []
        for key, table in tables.items():
            write_table(table, file := folder / f"{self.name}_{key}.csv")
            files.append(file)
            if len(table) <= ROWS_FOR_LATEX and key != "runs":
                write_latex(table, file.with_suffix(".tex"))
                files.append(file.with_suffix(".tex"))
        return files


@dataclass(frozen=True)
class Published:
    """A figure that has been written. ``captions`` has the caption of each picture."""

    publication: Publication
    captions: Mapping[Path, str]
    tables: Mapping[str, pd.DataFrame]
    claims: list[Claim]
    files: list[Path]

    @property
    def pictures(self) -> list[Path]:
        return list(self.captions)

    def verdicts(self) -> str:
        """Return a count of the verdicts, such as ``2 reproduced, 1 partly``."""
        counts = Counter(map(self._verdict, self.claims))
        return ", ".join(f"{count} {verdict}" for verdict, count in counts.items()) or "no claims"

    def section(self) -> str:
        """Return the figure's part of the README."""
        name, runs = self.publication.name, self.tables["runs"]
        parent = f"run `{runs.run_id[0]}`" if pd.notna(runs.run_id[0]) else "an untracked run"
        fits = f", of {len(runs) - 1} fit{'s' * (len(runs) > 2)}" * (len(runs) > 1)
        links = ", ".join(f"[{key}](tables/{name}_{key}.csv)" for key in self.tables)
        command = (
            self.publication.command if self.publication.variant else f"ntdlab experiment={name}"
        )
        parts = [
            *self._heading("##"),
            *self._pictures("figures/"),
            f"From {markdown_text(command)}: {parent}{fits}. Tables: {links}.",
            *self._details(),
        ]
        return "\n\n".join(parts)

    def attach(self, folder: Path, run_id: str | None) -> str:
        """Copy everything into a run's folder, with a report; return Markdown for its page."""
        for file in self.files:
            shutil.copy(file, folder)
        rows = (markdown_row(c.statement, f"**{self._verdict(c)}**") for c in self.claims)
        verdicts = ["\n".join(["| Claim | Verdict |", "|---|---|", *rows])] * bool(self.claims)
        for png in self.pictures:  # MLflow shows a picture at its full size.
            with Image.open(png) as picture:
                picture.thumbnail((PAGE_PIXELS, 2 * PAGE_PIXELS))
                picture.save(folder / f"{png.stem}.small.png")
        report = [*self._heading("#"), *self._pictures(), *self._details(), ""]
        (folder / "report.md").write_text("\n\n".join(report), encoding="utf-8")
        title, *notice = self._heading("")
        pictures = self._pictures(f"get-artifact?run_uuid={run_id}&path=", ".small.png")
        page = [f"**{title.strip()}: {self.verdicts()}.**", *notice, *verdicts, *pictures]
        return "\n\n".join([*page, *self._details()])

    def _heading(self, marks: str) -> Iterator[str]:
        yield f"{marks} {self.publication.title}"
        if variant := self.publication.variant:
            yield f"**A variant**, with {markdown_text(variant)}. It reproduces nothing."

    def _pictures(self, place: str = "", suffix: str = ".png") -> Iterator[str]:
        for png, caption in self.captions.items():
            yield f"![{png.stem}]({place}{png.stem}{suffix})"
            yield f"{markdown_text(caption)} [PDF]({place}{png.stem}.pdf)".strip()

    def _details(self) -> Iterator[str]:
        for key in getattr(self.publication.module, "SHOWN", ()):
            yield markdown_table(self.tables[key])
        for claim in self.claims:
            checks = (f"{'✓' if held else '✗'} {check}" for check, held in claim.checks.items())
            rows = {
                "Kind": KINDS[claim.kind],
                "Source": claim.source,
                "Ours": claim.ours,
                "Unstated, and our choice": claim.choices,
                "Checks": "\n".join(checks),
                "Verdict": f"**{self._verdict(claim)}**",
            }
            lines = (markdown_row(*row) for row in rows.items() if row[1])
            yield "\n".join([markdown_row("Claim", claim.statement), "|---|---|", *lines])

    def _verdict(self, claim: Claim) -> str:
        return claim.outcome if self.publication.variant else claim.verdict


def _by_key(made: Any) -> Mapping[str, Any]:
    return made if isinstance(made, Mapping) else {"": made}


def _public_tables(stored: Mapping[str, Any]) -> dict[str, pd.DataFrame]:
    return {
        key: table.reset_index(drop=True)
        for key, table in stored.items()
        if isinstance(table, pd.DataFrame) and not key.startswith("_")
    }
