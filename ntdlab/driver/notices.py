"""What a caller is warned of about a finished fit."""

import warnings

from ..fit import Fit
from ..result.convergence import ConvergenceWarning
from ..solvers import Solver

EMPTY = 1e-6
"""A model is empty if it explains less than this share of the data's norm."""


def warn_about(fit: Fit, solver: Solver) -> None:
    """Warn, at the line that called `decompose`, of whatever the fit does not deliver."""
    if fit.empty_slices:
        warnings.warn(fit.describe_empty_slices(), stacklevel=3)
    if doubt := _doubt(fit, solver):
        warnings.warn(doubt, ConvergenceWarning, stacklevel=3)


def _doubt(fit: Fit, solver: Solver) -> str:
    settings = fit.settings
    if not settings["max_iter"] or fit.status in ("interrupted", "max_seconds"):
        return ""
    if abs(fit.relative_error - 1) < EMPTY:
        penalised = [key for key, terms in fit.terms.items() if terms.penalties]
        if penalised:
            return (
                f"The fit is empty: the penalty on block {penalised[0]!r} outweighs all that a "
                "component could gain. Penalties are in the data's units; lower it."
            )
        if fit.status == "converged":
            return "The fit is empty: no nonnegative component lowers the loss from here."
    if fit.status == "stalled":
        return f"The fit stalled before it was stationary. {solver.explain_stall(fit.learned)}"
    if fit.status == "max_iter" and settings["tol"]:
        return (
            f"The fit had not converged after max_iter={settings['max_iter']:,} iterations. Raise "
            "that, or pass this fit as init to go on."
        )
    return ""
