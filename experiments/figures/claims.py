"""A figure's claims: statements, each with the checks that decide its verdict."""

from collections.abc import Mapping
from dataclasses import dataclass

import pandas as pd

from ntdlab.checks.arguments import choice

Tables = Mapping[str, pd.DataFrame]
KINDS = {
    "empirical": "an empirical claim of the source",
    "illustration": "an illustration",
    "arithmetic": "arithmetic",
    "argument": "an argument of the source, put to a test",
    "theorem": "an instance of a theorem",
    "addition": "our own addition",
}


@dataclass(frozen=True)
class Claim:
    """A statement, set against a measurement. Every text is Markdown.

    Attributes:
        statement: What is claimed.
        source: The source's number, or what it shows in place of one.
        ours: The measured number, formatted from the tables.
        choices: What the source left unstated, and what was chosen.
        checks: Whether each condition holds, by its wording. These alone decide the verdict.
        kind: ``"empirical"`` for a source's claim about what happens, the only kind that can be
            reproduced; else ``"illustration"``, ``"arithmetic"``, ``"argument"``, ``"theorem"`` or
            ``"addition"``.
    """

    statement: str
    source: str
    ours: str
    choices: str
    checks: Mapping[str, bool]
    kind: str = "empirical"

    def __post_init__(self) -> None:
        choice(self.kind, "a claim's kind", KINDS)
        if not self.checks:
            raise ValueError(f"the claim {self.statement!r} needs at least one check")

    @property
    def outcome(self) -> str:
        """``"holds"`` if every check does, ``"holds in part"`` if half do, and else ``"fails"``."""
        held = sum(map(bool, self.checks.values())) / len(self.checks)
        return "holds" if held == 1 else "holds in part" if held >= 0.5 else "fails"

    @property
    def verdict(self) -> str:
        """The `outcome`, or for an empirical claim ``"reproduced"``, ``"partly"`` or ``"not"``."""
        words = {"holds": "reproduced", "holds in part": "partly", "fails": "not"}
        return words[self.outcome] if self.kind == "empirical" else self.outcome


def spread(values: pd.Series, digits: int = 3) -> str:
    """Return ``median (least to greatest)``, or the one number where they print alike."""
    low, middle, high = (f"{value:.{digits}f}" for value in values.agg(["min", "median", "max"]))
    return middle if low == high else f"{middle} ({low} to {high})"
