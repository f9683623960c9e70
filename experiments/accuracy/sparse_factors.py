"""Planted models that only the zeros in their factors make unique."""

import numpy as np

from ntdlab.metrics import congruence_matrix, match_components

SIZES = {"ntd": ((40, 30, 50), (4, 3, 5)), "nmf": ((60, 300), (5, 5))}
KINDS = {
    "Tucker": ("ntd", (0, 1, 2)),
    "NMF, short factor sparse": ("nmf", (0,)),
    "NMF, long factor sparse": ("nmf", (1,)),
    "NMF, both sparse": ("nmf", (0, 1)),
}
"""Each kind's model, and the modes whose factors have 40% to 50% zeros."""


def plant(kind: str, noise: float, seed: int) -> tuple[np.ndarray, list[np.ndarray]]:
    """Return data with Gaussian noise of this share of its root mean square, and its factors."""
    rng, (model, sparse) = np.random.default_rng([12, seed]), KINDS[kind]
    shape, ranks = SIZES[model]
    factors = [rng.random(size) for size in zip(shape, ranks, strict=True)]
    for mode, factor in enumerate(factors):
        if mode in sparse:
            factor *= rng.random(factor.shape) > rng.uniform(0.4, 0.5)
        else:
            factor += 0.1  # entries near zero would fix the factors by themselves
    if model == "nmf":
        clean = factors[0] @ factors[1].T
    else:
        clean = np.einsum("abc,ia,jb,kc->ijk", rng.random(ranks), *factors, optimize=True)
    return clean + noise * np.sqrt(np.mean(clean**2)) * rng.standard_normal(shape), factors


def cosines(truth: np.ndarray, found: np.ndarray) -> np.ndarray:
    """Return each true column's cosine with the column that is matched to it."""
    return congruence_matrix(truth, found)[match_components(truth, found)]


def worst_cosine(truth: list[np.ndarray], found: list[np.ndarray]) -> float:
    """Return the least cosine over all the factors."""
    return min(float(cosines(*pair).min()) for pair in zip(truth, found, strict=True))
