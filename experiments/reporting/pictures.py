"""A picture for the screen and for a paper."""

from pathlib import Path
from typing import TYPE_CHECKING

from .tables import latex_text

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def save_picture(figure: "Figure", png: Path, caption: str, source: str) -> list[Path]:
    """Write ``png``, and beside it a PDF and a LaTeX figure with the caption; return all three.

    The PDF has TrueType fonts and no overall title, which opens the caption instead.
    """
    from ntdlab.plots import style

    pdf, tex = png.with_suffix(".pdf"), png.with_suffix(".tex")
    title = figure.get_suptitle()
    with style():
        figure.savefig(png, metadata={"Source": source})
        if title:
            figure.suptitle("")
        figure.savefig(pdf, metadata={"Subject": source, "CreationDate": None})
    caption = f"{title}. {caption}".replace(r"\$", "$") if title else caption
    tex.write_text(
        "\\begin{figure*}\n\\centering\n"
        f"\\includegraphics[width=\\linewidth]{{{pdf.name}}}\n"
        f"\\caption{{{latex_text(caption)}}}\n\\end{{figure*}}\n",
        encoding="utf-8",
    )
    return [png, pdf, tex]
