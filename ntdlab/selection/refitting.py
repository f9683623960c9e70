"""Fitting the same data many times."""

import warnings
from collections.abc import Iterator
from contextlib import contextmanager

import numpy as np

from ..result.convergence import ConvergenceWarning
from ..result.decomposition import EMPTY_SLICES


@contextmanager
def quietly() -> Iterator[None]:
    """Silence what would be said again at every fit, or of a fit that is cut short on purpose."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", EMPTY_SLICES)
        warnings.simplefilter("ignore", ConvergenceWarning)
        yield


def own_generator(seed: int | None) -> np.random.Generator:
    """Return a stream unlike ``default_rng(seed)``, which may well have drawn the data's gaps."""
    return np.random.default_rng(seed).spawn(1)[0]
