"""The shared style, and the figures that carry it."""

from collections import deque
from collections.abc import Iterator
from contextlib import contextmanager
from io import BytesIO
from textwrap import wrap
from typing import Any

import matplotlib.pyplot as plt
from matplotlib.figure import Figure

PALETTE = ("#0072B2", "#D55E00", "#009E73", "#E69F00", "#CC79A7", "#56B4E9", "#000000", "#999999")
"""Okabe and Ito's colour-blind-safe colours, with grey for their yellow."""
MOST_OPEN = 10

_SETTINGS: Any = {
    "axes.labelsize": 9,
    "axes.linewidth": 0.7,
    "axes.prop_cycle": plt.cycler(color=PALETTE),
    "axes.spines.right": False,
    "axes.spines.top": False,
    "axes.titlelocation": "left",
    "axes.titlesize": 9.5,
    "figure.titlesize": 10,
    "font.size": 9,
    "image.cmap": "Blues",
    "image.interpolation": "nearest",
    "legend.fontsize": 8,
    "legend.frameon": False,
    "legend.title_fontsize": 8,
    "lines.linewidth": 1.4,
    "lines.markersize": 4,
    "pdf.fonttype": 42,
    "savefig.dpi": 200,
    "text.usetex": False,
    "xtick.labelsize": 8,
    "ytick.labelsize": 8,
}
_open: deque[Figure] = deque()


@contextmanager
def style() -> Iterator[None]:
    """Draw in ntdlab's style within a ``with`` block, or in a function decorated ``@style()``."""
    # rc_context would also undo the interactive mode that a notebook's first figure turns on.
    before = {key: plt.rcParams[key] for key in _SETTINGS}
    plt.rcParams.update(_SETTINGS)
    try:
        yield
    finally:
        plt.rcParams.update(before)


class StyledFigure(Figure):
    """A figure that saves at print resolution, and that a notebook shows once."""

    def savefig(self, *args: Any, **kwargs: Any) -> None:
        with style():
            super().savefig(*args, **kwargs)

    def _ipython_display_(self) -> None:
        from IPython.display import display_png

        self.savefig(png := BytesIO(), format="png", dpi=self.dpi)
        display_png(png.getvalue(), raw=True)
        plt.close(self)


def figure(width: float, height: float) -> Figure:
    """Return an empty figure of this size in inches, with constrained layout.

    ``plt.show()`` shows the newest `MOST_OPEN` of these. Older ones leave pyplot, so that a loop
    does not fill the memory; whoever still holds one can save it.
    """
    while len(_open) >= MOST_OPEN:
        plt.close(_open.popleft())
    _open.append(
        plt.figure(figsize=(width, height), layout="constrained", FigureClass=StyledFigure)
    )
    return _open[-1]


def plain(label: Any, most: int = 60) -> str:
    """Return a user's label on one line of at most ``most`` letters, safe from mathtext."""
    parts = label if isinstance(label, tuple) else (label,)
    text = " ".join(", ".join(map(str, parts)).split())
    if len(text) > most:  # Long names often differ only at the end.
        text = f"{text[: most // 2]}…{text[-((most - 1) // 2) :]}"
    return text.replace("$", r"\$")


def heading(page: Figure, text: str) -> None:
    """Title a figure with text that may hold users' labels, wrapped to its width."""
    letters = int(13 * page.get_figwidth())
    lines = (part for line in text.splitlines() for part in wrap(line, letters))
    page.suptitle("\n".join(plain(line, letters) for line in lines))
