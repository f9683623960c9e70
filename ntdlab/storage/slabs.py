"""Arrays in files, decoded a slab at a time: fill values become NaN, and packing is undone."""

from collections.abc import Mapping
from typing import Any

import numpy as np

PACKING = ("_FillValue", "missing_value", "scale_factor", "add_offset", "_Unsigned")
"""The attributes by which the CF conventions say that stored numbers are not the values."""
_LIMITS = ("valid_range", "valid_min", "valid_max")


class Slabs:
    """A read-only view of anything that can be sliced, which returns plain arrays of its values.

    Args:
        source: An HDF5, NetCDF or Zarr array, a memory map, or a lazy xarray variable.
        attributes: Those of `PACKING` and the valid range, if ``source`` has not applied them.
    """

    def __init__(self, source: Any, attributes: Mapping[str, Any] | None = None) -> None:
        self.source, given = source, attributes or {}
        self.packing = {key: np.squeeze(given[key])[()] for key in PACKING if key in given}
        self.limits = {key: given[key] for key in _LIMITS if key in given}
        self.shape: tuple[int, ...] = tuple(source.shape)
        self.ndim, self.size = len(self.shape), int(np.prod(self.shape, dtype=object))
        self.chunks = getattr(source, "encoding", {}).get("chunks") or getattr(
            source, "chunks", None
        )
        self.dtype: np.dtype[Any] = self[(slice(0, 1),) * self.ndim].dtype

    def __getitem__(self, region: Any) -> np.ndarray:
        stored = values = without_mask(self.source[region])
        if self.packing:
            import xarray as xr

            packed = xr.Dataset({"x": ([str(n) for n in range(stored.ndim)], stored, self.packing)})
            values = xr.decode_cf(packed, decode_times=False)["x"].values
        if self.limits and "_Unsigned" not in self.packing:
            least, most = self.limits.get("valid_range", (-np.inf, np.inf))
            least, most = self.limits.get("valid_min", least), self.limits.get("valid_max", most)
            # Limits are in stored units, but files of packed integers often give them as values.
            in_values = any(np.asarray(each).dtype.kind == "f" for each in self.limits.values())
            tested = values if in_values and stored.dtype.kind != "f" else stored
            values = without_mask(np.ma.masked_where((tested < least) | (tested > most), values))
        return values

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self[(slice(None),) * self.ndim], dtype)


def without_mask(array: Any) -> np.ndarray:
    """Return a plain array, with NaN in any masked cells."""
    if not isinstance(array, np.ma.MaskedArray):
        return np.asarray(array)
    return np.ma.filled(array if array.dtype.kind == "f" else array.astype(float), np.nan)


def is_packed(attributes: Any) -> bool:
    """Whether an array with these attributes must be decoded."""
    return any(key in attributes for key in PACKING)
