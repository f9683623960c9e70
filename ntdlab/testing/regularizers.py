"""The contract of a `Constraint` or a `Penalty`."""

import numpy as np

from ..algebra.arrays import Array
from ..regularizers import Constraint, Penalty, Terms
from .trials import positive_data, require, start_and_fit, storages


def check_regularizer(regularizer: Constraint | Penalty, shape: tuple[int, int] = (7, 3)) -> None:
    """Check its proximal step and its traits on a factor of this shape, and fit with it."""
    is_constraint = isinstance(regularizer, Constraint)
    terms = Terms(regularizer) if is_constraint else Terms(penalties=(regularizer,))  # type: ignore[arg-type]
    _check_step(regularizer, terms, shape)
    _check_traits(terms, shape)
    x, argument = positive_data((shape[0], 6, 5)), "constraints" if is_constraint else "penalties"
    for loss in ("ls", "kl"):
        for storage, data, options, weights in storages(x):
            options |= {"loss": loss, argument: {0: regularizer}}
            start, fit = start_and_fit(data, "ntf", shape[1], **options)
            block, what = fit.factors[0], f"under {loss} on {storage}"
            require(np.allclose(terms.constraint.project(block), block), f"it must hold {what}")
            total = np.sum(weights * fit.loss_function.value(x, fit.reconstruct() + 1e-100))
            require(np.isclose(fit.loss, total + terms.penalty(block)), f"it must count {what}")
            require(fit.loss < start.loss, f"a fit must descend {what}")


def _check_step(regularizer: Constraint | Penalty, terms: Terms, shape: tuple[int, int]) -> None:
    rng, project = np.random.default_rng(0), terms.constraint.project
    for point in (rng.normal(size=shape), 100 * rng.normal(size=shape), -rng.random(shape)):
        copy = point.copy()
        found = (
            project(regularizer.prox(point, 0.5)) if regularizer.entrywise else terms.prox(point, 2)
        )
        require(np.array_equal(point, copy), "its step must not change its argument")
        require(found >= 0, "its step must give a nonnegative block")
        require(np.allclose(project(found), found), "projecting twice must change nothing")

        def objective(block: Array, point: Array = point) -> float:
            return regularizer.value(block) + float(np.sum((block - point) ** 2))

        sizes = np.repeat([1, 0.1, 0.01], 30)
        rivals = (project(found + size * rng.normal(size=shape)) for size in sizes)
        least = min(map(objective, rivals))
        require(objective(found) <= least + 1e-6 * abs(least), "its step must be the minimum")


def _check_traits(terms: Terms, shape: tuple[int, int]) -> None:
    traits, project = terms.traits(shape), terms.constraint.project
    block = project(np.random.default_rng(1).normal(0.5, size=shape))
    if traits.is_cone:
        require(np.allclose(project(7 * block), 7 * block), "a cone must allow any scale")
    if traits.fixes_scale:
        require(not np.allclose(project(2 * block), 2 * block), "it must fix the scale as it says")
