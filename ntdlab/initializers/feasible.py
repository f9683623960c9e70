"""Making any start feasible, and as large as the data."""

from math import prod

import numpy as np

from ..algebra.arrays import Array, Blocks, Key, as_rows, inner, other_axes
from ..models.scaling import scaled_along
from ..problem import Problem
from ..regularizers import Terms

Route = tuple[int, Key, int]
"""An axis of one block, and the block and axis that can take over its components' scales."""


def settle(problem: Problem, drawn: Blocks, given: Blocks | None = None) -> Blocks:
    """Return the ``given`` blocks and, for the rest, the ``drawn`` ones, within their constraints.

    The drawn blocks that may take any scale share the factor that matches the data's mean.
    """
    model, given = problem.model, given or {}
    blocks = feasible(problem, {**drawn, **given})
    scalable = [key for key in problem.free if key not in given and problem.traits(key).is_cone]
    if scalable and (total := model.total(blocks)) > 0:
        mean = problem.summary.mass / problem.summary.count
        factor = (mean * prod(model.shape) / total) ** (1 / len(scalable))
        blocks.update({key: blocks[key] * factor for key in scalable})
    return blocks


def feasible(problem: Problem, blocks: Blocks) -> Blocks:
    """Move each block into its constraint, changing the model's tensor as little as scaling allows.

    A block that is not there, such as CP's weights, is all ones. Scale that a constraint takes out
    of a block goes along the bonds to one that can hold it.
    """
    model = problem.model
    blocks = {
        k: blocks[k] if k in blocks else np.ones(s, model.dtype) for k, s in model.shapes.items()
    }
    if all(terms.clips_at_zero for terms in problem.free.values()):
        return blocks
    routes = _routes(problem)
    sink = next((key for key in problem.free if problem.traits(key).is_cone), None)
    for key in [*reversed(routes), *(key for key in problem.free if key not in routes)]:
        terms, block = problem.free[key], blocks[key]
        entered = terms.constraint.enter(block)
        if not np.allclose(entered, block, rtol=100 * problem.eps, atol=0):
            if key in routes:
                axis, partner, partner_axis = routes[key]
                scales = _component_scales(terms, block, entered, axis)
                entered = terms.constraint.enter(scaled_along(block, scales, axis))
                blocks[partner] = scaled_along(blocks[partner], 1 / scales, partner_axis)
            elif sink not in (None, key) and (overlap := inner(entered, block)) > 0:
                blocks[sink] = blocks[sink] * (inner(block, block) / overlap)
        blocks[key] = np.asarray(entered, block.dtype)
    return blocks


def _routes(problem: Problem) -> dict[Key, Route]:
    """Search the bonds breadth first, from the blocks of any scale or else from the last block."""
    reached = [key for key in problem.free if problem.traits(key).scalable_axes]
    reached, routes = reached or list(problem.free)[-1:], {}
    for partner in reached:
        for ends in (dict(bond) for bond in problem.model.scalable_bonds):
            for key in ends if partner in ends else ():
                if key in problem.free and key not in reached:
                    routes[key] = ends[key], partner, ends[partner]
                    reached.append(key)
    return routes


def _component_scales(terms: Terms, block: Array, entered: Array, axis: int) -> Array:
    """Return the scales along ``axis`` that bring ``block`` nearest to its constraint."""
    columns = as_rows(block, axis).astype(float)
    if terms.traits(block.shape).fixed_sum_axis == axis:
        # The components must add up to those sums, as the weights of a mixture do.
        sizes = np.where(columns.any(axis=1), columns.max(axis=1), 1)
        scales = np.linalg.lstsq(columns.T / sizes, entered.sum(axis).ravel(), rcond=None)[0]
        return np.maximum(scales, 0.05 * np.abs(scales).mean() or 1) / sizes
    overlaps = (entered * block.astype(float)).sum(other_axes(block.ndim, axis))
    known = overlaps > 0
    return np.where(known, overlaps, 1) / np.where(known, (columns**2).sum(axis=1), 1)
