"""Naive versions of the models and losses, written from the sources and sharing no library code."""

from functools import reduce

import numpy as np
from scipy.special import kl_div

SIX = {
    "nmf": ((9, 8), 3),
    "nsnmf": ((9, 8), 3),
    "ntf": ((7, 6, 5), 3),
    "nsntf": ((7, 6, 5), 3),
    "ntd": ((7, 6, 5), (3, 2, 2)),
    "nsntd": ((7, 6, 5), (3, 2, 2)),
}
"""The paper's models, each with a small shape and a rank."""
EIGHT = {**SIX, "tt": ((7, 6, 5), (2, 3)), "triple": ((7, 6, 5), (3, 2, 2))}
SOLVERS = ["auto", "mu", "hals", "bcd", "als", "pgd"]
INITS = ["auto", "random", "kim_choi", "nndsvd"]


def theta_of(model):
    """The default smoothing."""
    return 0.5 if model.startswith("ns") else 0.0


def smoothing(rank, theta):
    """Eq. 28."""
    return (1 - theta) * np.eye(rank) + theta / rank * np.ones((rank, rank))


def smoothing_core(weights, theta, order):
    """Eq. 30, with the weights on its last mode."""
    rank = len(weights)
    core = np.full((rank,) * order, theta / rank ** (order - 1))
    core[(np.arange(rank),) * order] += 1 - theta
    return core * weights


def mode_products(core, matrices):
    """Eq. 10; None leaves a mode as it is."""
    for mode, matrix in enumerate(matrices):
        if matrix is not None:
            core = np.moveaxis(np.tensordot(matrix, core, (1, mode)), 0, mode)
    return core


def tensor(model, blocks, theta=None):
    """The model's tensor, from blocks keyed by mode and "core"."""
    theta = theta_of(model) if theta is None else theta
    if model == "tt":
        return reduce(lambda a, b: np.tensordot(a, b, 1), blocks.values())[0, ..., 0]
    if model == "triple":
        core = np.einsum("iqs,jps,kpq->ijk", *(blocks[f"core{n}"] for n in range(3)))
    elif model.endswith("ntd"):
        core = blocks["core"]
    else:
        factors = [block for key, block in blocks.items() if key != "core"]
        weights = blocks.get("core", np.ones(factors[0].shape[1]))
        return mode_products(smoothing_core(weights, theta, len(factors)), factors)
    factors = [blocks.get(mode) for mode in range(core.ndim)]
    smoothed = [None if a is None else a @ smoothing(a.shape[1], theta) for a in factors]
    return mode_products(core, smoothed)


def draw(model, rng, shape=None, rank=None, power=1):
    """Random blocks in the order of a sweep; a higher ``power`` sets the components apart."""
    shape, rank = shape or EIGHT[model][0], rank or EIGHT[model][1]
    if model == "tt":
        bonds = (1, *rank, 1)
        shapes = {n: (bonds[n], size, bonds[n + 1]) for n, size in enumerate(shape)}
    elif isinstance(rank, int):
        shapes = {n: (size, rank) for n, size in enumerate(shape)}
    else:
        shapes = {n: (shape[n], r) for n, r in enumerate(rank) if r}
        sizes = tuple(r or size for r, size in zip(rank, shape, strict=True))
        triple = {f"core{n}": (size, 2, 2) for n, size in enumerate(sizes)}
        shapes |= triple if model == "triple" else {"core": sizes}
    return {key: rng.random(size) ** power + 0.01 for key, size in shapes.items()}


def noisy(model, rng, shape=None, rank=None):
    """Positive data near the model, with mean about 1, and the rank to fit it with."""
    x = tensor(model, draw(model, rng, shape, rank, power=2))
    return x / x.mean() * rng.uniform(0.7, 1.3, x.shape), rank or EIGHT[model][1]


def design(model, blocks, key):
    """The matrix from one flattened block to the flattened tensor, found column by column."""
    units = np.eye(blocks[key].size).reshape(-1, *blocks[key].shape)
    return np.array([tensor(model, {**blocks, key: unit}).ravel() for unit in units]).T


def divergence(x, model, loss, weights=1.0):
    """The beta divergence, which is half the squared error at 2."""
    beta = beta_of(loss)
    if beta == 1:
        cells = kl_div(x, model)
    elif beta == 0:
        cells = x / model - np.log(x / model) - 1
    else:
        cells = x**beta + (beta - 1) * model**beta - beta * x * model ** (beta - 1)
        cells = cells / (beta * (beta - 1))
    return float(np.sum(weights * cells))


def beta_of(loss):
    return {"ls": 2, "kl": 1, "is": 0}.get(loss, loss)


def gradient_terms(model, blocks, key, x, loss="ls", weights=1.0):
    """The two terms of a block's gradient, which is the second less the first."""
    beta, matrix, now = beta_of(loss), design(model, blocks, key), tensor(model, blocks)
    cells = weights * x * now ** (beta - 2), weights * now ** (beta - 1)
    return [(term.ravel() @ matrix).reshape(blocks[key].shape) for term in cells]


def multiplicative(model, blocks, x, sweeps, loss="ls", weights=1.0):
    """Fevotte and Idier's majorisation-minimisation steps, on explicit design matrices."""
    blocks, beta = dict(blocks), beta_of(loss)
    power = 1 / (2 - beta) if beta < 1 else 1 / max(beta - 1, 1)
    for key in sweeps * list(blocks):
        numerator, denominator = gradient_terms(model, blocks, key, x, loss, weights)
        blocks[key] = blocks[key] * (numerator / denominator) ** power
    return blocks


def relative_error(x, estimate):
    return np.linalg.norm(x - estimate) / np.linalg.norm(x)


def assert_blocks(fit, expected, rtol=1e-8):
    """Check that the fit holds these blocks, to ``rtol`` of each block's largest entry."""
    found = fit.blocks()
    for key, block in expected.items():
        np.testing.assert_allclose(
            found[key], block, rtol=0, atol=rtol * block.max(), err_msg=f"block {key}"
        )
