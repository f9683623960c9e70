"""The mixing of two nonnegative factors that makes one of them sparsest, at nearly the same loss.

Where one factor has enough zeros, that is the true one, and its partner has the least volume (Fu,
Huang & Sidiropoulos, 2018). With ``A`` the factor and ``B`` its partner, we minimise over Q

    sum_r log sum_i max((A Q)_ir, 0) - log det Q + hardness * cost(Q),

where ``cost`` estimates the rise in the loss when the negative parts of ``A Q`` and ``B Q^-T`` are
set to zero. The soft hinge is SISAL's idea (Bioucas-Dias, 2009). Ours are its weights, which let
the slack follow each component's noise, and raising the hardness until the cost is within a budget.
"""

from collections.abc import Generator
from dataclasses import dataclass

import numpy as np

from ..algebra.arrays import Array

FIRST_HARDNESS, HARDER, MOST_HARDNESS = 100.0, 10.0, 1e14
"""In units of what the weakest component alone explains. The soft start passes over the few entries
that block a move."""
COUPLED = 16
"""Up to this rank, a step solves for all of Q at once, in under a millisecond."""
STEPS, ENOUGH = 25, 1e-3
"""Newton's steps at one hardness, and the gain in log volume under which they end."""
SINGULAR = 1e4
"""Linearly dependent columns have no least volume, and drive Q past this condition number."""
SLIGHT = 0.02
"""A mixing that gains less log volume than this for each component is not worth its cost."""


@dataclass(frozen=True)
class Side:
    """A factor, and the curvature of the loss in row i: ``weights[i] * gram``."""

    columns: Array
    weights: Array
    gram: Array

    def mixed(self, mixing: Array, inverse: Array) -> "Side":
        """Return the side with ``columns @ mixing``."""
        return Side(self.columns @ mixing, self.weights, inverse @ self.gram @ inverse.T)

    def stiffness(self) -> Array:
        """Return each entry's curvature when the rest of its row may make up for it."""
        scales = np.sqrt(np.abs(self.gram.diagonal()))
        scales = np.where(scales > 0, scales, 1)
        correlations = self.gram / scales / scales[:, None] + 1e-4 * np.eye(len(scales))
        return self.weights[:, None] * (scales**2 / np.linalg.inv(correlations).diagonal())


def sparsest_mixing(
    factor: Side, partner: Side, budget: float
) -> Generator[None, None, Array | None]:
    """Return Q, or None if little can be gained within ``budget``. It yields at each hardness."""
    total = np.eye(factor.columns.shape[1])
    sizes = factor.columns.sum(axis=0)
    opening = _log_volume(factor.columns)
    energy = float((factor.stiffness() * factor.columns**2).sum(axis=0).min())
    hardness = FIRST_HARDNESS
    while hardness <= MOST_HARDNESS and energy > 0:
        for _ in range(STEPS):
            step, gain, cost = _newton_step(factor, partner, hardness / energy)
            inverse = np.linalg.inv(step)
            factor, partner, total = (
                factor.mixed(step, inverse),
                partner.mixed(inverse.T, step.T),
                total @ step,
            )
            if (
                np.linalg.cond(total * sizes[:, None] / np.abs(factor.columns).sum(axis=0))
                > SINGULAR
            ):
                return None
            if gain < ENOUGH:
                break
        yield
        if opening - _log_volume(factor.columns) + np.linalg.slogdet(total)[1] < SLIGHT * len(
            total
        ):
            return None  # and a harder hinge would gain less
        if cost <= budget:
            return total
        hardness *= min(max((cost / budget) ** 0.8, 2), HARDER)
    return None


def _log_volume(columns: Array) -> float:
    return float(np.log(np.maximum(columns.clip(0).sum(axis=0), np.finfo(float).tiny)).sum())


def _newton_step(factor: Side, partner: Side, hardness: float) -> tuple[Array, float, float]:
    """Return ``I + E`` for a step E that lowers the objective, its promised gain, and the new cost.

    The diagonal of E, which would only rescale, is zero.
    """
    a, b = factor.columns, partner.columns
    stiff_a, stiff_b = factor.stiffness(), partner.stiffness()
    sums, identity = a.clip(0).sum(axis=0), np.eye(a.shape[1])

    def objective(mixing: Array) -> tuple[float, float]:
        sign, log_det = np.linalg.slogdet(mixing)
        mixed = a @ mixing
        if sign <= 0 or (mixed.clip(0).sum(axis=0) < sums / 4).any():  # too far for one step
            return np.inf, np.inf
        below_a, below_b = np.minimum(mixed, 0), np.minimum(b @ np.linalg.inv(mixing).T, 0)
        cost = float(np.vdot(stiff_a * below_a, below_a) + np.vdot(stiff_b * below_b, below_b)) / 2
        return _log_volume(mixed) - log_det + hardness * cost, cost

    active_a, active_b = stiff_a * (a <= 0), stiff_b * (b <= 0)
    gradient = a.T @ (a > 0) / sums + hardness * (a.T @ (active_a * a) - (active_b * b).T @ b)
    by_column, by_row = (hardness * _hinge_grams(*pair) for pair in ((a, active_a), (b, active_b)))
    # In units where each column sums to 1, the log volume has a curvature of about 1.
    ratios = sums[:, None] / sums
    step = ratios.T * _solve(
        gradient * ratios.T,
        by_column * ratios[:, :, None] * ratios[:, None, :],
        by_row * ratios.T[:, :, None] * ratios.T[:, None, :],
    )
    before, cost = objective(identity)
    length = min(1.0, 0.5 / max(np.abs(step * ratios).sum(axis=0).max(), 1e-300))
    for _ in range(20):
        after, new_cost = objective(mixing := identity + length * step)
        if after < before:
            return mixing, -float(np.vdot(gradient, step)) / 2, new_cost
        length /= 2
    return identity, 0.0, cost


def _hinge_grams(columns: Array, active: Array) -> Array:
    """Return, for each component, the Gram matrix of the rows in which it is at or below zero."""
    rows = ((columns[own > 0], own[own > 0]) for own in active.T)
    return np.array([(some.T * weights) @ some for some, weights in rows])


def _solve(gradient: Array, by_column: Array, by_row: Array) -> Array:
    """Return Newton's step for the identity plus a Hessian of each column and one of each row."""
    rank, each = len(gradient), np.arange(len(gradient))
    off = 1 - np.eye(rank)
    ridge = 1 + 1e-12 * max(by_column.max(), by_row.max())  # or rounding would hide the identity
    by_column, by_row = (h * off[:, :, None] * off[:, None, :] for h in (by_column, by_row))
    if rank > COUPLED:  # the columns as separate problems
        by_column[:, each, each] += ridge + by_row.diagonal(axis1=1, axis2=2).T
        return -np.linalg.solve(by_column, (gradient * off).T[:, :, None])[:, :, 0].T
    hessian = ridge * np.eye(rank**2).reshape((rank,) * 4)
    hessian[:, each, :, each] += by_column
    hessian[each, :, each, :] += by_row
    step = np.linalg.solve(hessian.reshape(rank**2, -1), (gradient * off).ravel())
    return -step.reshape(rank, rank)
