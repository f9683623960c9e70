"""The shapes in which cells are hidden: blocks, fibres, slices, or copies of the real gaps.

Each function returns a boolean array that broadcasts to the data, True where cells are hidden.
"""

from math import prod

import numpy as np

from ...algebra.arrays import Array, along, other_axes
from ...checks.memory import require_memory

Shape = tuple[int, ...]

CLUSTERED = 0.25
"""Gaps run along a mode if neighbours there are correlated by more than this. Our choice: random
gaps stay within a few times ``1 / sqrt(cells)`` of 0, and a run of two cells gives 0.5."""
PLACES = 4
"""Each copy of a gap goes to the best observed of this many random places."""
MOST_COPIES = 5000
"""Bounds the time spent on tiny gaps; this many copies estimate their error well enough."""
LARGEST_COPY = 0.3
"""A single gap is cut down to this share of the observed cells, so that a fit remains possible."""


def block(shape: Shape, share: float, whole: int | None, rng: np.random.Generator) -> Array:
    """Hide one box at a random place, through all of the mode ``whole`` if one is given."""
    cut = [n for n, size in enumerate(shape) if n != whole and size > 1]
    hidden = _nothing(tuple(size if n in cut else 1 for n, size in enumerate(shape)))
    box, left = [slice(None)] * len(shape), share
    # Short modes round most, so they go first and the longer ones make up for it.
    for done, mode in enumerate(sorted(cut, key=shape.__getitem__)):
        size = shape[mode]
        side = int(np.clip(round(size * left ** (1 / (len(cut) - done))), 1, size - 1))
        start, left = rng.integers(size - side + 1), left * size / side
        box[mode] = slice(start, start + side)
    hidden[tuple(box)] = True
    return hidden


def fibres(shape: Shape, share: float, mode: int, rng: np.random.Generator) -> Array:
    """Hide whole fibres along ``mode``."""
    return _some(tuple(1 if n == mode else size for n, size in enumerate(shape)), share, rng)


def slices(shape: Shape, share: float, mode: int, rng: np.random.Generator) -> Array:
    """Hide whole slices of ``mode``."""
    return _some(tuple(size if n == mode else 1 for n, size in enumerate(shape)), share, rng)


def like_gaps(missing: Array, share: float, rng: np.random.Generator) -> Array | None:
    """Hide copies of the real gaps at other places; None if those are scattered cells.

    Wholly missing slices are no model for anything, since no fit predicts them. A mode along which
    every gap runs from end to end stays whole in the copies.
    """
    from scipy import ndimage

    order, shape = missing.ndim, missing.shape
    kept = [np.flatnonzero(~missing.all(other_axes(order, n))) for n in range(order)]
    gaps = missing[np.ix_(*kept)]
    if not gaps.any():
        return None
    for mode in range(order):
        if (gaps == (first := gaps[along(mode, slice(0, 1))])).all():
            gaps = first
    runs = _clustered_modes(gaps)
    if runs:
        neighbours = np.zeros((3,) * order, bool)
        for mode in runs:
            neighbours[tuple(slice(None) if n == mode else 1 for n in range(order))] = True
        copies = _copies(gaps, ndimage.label(gaps, neighbours)[0], share, rng)
    elif gaps.size < prod(map(len, kept)):
        copies = _some(gaps.shape, share, rng)
    else:
        return None
    hidden = np.zeros(shape, bool)
    hidden[np.ix_(*kept)] = copies
    return hidden


def _clustered_modes(gaps: Array) -> list[int]:
    """Return the modes along which neighbours go missing together, beyond their slices' rates."""
    excess = gaps.astype(np.float32)
    for mode in range(gaps.ndim):
        if gaps.shape[mode] > 1:
            excess -= excess.mean(other_axes(gaps.ndim, mode), keepdims=True)
    variance = float(np.mean(excess**2))
    threshold = max(CLUSTERED, 3 / gaps.size**0.5) * variance
    pairs = {
        mode: excess[along(mode, slice(1, None))] * excess[along(mode, slice(None, -1))]
        for mode, size in enumerate(gaps.shape)
        if size > 1
    }
    return [mode for mode, products in pairs.items() if products.mean() > threshold]


def _copies(gaps: Array, labels: Array, share: float, rng: np.random.Generator) -> Array:
    """Copy connected gaps, drawn at random, until they cover ``share`` of the observed cells."""
    cells, shape = np.array(np.nonzero(gaps)), np.array(gaps.shape)
    owners = labels[gaps]
    cells = cells[:, np.argsort(owners, kind="stable")]
    edges = np.cumsum(np.bincount(owners))
    free, observed = ~gaps, gaps.size - len(owners)
    left = share * observed
    for gap in rng.integers(len(edges) - 1, size=MOST_COPIES):
        piece = cells[:, edges[gap] : edges[gap + 1]][:, : int(LARGEST_COPY * observed) + 1]
        piece = piece - piece.min(axis=1, keepdims=True)
        extent = piece.max(axis=1) + 1
        # A gap too long to move within the data wraps around its end.
        room = np.where(2 * extent > shape, shape, shape - extent + 1)
        moved = (
            tuple((piece + rng.integers(room)[:, None]) % shape[:, None]) for _ in range(PLACES)
        )
        place = max(moved, key=lambda place: free[place].sum())
        gained = free[place].sum()
        if gained > 2 * left and left < share * observed:
            break
        free[place], left = False, left - gained
        if left <= 0:
            break
    return ~free & ~gaps


def _some(shape: Shape, share: float, rng: np.random.Generator) -> Array:
    """Hide that share of the entries, and at least one."""
    hidden = _nothing(shape)
    hidden.flat[rng.choice(hidden.size, max(1, round(share * hidden.size)), replace=False)] = True
    return hidden


def _nothing(shape: Shape) -> Array:
    require_memory(9 * prod(shape), "This pattern of hidden cells", "Use pattern='cells'.")
    return np.zeros(shape, bool)
