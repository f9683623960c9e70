"""Scoring new slices with a fitted model."""

import warnings
from dataclasses import replace
from time import perf_counter
from typing import Any

import numpy as np

from ..algebra.arrays import Array
from ..driver.job import Job
from ..driver.objective import Objective
from ..driver.options import Options
from ..fit import Fit
from ..models import recast
from ..problem import Terms
from ..regularizers.constraints import NONNEGATIVE, Simplex, UnitNorm
from ..storage.labels import aligned
from ..storage.observations import (
    NoSignalError,
    NothingObservedError,
    as_array,
    as_data,
    as_mask,
    precision,
)
from ..storage.sparse_input import is_sparse


def transform(fit: Fit, x: Any, mode: int, mask: Any) -> Array:
    """Solve for one mode's rows with every other block frozen, which is a convex problem."""
    if mode not in fit.learned or not fit.model.has_rows(mode):
        raise ValueError(f"mode {mode} has no free factor, so its new slices have no coefficients")
    x, modes = as_array(aligned(x, fit.modes, "the new data", skip=mode))
    shape, known = tuple(x.shape), fit.model.shape
    if shape[:mode] + shape[mode + 1 :] != known[:mode] + known[mode + 1 :] or len(shape) != len(
        known
    ):
        wanted = ", ".join("any" if n == mode else str(size) for n, size in enumerate(known))
        raise ValueError(f"new data along mode {mode} must have shape ({wanted}), got {shape}")
    model = recast(fit.model, shape, precision(x))
    frozen = {key: block for key, block in fit.learned.items() if key != mode}
    objective = Objective({}, {mode: _terms_of_a_row(fit, mode)}, tuple(frozen))
    absent = fit.settings["absent"] if is_sparse(x) else "zero"
    try:
        data = as_data(
            x,
            modes,
            _known_cells(fit, mode, as_mask(mask, x, modes), x),
            absent,
            bool(objective.scalable),
        )
    except NoSignalError as error:
        if isinstance(error, NothingObservedError):
            warnings.warn("No new slice has an observed cell, so none is modelled.", stacklevel=3)
        zeros = np.zeros(model.shapes[mode], model.dtype)
        return model.network.rows(objective.free[mode].constraint.project(zeros))
    options = Options(fit.settings["loss"], allow_negative=True, momentum=True, progress=False)
    tol = float(np.finfo(model.dtype).eps) ** 0.5
    if options.beta == 2 and not data.storage.weighted:
        options = replace(options, solver="als", stop="nash", tol=tol / 100, max_iter=50)
    else:
        options = replace(options, tol=max(tol, 1e-7))
    found = Job(data, model, objective, frozen, options, perf_counter()).run()
    if mode in found.empty_slices:
        unseen = replace(found, empty_slices={mode: found.empty_slices[mode]})
        warnings.warn(unseen.describe_empty_slices(), stacklevel=3)
    return model.network.rows(found.learned[mode])


def _terms_of_a_row(fit: Fit, mode: int) -> Terms:
    """Return the mode's terms, less a constraint that binds the old slices to one another."""
    terms = fit.terms.get(mode, Terms())
    constraint, ndim = terms.constraint, fit.learned[mode].ndim
    if isinstance(constraint, Simplex | UnitNorm):
        axes = range(ndim) if constraint.axis is None else np.atleast_1d(constraint.axis) % ndim
        if fit.model.network.mode_axis in axes:
            return replace(terms, constraint=NONNEGATIVE)
    return terms


def _known_cells(fit: Fit, mode: int, mask: Any, x: Any) -> Any:
    """Return ``mask`` less the slices that the fit never saw, where its model is zero."""
    if is_sparse(x) or not isinstance(mask, np.ndarray | None):
        return mask
    for other, indices in fit.empty_slices.items():
        if other != mode:
            seen = ~np.isin(np.arange(x.shape[other]), indices)
            seen = seen.reshape([-1 if n == other else 1 for n in range(len(x.shape))])
            mask = seen if mask is None else mask * seen
    return mask
