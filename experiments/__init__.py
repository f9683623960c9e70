"""The `ntdlab` command: configured, tracked fits, sweeps and figures."""

from .datasets import Data, Dataset
from .tracking.tracker import load_runs

__all__ = ["Data", "Dataset", "load_runs"]
