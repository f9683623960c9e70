"""NumPy, HDF5 and Zarr files."""

import math
import zipfile
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from ntdlab.checks.memory import TooLargeError, require_memory
from ntdlab.io.variables import Variable, load_variable, require_real, require_room, type_refusal

_STREAM_ADVICE = "A .npy, HDF5 or Zarr array can stay on disk, with lazy=True."


def read_npy(path: Path, lazy: bool | None = None) -> np.ndarray:
    """Read a .npy file, as a read-only memory map when it stays on disk."""
    with path.open("rb") as file:
        shape, dtype = _npy_header(file)
        stored = path.stat().st_size - file.tell()
    require_real(np.empty(0, dtype))
    if stored < (declared := math.prod(shape) * dtype.itemsize):
        raise ValueError(f"it is truncated: shape {shape} needs {declared:,} bytes, not {stored:,}")
    return np.load(path, mmap_mode="r" if _stays_on_disk(shape, dtype, lazy) else None)


def read_npz(path: Path, variable: str | None = None) -> Any:
    """Read one array of a .npz file, or the sparse array that SciPy or pydata sparse saved."""
    with zipfile.ZipFile(path) as archive:
        members = {m.removesuffix(".npy"): m for m in archive.namelist() if m.endswith(".npy")}
        headers = {name: _npy_header(archive.open(member)) for name, member in members.items()}
        if variable is None and {"data", "shape"} < members.keys():
            unpacked = sum(member.file_size for member in archive.infolist())
            if "format" in members or "fill_value" in members:
                require_memory(unpacked, "the sparse array")
                return require_real(_read_sparse_npz(path, from_scipy="fill_value" not in members))

        def load(name: str) -> np.ndarray:
            shape, dtype = headers[name]
            require_room(shape, dtype.itemsize, _STREAM_ADVICE)
            return npy.read_array(archive.open(members[name]), allow_pickle=False)

        variables = {
            name: Variable(shape, partial(load, name), type_refusal(dtype))
            for name, (shape, dtype) in headers.items()
        }
        return load_variable(variables, variable)


def read_hdf5(path: Path, variable: str | None = None, lazy: bool | None = None) -> Any:
    """Read a dataset, or a compressed sparse matrix as AnnData and 10x Genomics store them."""
    import h5py

    variables = {}

    def visit(name: str, node: Any) -> None:
        if isinstance(node, h5py.Dataset):
            variables[name] = _stored_variable(node, lazy)
        elif isinstance(node, h5py.Group) and {"data", "indices", "indptr"} <= node.keys():
            shape = tuple(map(int, node["shape"] if "shape" in node else node.attrs["shape"]))
            variables[name] = Variable(shape, partial(_read_sparse_group, node, shape))

    file, result = h5py.File(path, "r"), None
    try:
        file.visititems(visit)
        result = load_variable(variables, variable)
    finally:
        if not isinstance(result, h5py.Dataset):
            file.close()
    return result


def read_zarr(path: Path, variable: str | None = None, lazy: bool | None = None) -> Any:
    """Read a Zarr array, or one array of a Zarr group."""
    try:
        import zarr
    except ImportError as error:
        raise ImportError(f"Reading {path} needs Zarr: pip install 'ntdlab[zarr]'") from error

    root = zarr.open(path, mode="r")
    nodes = root.members(max_depth=None) if isinstance(root, zarr.Group) else [(path.stem, root)]
    variables = {
        name: _stored_variable(node, lazy) for name, node in nodes if isinstance(node, zarr.Array)
    }
    return load_variable(variables, variable)


def _npy_header(file: IO[bytes]) -> tuple[tuple[int, ...], np.dtype]:
    first_version = npy.read_magic(file) == (1, 0)
    read_header = npy.read_array_header_1_0 if first_version else npy.read_array_header_2_0
    shape, _, dtype = read_header(file)
    return shape, dtype


def _stays_on_disk(shape: tuple[int, ...], dtype: np.dtype, lazy: bool | None) -> bool:
    """By default an array is loaded only if a fit's float64 copy has room beside it."""
    if lazy:
        return True
    try:
        require_room(shape, dtype.itemsize + (8 if lazy is None else 0), _STREAM_ADVICE)
    except TooLargeError:
        if lazy is None:
            return True
        raise
    return False


def _stored_variable(array: Any, lazy: bool | None) -> Variable:
    def load() -> Any:
        return array if _stays_on_disk(array.shape, array.dtype, lazy) else array[...]

    return Variable(array.shape or (), load, type_refusal(array.dtype))


def _read_sparse_npz(path: Path, from_scipy: bool) -> Any:
    if from_scipy:
        import scipy.sparse

        return scipy.sparse.coo_array(scipy.sparse.load_npz(path))
    import sparse

    return sparse.load_npz(path).asformat("coo")


def _read_sparse_group(group: Any, shape: tuple[int, ...]) -> Any:
    import scipy.sparse

    parts = [group[name] for name in ("data", "indices", "indptr")]
    require_memory(sum(part.nbytes for part in parts), "the sparse matrix")
    by_rows = group.attrs.get("encoding-type") == "csr_matrix"
    layout = scipy.sparse.csr_array if by_rows else scipy.sparse.csc_array
    matrix = layout(tuple(part[...] for part in parts), shape=shape)
    matrix.check_format()
    return matrix
