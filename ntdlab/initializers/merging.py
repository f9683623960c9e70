"""Reducing a CP model's rank by merging the components that are most nearly one."""

import numpy as np

from ..algebra.arrays import Array, Blocks


def merge_components(blocks: Blocks, rank: int, beta: float) -> Blocks:
    """Merge the cheapest pair of components again and again, until ``rank`` are left.

    A merged column is the sum of the two, each weighted by its component's total. Costs are those
    of least squares on the columns to the power ``beta / 2``, which for KL is Hellinger's distance.
    """
    sums = [factor.sum(axis=0, dtype=float) for factor in blocks.values()]
    totals, order = np.prod(sums, axis=0), len(sums)
    shapes = [
        f.T / np.where(s > 0, s, 1)[:, None] for f, s in zip(blocks.values(), sums, strict=True)
    ]
    roots = [shape ** (beta / 2) for shape in shapes]
    grams = np.array([root @ root.T for root in roots])
    alive: Array = np.ones(len(totals), np.bool_)
    for _ in range(len(totals) - rank):
        costs = np.where(np.triu(np.outer(alive, alive), 1), _costs(grams, totals**beta), np.inf)
        kept, gone = np.unravel_index(costs.argmin(), costs.shape)
        share = totals[gone] / ((totals[kept] + totals[gone]) or 1)
        for shape, root, gram in zip(shapes, roots, grams, strict=True):
            shape[kept] += share * (shape[gone] - shape[kept])
            root[kept] = shape[kept] ** (beta / 2)
            gram[kept] = gram[:, kept] = root @ root[kept]
        totals[kept] += totals[gone]
        alive[gone] = False
    scales = totals[alive] ** (1 / order)
    return {
        key: (shape[alive].T * scales).astype(blocks[key].dtype)
        for key, shape in zip(blocks, shapes, strict=True)
    }


def _costs(grams: Array, scales: Array) -> Array:
    """Estimate the squared error of one component in place of each pair.

    It is zero for a pair that differs in only one mode, and for a small component it is the part
    that the other cannot take over.
    """
    squares = grams.diagonal(axis1=1, axis2=2)
    energies = scales * squares.prod(axis=0)
    both = squares[:, :, None] * squares[:, None, :]
    alike = grams**2 / np.where(both > 0, both, 1)
    apart = (1 - alike).sum(axis=0) - (1 - alike.prod(axis=0))
    product = np.outer(energies, energies)
    joint = np.add.outer(energies, energies) + 2 * np.sqrt(product * alike.prod(axis=0))
    return product * apart / np.where(joint > 0, joint, 1)
