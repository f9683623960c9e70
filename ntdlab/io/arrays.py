"""NumPy's .npy and .npz files."""

import math
import zipfile
from functools import partial
from pathlib import Path
from typing import IO, Any

import numpy as np
from numpy.lib import format as npy

from ntdlab.checks.memory import require_memory
from ntdlab.io.variables import (
    STREAM_ADVICE,
    Variable,
    load_variable,
    require_real,
    require_room,
    stays_on_disk,
    type_refusal,
)


def read_npy(path: Path, lazy: bool | None = None) -> np.ndarray:
    """Read a .npy file, as a read-only memory map when it stays on disk."""
    with path.open("rb") as file:
        shape, dtype = _npy_header(file)
        stored = path.stat().st_size - file.tell()
    require_real(np.empty(0, dtype))
    if stored < (declared := math.prod(shape) * dtype.itemsize):
        raise ValueError(f"it is truncated: shape {shape} needs {declared:,} bytes, not {stored:,}")
    declared_array = np.broadcast_to(np.empty((), dtype), shape)
    return np.load(path, mmap_mode="r" if stays_on_disk(declared_array, lazy) else None)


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
            require_room(shape, dtype.itemsize, STREAM_ADVICE)
            return npy.read_array(archive.open(members[name]), allow_pickle=False)

        variables = {
            name: Variable(shape, partial(load, name), type_refusal(dtype))
            for name, (shape, dtype) in headers.items()
        }
        return load_variable(variables, variable)


def _npy_header(file: IO[bytes]) -> tuple[tuple[int, ...], np.dtype]:
    first_version = npy.read_magic(file) == (1, 0)
    read_header = npy.read_array_header_1_0 if first_version else npy.read_array_header_2_0
    shape, _, dtype = read_header(file)
    return shape, dtype


def _read_sparse_npz(path: Path, from_scipy: bool) -> Any:
    if from_scipy:
        import scipy.sparse

        return scipy.sparse.coo_array(scipy.sparse.load_npz(path))
    import sparse

    return sparse.load_npz(path).asformat("coo")
