"""HDF5, NetCDF and Zarr: groups of arrays, with coordinates, fill values and packing."""

from functools import partial
from pathlib import Path, PurePosixPath
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ntdlab.checks.extras import import_extra
from ntdlab.io import single_cell
from ntdlab.io.gridded import labelled_array
from ntdlab.io.variables import Variable, load_variable, require_room, stays_on_disk, type_refusal
from ntdlab.storage.slabs import is_packed

_UNDECODED: dict[str, Any] = {
    "mask_and_scale": False,
    "decode_times": False,
    "decode_timedelta": False,
    "decode_coords": "all",
    "cache": False,
}
"""Values are decoded a slab at a time, by the code that serves every format."""


def read_hdf5(path: Path, variable: str | None = None, lazy: bool | None = None) -> Any:
    """Read a dataset, a pandas frame, or the matrix of an AnnData or 10x Genomics file."""
    import h5py

    if not h5py.is_hdf5(path):
        raise ValueError("it is not HDF5. If it is HDF4, convert it with h4toh5")
    file = h5py.File(path, "r")  # It closes when nothing refers to it or to a lazy array in it.
    if single_cell.is_tenx(file):
        return single_cell.read_tenx_hdf5(file, variable)
    variables: dict[str, Variable] = {}
    wholes: list[str] = []

    def visit(name: str, node: Any) -> None:
        if name.startswith(tuple(wholes)):
            return
        if isinstance(node, h5py.Dataset):
            load = partial(_hdf5_array, node, lazy)
            variables[name] = Variable(node.shape or (), load, type_refusal(node.dtype))
        elif isinstance(node, h5py.Group) and "pandas_type" in node.attrs:
            variables[name] = _pandas_variable(node)
            wholes.append(f"{name}/")
        elif isinstance(node, h5py.Group) and single_cell.is_compressed(node):
            variables[name] = single_cell.compressed_variable(node)
            wholes.append(f"{name}/")

    file.visititems(visit)
    return _chosen(file, variables, variable)


def read_zarr(path: Path, variable: str | None = None, lazy: bool | None = None) -> Any:
    """Read a Zarr array, one array of a Zarr group, or the matrix of an AnnData store."""
    zarr = import_extra("zarr", "zarr")
    root = zarr.open(path, mode="r")
    if isinstance(root, zarr.Array):
        return _plain_array(root, _zarr_dims(root), {}, lazy)
    variables = {}
    for name, node in sorted(root.members(max_depth=None)):
        if name.rpartition("/")[0] in variables:  # a part of a sparse matrix
            continue
        if isinstance(node, zarr.Array):
            load = partial(_zarr_array, path, node, lazy)
            variables[name] = Variable(node.shape, load, type_refusal(node.dtype))
        elif single_cell.is_compressed(node):
            variables[name] = single_cell.compressed_variable(node)
    return _chosen(root, variables, variable)


def read_netcdf(path: Path, variable: str | None = None, lazy: bool | None = None) -> Any:
    """Read one variable of a NetCDF file, from any of its groups."""
    netcdf = import_extra("netCDF4", "netcdf")

    def load(array: xr.DataArray) -> xr.DataArray:
        if array.dtype.itemsize > 1 and not {"_FillValue", "missing_value"} & array.attrs.keys():
            unwritten = netcdf.default_fillvals[array.dtype.str[1:]]
            array.attrs["_FillValue"] = array.dtype.type(unwritten)
        return _from_xarray(array, lazy)

    groups = xr.open_groups(path, engine="netcdf4", **_UNDECODED)
    with path.open("rb") as file:  # The library reads a classic file's lost end as zeros.
        if file.read(3) == b"CDF" and path.stat().st_size < groups["/"].nbytes:
            raise ValueError(f"it is truncated: its variables need {groups['/'].nbytes:,} bytes")
    indexes = {group: dataset.coords for group, dataset in groups.items()}
    variables = {}
    for group, dataset in groups.items():
        for name, array in dataset.data_vars.items():
            for parent in PurePosixPath(group).parents:  # A group sees its parents' coordinates.
                above: Any = indexes.get(str(parent), {})
                lacking = [dim for dim in array.dims if dim in above and dim not in array.coords]
                array = array.assign_coords({dim: above[dim] for dim in lacking})
            key = str(PurePosixPath(group, str(name))).lstrip("/")
            variables[key] = Variable(array.shape, partial(load, array), type_refusal(array.dtype))
    try:
        return load_variable(variables, variable)
    finally:
        for dataset in groups.values():
            dataset.close()  # A lazy array opens the file again.


def _chosen(root: Any, variables: dict[str, Variable], name: str | None) -> Any:
    if "obs" in root and "var" in root:
        return single_cell.read_anndata(root, variables, name)
    return load_variable(variables, name)


def _from_xarray(array: Any, lazy: bool | None) -> Any:
    axes = {dim: _labels(array[dim].values, array[dim].attrs) for dim in array.indexes}
    return labelled_array(array.variable, array.attrs, array.dims, axes, lazy).rename(array.name)


def _labels(stored: np.ndarray, attributes: Any) -> np.ndarray:
    """Decode a coordinate, which may be packed, or count the time since a date."""
    text = {key: value.decode() for key, value in attributes.items() if isinstance(value, bytes)}
    axis = xr.Dataset({"labels": ("axis", stored, {**attributes, **text})})
    try:
        return xr.decode_cf(axis, decode_timedelta=False)["labels"].values
    except ValueError:  # Units such as "months since 1960" name no dates, so the numbers stay.
        return xr.decode_cf(axis, decode_times=False)["labels"].values


def _hdf5_array(dataset: Any, lazy: bool | None) -> Any:
    dims, coords = [], {}
    for number, axis in enumerate(dataset.dims):
        name = axis.label or (PurePosixPath(axis[0].name).name if len(axis) else f"mode {number}")
        dims.append(f"{name} {number}" if name in dims else name)
        # NetCDF writes a scale of zeros for a dimension that has no coordinate.
        if len(axis) and b"not a netCDF variable" not in np.bytes_(axis[0].attrs.get("NAME", "")):
            coords[dims[-1]] = _labels(single_cell.decoded(axis[0]), axis[0].attrs)
    named = any(axis.label or len(axis) for axis in dataset.dims)
    return _plain_array(dataset, dims if named else None, coords, lazy)


def _zarr_dims(array: Any) -> Any:
    return getattr(array.metadata, "dimension_names", None) or array.attrs.get("_ARRAY_DIMENSIONS")


def _zarr_array(path: Path, array: Any, lazy: bool | None) -> Any:
    group, _, name = array.path.rpartition("/")
    if not _zarr_dims(array):
        return _plain_array(array, None, {}, lazy)
    options: Any = {"engine": "zarr", "group": group or None, "consolidated": False}
    return _from_xarray(xr.open_dataset(path, **options, **_UNDECODED)[name], lazy)


def _plain_array(array: Any, dims: Any, coords: dict[str, Any], lazy: bool | None) -> Any:
    """Return an array as it is stored, unless it has names or must be decoded."""
    if not dims and not is_packed(array.attrs):
        return array if stays_on_disk(array, lazy) else array[...]
    dims = dims or [f"mode {number}" for number in range(array.ndim)]
    return labelled_array(array, array.attrs, dims, coords, lazy)


def _pandas_variable(group: Any) -> Variable:
    """Join the blocks of ``DataFrame.to_hdf``, since pandas' own reader would unpickle."""
    blocks = [name.removesuffix("_values") for name in group if name.endswith("_values")]
    axes = [group.get(name) for name in ("axis1", "axis0")]
    if any(axis is None or axis.dtype.kind == "O" for axis in axes) or any(
        "value_type" in (values := group[f"{block}_values"]).attrs
        or type_refusal(getattr(values, "dtype", np.dtype(object)))
        for block in blocks
    ):
        return Variable(
            (),
            refusal="a pandas table in another form than a fixed frame of numbers; use to_parquet",
        )

    def labels(name: str) -> Any:
        kind = np.bytes_(group[name].attrs.get("kind", "")).decode()
        values = single_cell.decoded(group[name])
        dates = kind.startswith("datetime64")
        return values.astype(kind if "[" in kind else "datetime64[ns]") if dates else values

    def load() -> Any:
        require_room(shape)
        parts = [
            pd.DataFrame(group[f"{block}_values"][...], columns=labels(f"{block}_items"))
            for block in blocks
        ]
        return pd.concat(parts, axis=1)[labels("axis0")].set_axis(labels("axis1")).astype(float)

    return Variable(shape := tuple(map(len, axes)), load)
