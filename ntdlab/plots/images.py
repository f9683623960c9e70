"""Basis images, and grids of images."""

from collections.abc import Sequence
from math import ceil, prod, sqrt
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from numpy.typing import ArrayLike

from ..algebra.products import mode_products
from ..checks.arguments import choice, whole_number
from ..result.decomposition import Decomposition
from .styling import figure, plain, style


def basis_images(
    fit: Decomposition,
    shape: Sequence[int] | None = None,
    sample_mode: int | str = -1,
    order: str = "rows",
) -> np.ndarray:
    """Return the (count, height, width) images that the samples are sums of, largest first.

    They are the slices of ``S x_1 A(1) x_2 A(2)`` for a Tucker model, the outer products of the
    columns for CP, and for NMF the columns in the given ``shape``. A smoothed model's are made
    from its unsmoothed blocks, which are the sparse ones. With ``order="columns"`` a sample's
    pixels run down the columns of its image, as in MATLAB.
    """
    sample, fit = fit.mode_number(sample_mode), fit.normalized()
    sizes = fit.model.shape[:sample] + fit.model.shape[sample + 1 :]
    shape_of_one = sizes if shape is None else tuple(shape)
    if len(shape_of_one) != 2 or prod(shape_of_one) != prod(sizes):
        raise ValueError(
            f"a sample has shape {sizes}, so give shape=(height, width) with {prod(sizes):,} pixels"
        )
    others = [None if n == sample else factor for n, factor in enumerate(fit.factors)]
    if fit.model.is_cp:
        images = fit.core[:, None]
        for factor in (f for f in others if f is not None):
            images = (images[:, :, None] * factor.T[:, None, :]).reshape(len(images), -1)
    elif fit.core is None:
        raise ValueError("a tensor train has no basis images; use nmf, ntf or ntd")
    else:
        images = np.moveaxis(mode_products(fit.core, others), sample, 0)
    if choice(order, "order", ("rows", "columns")) == "columns":
        return images.reshape(-1, *shape_of_one[::-1]).swapaxes(1, 2)
    return images.reshape(-1, *shape_of_one)


@style()
def image_grid(
    images: ArrayLike,
    columns: int | None = None,
    *,
    limits: tuple[float, float] | None = None,
    row_labels: Sequence[Any] = (),
    title: str = "",
    cmap: str = "gray",
    colorbar: bool = False,
    ax: Axes | None = None,
) -> Any:
    """Draw (count, height, width) images row by row, in ``ax`` or a new figure; return the figure.

    All share the ``limits`` of black and white. Without them each image runs from zero, or its
    least value if that is negative, to its own peak. NaN is left blank. With ``colorbar``, as
    for maps, they share one scale, which is drawn beside them.
    """
    stack = np.asarray(images, float)
    if stack.ndim != 3 or not stack.size:
        raise ValueError(f"images must have shape (count, height, width), got {stack.shape}")
    count, height, width = stack.shape
    if columns is None:
        columns = min(count, ceil(sqrt(3 * count * height / width)))
    rows = ceil(count / whole_number(columns, "columns", least=1))
    if len(row_labels) not in (0, rows):
        raise ValueError(f"there are {rows} rows of images but {len(row_labels)} row_labels")
    if colorbar and limits is None:
        limits = np.nanmin(stack, initial=0), np.nanmax(stack, initial=0)
    if limits is None:
        stack = stack - np.nanmin(stack, (1, 2), keepdims=True, initial=0)
        peaks = np.nanmax(stack, (1, 2), keepdims=True, initial=0)
        stack, limits = stack / np.where(peaks > 0, peaks, 1), (0, 1)

    gap = ceil(max(height, width) / 24)
    padding = (0, rows * columns - count), (0, gap), (0, gap)
    tiles = np.pad(stack, padding, constant_values=np.nan).reshape(rows, columns, height + gap, -1)
    mosaic = tiles.swapaxes(1, 2).reshape(rows * (height + gap), -1)[:-gap, :-gap]
    if ax is None:
        inches = min(7, 1.2 * max(rows, columns)) / max(mosaic.shape) * np.array(mosaic.shape)
        ax = figure(inches[1] + 0.2 + bool(len(row_labels)), inches[0] + 0.4).add_subplot()
    image = ax.imshow(mosaic, cmap, vmin=limits[0], vmax=limits[1])
    if colorbar:
        ax.figure.colorbar(image, ax=ax, aspect=30, pad=0.02)
    centres = np.arange(len(row_labels)) * (height + gap) + (height - 1) / 2
    ax.set_yticks(centres, ["\n".join(map(plain, str(r).splitlines())) for r in row_labels])
    ax.set(xticks=[], frame_on=False, title=plain(title, 120))
    ax.tick_params(length=0)
    return ax.figure
