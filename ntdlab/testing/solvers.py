"""The contracts of a `Solver` and of a start."""

from itertools import product

import numpy as np

from ..initializers import Start
from ..solvers import Solver
from .trials import MODELS, positive_data, quiet_fit, require, start_and_fit, storages


def check_solver(solver: Solver) -> None:
    """Check that it descends, the same way each time, for every model, storage and its losses."""
    x = positive_data()
    losses = ("ls",) if solver.needs_least_squares else ("ls", "kl")
    for (name, rank), loss in product(MODELS.items(), losses):
        for storage, data, options, _ in storages(x):
            options |= {"solver": solver, "loss": loss}
            what = f"{name} under {loss} on {storage}"
            start, fit = start_and_fit(data, name, rank, **options)
            require(fit.loss < start.loss, f"it must lower the loss of {what}")
            require([b.min() >= 0 for b in fit.blocks().values()], f"{what} must be nonnegative")
            again = start_and_fit(data, name, rank, **options)[1]
            require(np.isclose(again.loss, fit.loss), f"it must keep no state, but did for {what}")


def check_start(start: Start) -> None:
    """Check that it gives every model a finite start which depends on the seed alone."""
    x = positive_data()
    for name, rank in MODELS.items():
        for storage, data, options, _ in storages(x):
            options |= {"init": start, "max_iter": 0}
            first, again = (quiet_fit(data, name, rank, **options) for _ in range(2))
            require(first.relative_error < 100, f"it must start {name} near {storage}")
            require(np.isclose(first.loss, again.loss), "it must draw only from its rng")
