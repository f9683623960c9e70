"""Tables as CSV, LaTeX and Markdown. In each, a user's text stays text."""

import re
from pathlib import Path
from typing import Any

import pandas as pd

_LATEX = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {character: f"{{{character}}}" for character in "[]*"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}"}
    | {"θ": r"$\theta$", "±": r"$\pm$", "≥": r"$\geq$", "≤": r"$\leq$"}
)


def write_table(table: pd.DataFrame, file: Path, index: bool = False) -> None:
    """Write CSV in which no label can be taken for a formula by a spreadsheet."""
    table = table.reset_index(allow_duplicates=True) if index else table.copy()
    for position, dtype in enumerate(table.dtypes):
        if not pd.api.types.is_numeric_dtype(dtype):
            table.isetitem(position, table.iloc[:, position].map(_inert))
    table.rename(columns=_inert).to_csv(file, index=False, lineterminator="\n")


def _inert(cell: Any) -> Any:
    if not isinstance(cell, str):
        return cell
    # The writer quotes a cell that holds a line feed, but not one with a bare carriage return.
    cell = re.sub(r"\r\n?", "\n", cell)
    return f"'{cell}" if re.match(r"\s*([=@]|[+-](?![\d.]*$))|\t", cell) else cell


def write_latex(table: pd.DataFrame, file: Path) -> None:
    r"""Write a ``tabular`` for ``\input``, which needs the package booktabs."""
    columns = "".join("r" if pd.api.types.is_numeric_dtype(kind) else "l" for kind in table.dtypes)
    header, *rows = (" & ".join(map(latex_text, row)) + r" \\" for row in _cells(table))
    lines = [rf"\begin{{tabular}}{{{columns}}}", r"\toprule", header, r"\midrule", *rows]
    file.write_text("\n".join([*lines, r"\bottomrule", r"\end{tabular}", ""]), encoding="utf-8")


def latex_text(text: str) -> str:
    """Return ``text`` on one line, with whatever LaTeX would act on escaped."""
    return " ".join(text.split()).translate(_LATEX)


def markdown_table(table: pd.DataFrame) -> str:
    """Return the table in GitHub's Markdown."""
    header, *rows = (markdown_row(*map(markdown_text, row)) for row in _cells(table))
    return "\n".join([header, "|---" * table.shape[1] + "|", *rows])


def markdown_row(*cells: str) -> str:
    """Return a row of a table whose cells are Markdown already."""
    return "| " + " | ".join(c.replace("|", r"\|").replace("\n", "<br>") for c in cells) + " |"


def markdown_text(text: str) -> str:
    """Return ``text`` on one line, with whatever Markdown or HTML would act on escaped."""
    return re.sub(r"[\\`*\[\]<>&~$]|(?<!\w)_|_(?!\w)", r"\\\g<0>", " ".join(text.split()))


def markdown_code(text: str) -> str:
    """Return ``text`` as a block of code that nothing in it can close."""
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`+", text))])
    return f"{fence}text\n{text}\n{fence}"


def _cells(table: pd.DataFrame) -> list[list[str]]:
    def shown(cell: Any) -> str:
        if isinstance(cell, float) and cell == cell:
            return f"{cell:.0f}" if 1e4 <= abs(cell) < 1e9 else f"{cell:.4g}"
        return "" if pd.isna(cell) is True else str(cell)

    return [list(map(shown, row)) for row in [table.columns, *table.itertuples(index=False)]]
