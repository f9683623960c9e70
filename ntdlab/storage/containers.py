"""Take the array out of whatever holds it, so that no gap, fill value or packing is lost."""

import sys
from typing import Any

import numpy as np

from ..checks.memory import available_memory
from .slabs import Slabs, is_packed, without_mask

STREAM = "stream"
"""The key in a lazy DataArray's ``encoding`` that keeps it on disk even if memory has room."""


def is_from(x: Any, package: str, kind: str) -> bool:
    """Whether ``x`` is a ``package.kind``, without importing a package that is not yet in use."""
    return package in sys.modules and isinstance(x, getattr(sys.modules[package], kind, ()))


def is_on_disk(x: Any) -> bool:
    """Whether ``x`` is an array in a file, which a fit streams."""
    mapped = isinstance(x, np.memmap) and x.filename is not None
    stored = is_from(x, "h5py", "Dataset") or is_from(x, "zarr", "Array")
    return mapped or stored or isinstance(x, Slabs)


def values_of(x: Any) -> Any:
    """Return the array inside ``x``, in which a gap is NaN or masked."""
    if is_from(x, "xarray", "Dataset"):
        raise TypeError(f"choose one variable of the Dataset, which has {list(x.data_vars)}")
    if is_from(x, "xarray", "DataArray"):
        return _variable_values(x)
    if is_from(x, "pandas", "DataFrame"):
        return _frame_values(x)
    if is_from(x, "h5py", "Dataset") or is_from(x, "zarr", "Array"):
        return Slabs(x, x.attrs) if is_packed(x.attrs) else x
    if is_from(x, "netCDF4", "Variable"):
        stored = None if x.mask and x.scale else {key: x.getncattr(key) for key in x.ncattrs()}
        if stored and x.scale:
            raise ValueError("the NetCDF variable's gaps are hidden; call its set_auto_mask(True)")
        return _loaded_if_small(Slabs(x, stored))
    if is_from(x, "dask.array", "Array"):
        return _dask_values(x)
    if is_from(x, "torch.masked", "MaskedTensor"):
        return x.get_data().where(x.get_mask(), float("nan"))
    if hasattr(x, "to_memory"):  # the sparse matrix of a backed AnnData
        return x.to_memory()
    if isinstance(x, list | tuple) and any(isinstance(part, np.ma.MaskedArray) for part in x):
        return np.ma.stack(x)
    return x


def _dask_values(x: Any) -> Any:
    if hasattr(x._meta, "nnz"):
        return x.compute()
    # Any chunk may be a masked array, whatever the array declares.
    masked = isinstance(x._meta, np.ma.MaskedArray)
    if not isinstance(x._meta, np.ndarray) or x.name.startswith("without_mask"):
        return x
    dtype = float if masked and x.dtype.kind != "f" else x.dtype
    return x.map_blocks(without_mask, meta=np.empty((0,) * x.ndim, dtype))


def _variable_values(x: Any) -> Any:
    if is_packed(x.attrs):
        import xarray as xr

        x = xr.decode_cf(xr.Dataset({"x": x.variable}), decode_times=False)["x"]
    if x.chunks is not None or x.variable._in_memory or hasattr(x.variable._data, "nnz"):
        return values_of(x.data)
    slabs = Slabs(x.variable)
    return slabs if x.encoding.get(STREAM) else _loaded_if_small(slabs)


def _loaded_if_small(slabs: Slabs) -> Any:
    return np.asarray(slabs) if 16 * slabs.size < available_memory() else slabs


def _frame_values(x: Any) -> Any:
    import pandas as pd

    if text := [c for c, dtype in x.dtypes.items() if not pd.api.types.is_numeric_dtype(dtype)]:
        raise TypeError(
            f"the columns {text[:5]} are not numeric; make them the index, or use "
            "ntdlab.io.from_long for a table of index columns and a value"
        )
    if x.size and all(isinstance(d, pd.SparseDtype) and d.fill_value == 0 for d in x.dtypes):
        return x.sparse.to_coo()
    single = all(str(dtype).lower() == "float32" for dtype in x.dtypes)
    return x.to_numpy("float32" if single else "float64", na_value=float("nan"))
