"""The names of the modes and the labels along them."""

from typing import Any, NamedTuple

import numpy as np

from .containers import is_from, is_on_disk, values_of

_AXES = ("row", "column")


class Mode(NamedTuple):
    """A mode's name, and its labels as a pandas Index or None."""

    name: str
    labels: Any = None

    def positions_of(self, other: "Mode") -> Any:
        """Return where each of ``other``'s labels is here, or None unless they are the same set."""
        own, new = self.labels, other.labels
        if own is None or new is None or len(own) != len(new) or not own.is_unique:
            return None
        if (found := self.find(other, "")) is None:
            return np.arange(len(own))
        return None if (found < 0).any() else found

    def find(self, other: "Mode", what: str) -> Any:
        """Return where each of ``other``'s labels is here, in ``what``, or -1 where it is not.

        Returns None if there is nothing to match: the labels are equal, or either has none.
        """
        own, new = self.labels, other.labels
        if own is None or new is None or own.equals(new):
            return None
        if not own.is_unique:
            raise ValueError(
                f"{own[own.duplicated()].tolist()[0]!r} is repeated in {what}, so its "
                f"labels cannot be matched along {other.name!r}; make them unique"
            )
        found = own.get_indexer(new) if own.nlevels == new.nlevels else np.full(len(new), -1)
        if (found < 0).any():  # Files keep labels as text, or in single precision.
            texts = [index.to_flat_index().map(_as_text) for index in (own, new)]
            if texts[0].is_unique:
                found = np.where(found < 0, texts[0].get_indexer(texts[1]), found)
        return found


class Labelled(NamedTuple):
    """An array with its modes, for the kinds of array that xarray cannot hold."""

    array: Any
    modes: tuple[Mode, ...]


def modes_of(x: Any) -> tuple[Mode, ...] | None:
    """Return the modes of a labelled array or table, or None. No cell is read."""
    if isinstance(x, Labelled):
        return x.modes
    if is_from(x, "xarray", "DataArray"):
        return tuple(Mode(str(name), x.indexes.get(name)) for name in x.dims)
    if is_from(x, "anndata", "AnnData"):
        return Mode("obs", x.obs_names), Mode("var", x.var_names)
    if is_from(x, "netCDF4", "Variable"):
        import pandas as pd

        axes = x.group().variables
        return tuple(
            Mode(name, pd.Index(axes[name][:].tolist()) if name in axes else None)
            for name in x.dimensions
        )
    if is_from(x, "pandas", "DataFrame") or is_from(x, "pandas", "Series"):
        names = [str(d if a.name is None else a.name) for a, d in zip(x.axes, _AXES, strict=False)]
        names = names if len(set(names)) == len(names) else list(_AXES)
        return tuple(map(Mode, names, x.axes))
    return None


def unlabel(x: Any) -> tuple[Any, tuple[Mode, ...] | None]:
    """Return the array inside ``x``, with its modes if it has labels."""
    if is_from(x, "polars", "DataFrame") or is_from(x, "pyarrow", "Table"):
        x = x.to_pandas()
    x = layer_of(x, None)
    return x if isinstance(x, Labelled) else (values_of(x), modes_of(x))


def layer_of(adata: Any, layer: str | None) -> Any:
    """Return an AnnData's ``"X"``, one of its layers, or its ``"raw"`` matrix, with their names.

    Any other data, which has no layers, is returned as it is.
    """
    if not is_from(adata, "anndata", "AnnData"):
        return adata
    layer = layer or "X"
    layers, genes = [name for name in adata.layers if name is not None], adata.var_names
    if layer in layers:
        matrix = adata.layers[layer]
    elif layer == "raw" and adata.raw is not None:
        matrix, genes = adata.raw.X, adata.raw.var_names
    elif layer != "X" or (matrix := adata.X) is None:
        layers += ["raw"] * (adata.raw is not None)
        raise ValueError(f"the AnnData has no {layer!r}; layer= can be one of {layers}")
    return Labelled(values_of(matrix), (Mode("obs", adata.obs_names), Mode("var", genes)))


def transposed(x: Any, modes: tuple[Mode, ...]) -> Any:
    """Return labelled ``x`` with its modes in the order of ``modes``, if their names say how."""
    own, names = [mode.name for mode in modes_of(x) or ()], [mode.name for mode in modes]
    if own == names or sorted(own) != sorted(names):
        return x
    order = [own.index(name) for name in names]
    if is_from(x, "xarray", "DataArray"):
        return x.transpose(*(x.dims[n] for n in order))
    if is_from(x, "pandas", "DataFrame"):
        return x.T
    array, found = unlabel(x)
    assert found is not None
    return Labelled(array.transpose(order), tuple(found[n] for n in order))


def taken(x: Any, axis: int, positions: Any) -> Any:
    """Return these slices of labelled ``x``."""
    if is_from(x, "xarray", "DataArray"):
        return x.isel({x.dims[axis]: positions})
    if is_from(x, "pandas", "DataFrame"):
        return x.take(positions, axis=axis)
    array, modes = unlabel(x)
    assert modes is not None
    array = array.tocsr() if hasattr(array, "tocoo") else array
    array = np.asarray(array) if is_on_disk(array) else array
    mode = modes[axis]._replace(labels=modes[axis].labels[positions])
    kept = array[(slice(None),) * axis + (positions,)]
    return Labelled(kept, (*modes[:axis], mode, *modes[axis + 1 :]))


def aligned(x: Any, modes: tuple[Mode, ...], what: str, spare: bool = False) -> Any:
    """Return labelled ``x`` with modes and labels in the order of ``modes``.

    With ``spare``, it may have further labels, which are left out.
    """
    x = transposed(x, modes)
    for n, (own, wanted) in enumerate(zip(modes_of(x) or (), modes, strict=False)):
        if (found := own.find(wanted, what)) is None:
            continue
        if (found < 0).any() or not (spare or len(found) == len(own.labels)):
            odd = list(own.labels.symmetric_difference(wanted.labels, sort=False)[:5])
            odd = list(wanted.labels[found < 0][:5]) if spare else odd
            raise ValueError(f"the labels of {what} differ along {wanted.name!r}, such as {odd}")
        x = taken(x, n, found)
    return x


def _as_text(label: Any) -> str:
    if isinstance(label, float):
        return str(int(label)) if label.is_integer() else str(np.float32(label))
    return str(label).removesuffix(" 00:00:00")
