"""The core consistency diagnostic of a CP model (Bro & Kiers, J. Chemometrics 17, 2003)."""

from collections.abc import Callable
from math import prod
from typing import Any

import numpy as np

from ...algebra.arrays import Array, Blocks
from ...algebra.products import mode_products
from ...checks.memory import require_memory
from ...fit import Fit
from ...models.tucker import Tucker
from ...storage.entries import Entries
from ...storage.observations import Storage
from ..observed import data_of, tiles, weights_of

MOST_ITERATIONS = 200
"""Of conjugate gradients. In orthonormal bases, gaps over half the cells need a few dozen."""
TOLERANCE = 1e-8


def core_consistency(fit: Fit, x: Any, mask: Any = None) -> float:
    """Return ``100 (1 - ||G - I||^2 / R)``, the core consistency of a CP fit to ``x``.

    ``G`` is the Tucker core of least weighted squares over the observed cells, for the fit's
    factors with each component's size shared evenly among its modes, and ``I`` is the
    superdiagonal of ones. Near 100 the components do not interact; low or negative values suggest
    too many of them.
    """
    from scipy.sparse.linalg import LinearOperator, cg

    storage, model = data_of(fit, x, mask).storage, fit.model
    if not has_core_consistency(fit):
        raise ValueError(
            "core consistency needs an unsmoothed CP model ('ntf') of three or more modes, got "
            f"{model.name!r} of {len(model.shape)} modes"
        )
    order, rank = len(model.shape), len(fit.core)
    require_memory(80 * rank**order, "The core behind core consistency", "Lower the rank.")
    norms = [np.linalg.norm(factor.astype(float), axis=0) for factor in fit.factors]
    sizes = prod(norm ** (1 / order) for norm in [fit.core.astype(float), *norms])
    factors = [f * sizes / np.where(n > 0, n, 1) for f, n in zip(fit.factors, norms, strict=True)]
    # In orthonormal bases the normal equations of complete data are the identity.
    bases, triangles = zip(*map(np.linalg.qr, factors), strict=True)
    identity = np.zeros((rank,) * order)
    np.fill_diagonal(identity, 1)

    project, core = _projection(storage, list(bases)), mode_products(identity, triangles)
    if storage.weighted:
        normal = LinearOperator(
            (core.size,) * 2, lambda flat: project(flat.reshape(core.shape)).ravel(), dtype=float
        )
        target = project(None).ravel()
        core = cg(normal, target, core.ravel(), rtol=TOLERANCE, maxiter=MOST_ITERATIONS)[0]
    else:
        core = project(None)
    core = core.reshape([len(triangle) for triangle in triangles])
    core = mode_products(core, [np.linalg.pinv(triangle) for triangle in triangles])
    return float(100 * (1 - np.sum((core - identity) ** 2) / rank))


def has_core_consistency(fit: Fit) -> bool:
    """Whether `core_consistency` applies to this model."""
    return fit.model.is_cp and not fit.model.theta and len(fit.modes) > 2


def _projection(storage: Storage, bases: list[Array]) -> Callable[[Array], Array]:
    """Return ``core -> Q^T W Q core`` for the bases' product ``Q``; None gives ``Q^T W x``."""
    shape = [basis.shape[1] for basis in bases]

    def over_entries(core: Array) -> Array:
        assert isinstance(storage, Entries)
        network, weights = Tucker(len(bases)), weights_of(storage)
        parts: Blocks = {n: basis for n, basis in enumerate(bases)}  # noqa: C416
        parts["core"] = np.zeros(shape) if core is None else core
        if core is None:
            return network.scatter(parts, [(storage.cells, weights * storage.values)])
        listed = (weights - storage.background) * network.at(parts, storage.cells)
        return network.scatter(parts, [(storage.cells, listed)]) + storage.background * core

    def over_tiles(core: Array) -> Array:
        assert not isinstance(storage, Entries)
        total = np.zeros(shape)
        for region, values, weights in tiles(storage):
            own = [basis[cut] for basis, cut in zip(bases, region, strict=True)]
            tensor = values if core is None else mode_products(core, own)
            total += mode_products(weights * tensor, [basis.T for basis in own])
        return total

    return over_entries if isinstance(storage, Entries) else over_tiles
