"""What the suites of `make accuracy` have in common."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from math import nan
from pathlib import Path

import pandas as pd


@dataclass(frozen=True)
class Settings:
    """The command line's choices.

    Attributes:
        folder: Where a suite may `keep` its trials.
        quick: Only check that everything runs.
        data: The folder of third-party files, if there is one.
    """

    folder: Path
    quick: bool = False
    data: Path | None = None

    def keep(self, name: str, trials: pd.DataFrame) -> None:
        """Store the single trials behind a suite's figures."""
        trials.to_csv(self.folder / f"{name}.csv", index=False, float_format="%.5g")


@dataclass(frozen=True)
class Result:
    """One figure, the range that it should lie in, and what peers and baselines get beside it."""

    case: str
    value: float
    unit: str = ""
    at_most: float = nan
    at_least: float = nan
    beside: str = ""


Suite = Callable[[Settings], Iterator[Result]]
