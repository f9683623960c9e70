"""Scoring new slices with a fitted model."""

import warnings
from dataclasses import replace
from math import prod
from typing import Any

import numpy as np

from ..algebra.arrays import Array, Blocks, as_host_array, on_axis, other_axes
from ..algebra.threads import slices
from ..models import recast
from ..problem import Problem
from ..problem.domain import check_domain
from ..problem.prescaling import Units
from ..regularizers import NONNEGATIVE, Terms
from ..solvers.rows import solve_rows
from ..solvers.stationarity import remaining_gain
from ..storage.labels import layer_of
from ..storage.matching import matched_samples
from ..storage.observations import (
    NoSignalError,
    NothingObservedError,
    Observations,
    as_array,
    as_data,
    as_mask,
    precision,
)
from ..storage.sparse_input import is_sparse
from .convergence import ConvergenceWarning
from .decomposition import Decomposition

BATCH_NUMBERS = 1 << 22
"""New slices are solved for in batches whose cells, and whose Hessians, take 32 MB at most."""
UNSOLVED = 1e-4
"""A batch warns if a slice could still shed this share of its loss; a solved one is far below."""


def transform(fit: Decomposition, x: Any, mode: int, mask: Any) -> Array:
    """Solve for one mode's rows with every other block frozen, in float64 and row by row."""
    if mode not in fit.learned or not fit.model.has_rows(mode):
        raise ValueError(f"mode {mode} has no free factor, so its new slices have no coefficients")
    x, mask = matched_samples(layer_of(x, fit.settings.get("layer")), mask, fit.modes, mode)
    x, modes = as_array(x)
    shape, known = tuple(x.shape), fit.model.shape
    others = other_axes(len(known), mode)
    if len(shape) != len(known) or any(shape[n] != known[n] for n in others):
        wanted = ", ".join("any" if n == mode else str(size) for n, size in enumerate(known))
        raise ValueError(f"new data along mode {mode} must have shape ({wanted}), got {shape}")
    terms, model = _terms_of_a_row(fit, mode), recast(fit.model, shape, precision(x))
    rescale = fit.loss_function.degree is not None and terms.traits(model.shapes[mode]).is_cone
    mask = _known_cells(fit, mode, as_mask(mask, x, modes), x)
    try:
        data = as_data(x, modes, mask, fit.settings["absent"] if is_sparse(x) else "zero", rescale)
    except NoSignalError as error:
        if isinstance(error, NothingObservedError):
            warnings.warn("No new slice has an observed cell, so none is modelled.", stacklevel=3)
        return model.network.rows(
            terms.constraint.project(np.zeros(model.shapes[mode], model.dtype))
        )
    check_domain(data, fit.loss_function, fit.settings["loss"])
    if mode in (empty := data.empty_slices()):
        unseen = replace(fit, modes=modes, empty_slices={mode: empty[mode]})
        warnings.warn(unseen.describe_empty_slices(), stacklevel=3)
    rows = _coefficients(fit, data, mode, terms, rescale).astype(model.dtype, copy=False)
    if mode in empty and terms.clips_at_zero:
        rows[empty[mode]] = 0
    return rows


def _coefficients(
    fit: Decomposition, data: Observations, mode: int, terms: Terms, rescale: bool
) -> Array:
    frozen = {key: block for key, block in fit.learned.items() if key != mode}
    units = Units.choose(data, fit.loss_function, frozen, [mode] if rescale else [], [mode])
    frozen = units.working(frozen, float)
    terms = units.terms(mode, terms)
    if fit.prior and mode in fit.prior.means:
        prior = fit.prior.mapped(lambda arrays: units.working(arrays, float))
        terms = terms.with_penalty(
            replace(prior, noise=prior.noise / units.loss(1.0)).penalty(
                mode, fit.model.network.mode_axis
            )
        )
    network, shape = fit.model.network, data.storage.shape
    typical = network.rows(fit.learned[mode]).mean(axis=0, dtype=float)
    cells = 0 if data.is_sparse else prod(shape) // shape[mode]
    found, worst = [], 0.0
    for some in slices(shape[mode], BATCH_NUMBERS // max(cells, len(typical) ** 2)):
        storage = data.storage.slices_along(mode, some)
        model = recast(fit.model, storage.shape, float)
        problem = Problem(storage, data.summary, model, fit.loss_function, {mode: terms})
        with problem.threads():
            blocks = {**frozen, mode: _start(problem, frozen, mode, typical)}
            blocks = {**blocks, mode: solve_rows(problem, blocks, mode)}
            loss = problem.score(blocks, direct=True).loss - problem.least_loss(blocks)
            worst = max(worst, remaining_gain(problem, blocks, loss, UNSOLVED))
        found.append(network.rows(units.original({mode: blocks[mode]}, float)[mode]))
    if not worst <= UNSOLVED:
        warnings.warn(
            f"transform stalled: a new slice could still shed {worst:.2%} of its loss.",
            ConvergenceWarning,
            stacklevel=4,
        )
    return np.concatenate(found)


def _start(problem: Problem, frozen: Blocks, mode: int, typical: Array) -> Array:
    """Return the ``typical`` row for each slice, scaled to that slice's own mean."""
    model, shape = problem.model, problem.shapes[mode]
    typical = typical / typical.max() if typical.any() else np.ones_like(typical)
    rows = np.broadcast_to(typical, (model.shape[mode], len(typical)))
    block = model.network.from_rows(rows, np.empty(shape, order="F"))
    mean = model.total({**frozen, mode: block}) / prod(model.shape)
    sizes = np.abs(problem.storage.marginals.means[mode]) / (mean or 1)
    block = block * on_axis(sizes, model.network.mode_axis, len(shape))
    terms = problem.free[mode]
    # A box is entered by scaling the whole block, which would tie the rows together.
    return (terms.constraint.project if terms.bounds else terms.constraint.enter)(block)


def _terms_of_a_row(fit: Decomposition, mode: int) -> Terms:
    """Return the mode's terms, less those that bind the old slices to one another."""
    terms, shape = fit.terms.get(mode, Terms()), fit.learned[mode].shape

    def is_rowwise(term: Any) -> bool:
        return fit.model.network.mode_axis in term.traits(shape).separable_axes

    constraint = terms.constraint if is_rowwise(terms.constraint) else NONNEGATIVE
    return Terms(constraint, tuple(filter(is_rowwise, terms.penalties)))


def _known_cells(fit: Decomposition, mode: int, mask: Any, x: Any) -> Any:
    """Return ``mask`` less the slices that the fit never saw, where its model is zero."""
    if is_sparse(x) or is_sparse(mask):
        return mask
    for other, indices in fit.empty_slices.items():
        if other != mode:
            seen = on_axis(~np.isin(np.arange(x.shape[other]), indices), other, len(x.shape))
            mask = seen if mask is None else as_host_array(mask) * seen
    return mask
