"""The names of the modes and the labels along them."""

import sys
from typing import Any, NamedTuple


class Mode(NamedTuple):
    """A mode's name, and its labels as a pandas Index or None."""

    name: str
    labels: Any = None

    def positions_of(self, other: "Mode") -> Any:
        """Return where each of ``other``'s labels is here, or None unless they are the same set."""
        own, new = self.labels, other.labels
        if own is None or new is None or len(own) != len(new) or not own.is_unique:
            return None
        found = own.get_indexer(new)
        if (found < 0).any() and (as_text := own.map(str)).is_unique:
            found = as_text.get_indexer(new.map(str))  # files keep labels of mixed types as text
        return None if (found < 0).any() else found


class Labelled(NamedTuple):
    """An array with its modes, for the kinds of array that xarray cannot hold."""

    array: Any
    modes: tuple[Mode, ...]


def is_from(x: Any, package: str, kind: str) -> bool:
    """Whether ``x`` is a ``package.kind``, without importing a package that is not yet in use."""
    return package in sys.modules and isinstance(x, getattr(sys.modules[package], kind, ()))


def unlabel(x: Any) -> tuple[Any, tuple[Mode, ...] | None]:
    """Return the array inside a DataFrame or DataArray with its modes, or ``x`` and None."""
    if isinstance(x, Labelled):
        return x
    if is_from(x, "xarray", "DataArray"):
        return x.data, tuple(Mode(str(name), x.indexes.get(name)) for name in x.dims)
    if not is_from(x, "pandas", "DataFrame"):
        return x, None
    import pandas as pd

    if text := [c for c, dtype in x.dtypes.items() if not pd.api.types.is_numeric_dtype(dtype)]:
        raise TypeError(
            f"the columns {text[:5]} are not numeric; make them the index, or use "
            "ntdlab.io.from_long for a table of index columns and a value"
        )
    modes = tuple(
        Mode(str(default if index.name is None else index.name), index)
        for index, default in ((x.index, "row"), (x.columns, "column"))
    )
    if x.size and all(isinstance(d, pd.SparseDtype) and d.fill_value == 0 for d in x.dtypes):
        return x.sparse.to_coo(), modes
    single = all(str(dtype).lower() == "float32" for dtype in x.dtypes)
    return x.to_numpy("float32" if single else "float64", na_value=float("nan")), modes


def aligned(x: Any, modes: tuple[Mode, ...], what: str, skip: int | None = None) -> Any:
    """Return labelled ``x`` with modes and labels in the order of ``modes``, bar ``skip``."""
    labelled_array = is_from(x, "xarray", "DataArray")
    if labelled_array and set(map(str, x.dims)) == {mode.name for mode in modes}:
        x = x.transpose(*sorted(x.dims, key=lambda d: [m.name for m in modes].index(str(d))))
    for n, (own, wanted) in enumerate(zip(unlabel(x)[1] or (), modes, strict=False)):
        if n == skip or own.labels is None or wanted.labels is None:
            continue
        if own.labels.equals(wanted.labels):
            continue
        if (found := own.positions_of(wanted)) is None:
            odd = list(own.labels.symmetric_difference(wanted.labels, sort=False)[:5])
            raise ValueError(f"the labels of {what} differ along {wanted.name!r}, such as {odd}")
        x = x.isel({x.dims[n]: found}) if labelled_array else x.take(found, axis=n)
    return x
