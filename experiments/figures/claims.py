"""What a figure tells results/README.md.

A figure module joins the README by defining these; ``tables`` maps KEY to the DataFrame read from
``tables/NAME_KEY.csv``::

    TITLE = "Kim & Choi, figure 3: the toy signal"

    def claims(tables: Tables) -> list[Claim]: ...
"""

from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

Tables = Mapping[str, pd.DataFrame]


@dataclass(frozen=True)
class Claim:
    """A statement of a source, set against our measurement. Every text is Markdown.

    Attributes:
        statement: What the source claims, in our words.
        source: The source's number, or what it shows in place of one.
        ours: Our number, formatted from the tables.
        choices: What the source left unstated, and what we chose.
        checks: Whether each condition holds, by its wording. These alone decide the verdict.
    """

    statement: str
    source: str
    ours: str
    choices: str
    checks: Mapping[str, bool]

    def __post_init__(self) -> None:
        if not self.checks:
            raise ValueError(f"the claim {self.statement!r} needs at least one check")

    @property
    def verdict(self) -> str:
        """``"reproduced"`` if every check holds, ``"partly"`` if some do, and else ``"not"``."""
        held = self.checks.values()
        return "reproduced" if all(held) else "partly" if any(held) else "not"


def spread(values: pd.Series, digits: int = 3) -> str:
    """Return ``median (least to greatest)``, or the one number where they print alike."""
    low, middle, high = (f"{value:.{digits}f}" for value in values.agg(["min", "median", "max"]))
    return middle if low == high else f"{middle} ({low} to {high})"
