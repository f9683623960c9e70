"""Wrap an array in a file as a DataArray of its true values, loaded or left on disk."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import xarray as xr
from xarray.backends import BackendArray
from xarray.core import indexing

from ntdlab.io.report import note
from ntdlab.io.variables import stays_on_disk
from ntdlab.storage.containers import STREAM
from ntdlab.storage.slabs import Slabs


def labelled_array(
    stored: Any,
    attributes: Mapping[str, Any],
    dims: Sequence[Any],
    coords: Mapping[Any, Any],
    lazy: bool | None,
) -> xr.DataArray:
    """Return ``stored``, decoded as its CF ``attributes`` say, with named and labelled modes."""
    slabs = Slabs(stored, attributes)
    if applied := slabs.packing | slabs.limits:
        note(f"Applied {', '.join(f'{key}={value}' for key, value in applied.items())}.")
    if not stays_on_disk(slabs, lazy):
        return xr.DataArray(np.asarray(slabs), coords, dims)
    array = xr.DataArray(xr.Variable(dims, indexing.LazilyIndexedArray(_Lazy(slabs))), coords)
    array.encoding.update({STREAM: True, "chunks": slabs.chunks})
    return array


class _Lazy(BackendArray):
    def __init__(self, slabs: Slabs) -> None:
        self.slabs, self.shape, self.dtype = slabs, slabs.shape, slabs.dtype

    def __getitem__(self, key: Any) -> Any:
        return indexing.explicit_indexing_adapter(
            key, self.shape, indexing.IndexingSupport.BASIC, self.slabs.__getitem__
        )
