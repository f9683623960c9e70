"""The result of a decomposition, with its conveniences."""

from os import PathLike
from typing import TYPE_CHECKING, Any

from .algebra.arrays import Array
from .checks.extras import import_extra
from .models import ModelFamily
from .result import meaning
from .result.decomposition import Decomposition
from .result.intervals import interval
from .result.tables import labelled_like

if TYPE_CHECKING:
    import pandas as pd
    import xarray as xr
    from matplotlib.figure import Figure


class Fit(Decomposition):
    """What `decompose` returns: a `Decomposition` that also scores new data, saves and draws."""

    def transform(self, x: Any, mode: int | str = 0, mask: Any = None) -> Array:
        """Return (n_new, rank) coefficients of new slices of ``mode``, laid out like the data.

        The other blocks stay fixed, and the loss and that mode's penalties are the fit's. They are
        in the scale and order of `factors`, and a DataFrame if ``x`` has labels.
        """
        from .result.transform import transform

        mode = self.mode_number(mode)
        rows = transform(self, x, mode, mask)
        return labelled_like(rows, x, self.modes, mode, self.component_names.get(mode))

    def interval(self, cells: Any, level: float = 0.9) -> tuple[Array, Array]:
        """Return ``(lower, upper)`` for a new measurement of these cells, given as to `predict`."""
        return interval(self, cells, level)

    def amounts(self, mode: int | str) -> "pd.DataFrame":
        """Return each slice's total by component, in the data's units, whatever the scale."""
        return meaning.amounts(self, self.mode_number(mode))

    def distinctive(self, mode: int | str, n: int = 10) -> "pd.DataFrame":
        """Return a column per component, of the ``n`` labels that most set it apart."""
        return meaning.distinctive(self, self.mode_number(mode), n)

    def to_tensorly(self) -> Any:
        """Return a ``CPTensor``, ``TuckerTensor`` or ``TTTensor`` with the same reconstruction."""
        import_extra("tensorly", "tensorly")
        from .result.tensorly import to_tensorly

        return to_tensorly(self)

    def to_xarray(self) -> "xr.Dataset":
        """Return the factors and the core, in their present scale, as a labelled Dataset."""
        from .result.exports import to_xarray

        return to_xarray(self)

    def annotate(self, adata: Any, key: str = "nmf") -> None:
        """Write into an AnnData's ``obsm["X_" + key]``, ``varm[key]`` and ``uns[key]``, by name."""
        from .result.exports import annotate

        annotate(self, adata, key)

    def save(self, path: str | PathLike[str]) -> None:
        """Write the fit to ``path`` atomically, for `ntdlab.load`."""
        from .result.saved import save

        save(self, path)

    def plot(self) -> "Figure":
        """Draw the normalised factors and the convergence."""
        from .plots import plot_fit

        return plot_fit(self)


def load(path: str | PathLike[str], model: ModelFamily | None = None) -> Fit:
    """Return the fit that `Fit.save` wrote to ``path``. Nothing is unpickled.

    A file holds no code, so a ``model`` of your own must be given again to solve with it.
    """
    from .result.saved import read_fields

    return Fit(**read_fields(path, model))
