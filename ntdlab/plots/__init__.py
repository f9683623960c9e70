"""Pictures of fits, in one style. This is the only part of the library that imports matplotlib."""

from .factors import plot_fit
from .images import basis_images, image_grid
from .styling import PALETTE, figure, plain, style

__all__ = ["PALETTE", "basis_images", "figure", "image_grid", "plain", "plot_fit", "style"]
