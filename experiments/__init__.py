"""The `ntdlab` command: configured, tracked fits, sweeps and figures."""

from .datasets import Data, Dataset
from .figures.claims import Claim, spread
from .reporting.convergence import draw_convergence
from .running.study import Stored, Study
from .tracking.run_table import load_runs
from .tracking.runs import Run

__all__ = [
    "Claim",
    "Data",
    "Dataset",
    "Run",
    "Stored",
    "Study",
    "draw_convergence",
    "load_runs",
    "spread",
]
