"""MATLAB files, with the ``tensor`` and ``sptensor`` objects of the Tensor Toolbox."""

from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import scipy.io
import scipy.sparse

from ntdlab.checks.memory import require_memory
from ntdlab.io.variables import Variable, load_variable, require_room, type_refusal

Named = Iterator[tuple[str, Variable]]

_INTEGERS = [f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)]
_TYPES = {"double": "float64", "single": "float32", "logical": "bool"} | {t: t for t in _INTEGERS}
_MODELS = ("ktensor", "ttensor")


def read_mat(path: Path, variable: str | None = None) -> Any:
    """Read one array of a .mat file. A field of a struct is named ``"struct.field"``."""
    if scipy.io.matlab.matfile_version(path)[0] < 2:
        return load_variable(dict(_classic_variables(path)), variable)
    import h5py

    with h5py.File(path, "r") as file:
        return load_variable(dict(_hdf5_variables(file)), variable)


def _classic_variables(path: Path) -> Named:
    def load(name: str, shape: tuple[int, ...], kind: str) -> Any:
        if kind in _TYPES and kind != "logical":  # A logical array may be sparse.
            require_room(shape, np.dtype(_TYPES[kind]).itemsize)
        return _as_declared(scipy.io.loadmat(path, variable_names=[name])[name], kind)

    try:
        contents = scipy.io.whosmat(path)
    except TypeError:  # It cannot list a string, table or datetime, which loadmat passes over.
        for name, node in scipy.io.loadmat(path).items():
            if not name.startswith("__"):
                yield from _loaded_variables(name, node)
        return
    for name, shape, kind in contents:
        if name.startswith("__"):
            continue
        if kind in ("struct", "object"):
            yield from _loaded_variables(name, load(name, shape, kind))
        elif kind in _TYPES or kind == "sparse":
            yield name, Variable(shape, partial(load, name, shape, kind))
        else:
            yield name, _unreadable(kind)


def _loaded_variables(name: str, node: Any) -> Named:
    if isinstance(node, scipy.io.matlab.MatlabOpaque):
        yield name, _unreadable("string, table or other object")
        return
    if not node.dtype.names or node.size != 1:
        refusal = "a cell array" if node.dtype.kind == "O" else type_refusal(node.dtype)
        yield name, Variable(node.shape, partial(_as_declared, node, "double"), refusal)
        return
    kind, fields = getattr(node, "classname", "struct"), node.flat[0]
    if kind in ("tensor", "sptensor", *_MODELS):
        yield name, _toolbox_variable(kind, lambda field: _as_declared(fields[field], "double"))
    else:
        for field in node.dtype.names:
            yield from _loaded_variables(f"{name}.{field}", fields[field])


def _as_declared(array: Any, kind: str) -> Any:
    """Undo MATLAB's habit of storing whole doubles in the smallest integer type."""
    if scipy.sparse.issparse(array):
        return _checked(scipy.sparse.csc_array(array))
    return array.astype(_TYPES[kind]) if array.dtype.kind in "iu" else array


def _hdf5_variables(group: Any, prefix: str = "") -> Named:
    for key, node in group.items():
        if key.startswith("#"):
            continue
        name, is_group = prefix + key, hasattr(node, "keys")
        kind = np.bytes_(node.attrs.get("MATLAB_class", "double")).decode()
        if "MATLAB_sparse" in node.attrs:
            shape = (int(node.attrs["MATLAB_sparse"]), len(node["jc"]) - 1)
            refusal = type_refusal(node["data"].dtype) if "data" in node else None
            yield name, Variable(shape, partial(_hdf5_sparse, node, shape), refusal)
        elif is_group and kind in ("tensor", "sptensor", *_MODELS):
            yield name, _toolbox_variable(kind, partial(_hdf5_field, node))
        elif is_group:
            yield from _hdf5_variables(node, f"{name}.")
        elif kind in _TYPES:
            shape = (0, 0) if node.attrs.get("MATLAB_empty") else node.shape[::-1]
            yield name, Variable(shape, partial(_hdf5_field, group, key), type_refusal(node.dtype))
        else:
            yield name, _unreadable(kind)


def _hdf5_field(group: Any, key: str) -> np.ndarray:
    """Load a dense array; v7.3 stores it with its axes reversed."""
    dataset = group[key]
    if dataset.attrs.get("MATLAB_empty"):
        return np.empty((0, 0))
    require_room(dataset.shape[::-1], dataset.dtype.itemsize)
    return dataset[...].T


def _hdf5_sparse(group: Any, shape: tuple[int, int]) -> Any:
    if "data" not in group:
        return scipy.sparse.csc_array(shape)
    require_memory(16 * group["data"].size, "the sparse matrix")
    parts = tuple(group[part][...] for part in ("data", "ir", "jc"))
    return _checked(scipy.sparse.csc_array(parts, shape=shape))


def _checked(matrix: Any) -> Any:
    matrix.check_format()
    return matrix


def _toolbox_variable(kind: str, field: Callable[[str], np.ndarray]) -> Variable:
    if kind in _MODELS:
        return Variable((), refusal=f"a {kind}, which is a fitted model and not data")
    shape = tuple(int(size) for size in field("size").ravel())

    def load() -> Any:
        if kind == "tensor":
            return field("data").reshape(shape, order="F")
        from ntdlab.io.coordinates import sparse_tensor

        cells = field("subs").reshape(-1, len(shape)).T.astype(np.int64) - 1
        return sparse_tensor(cells, field("vals").ravel(), shape)

    return Variable(shape, load)


def _unreadable(kind: str) -> Variable:
    if kind == "char":
        return Variable((), refusal="text, not numbers")
    return Variable((), refusal=f"a MATLAB {kind}; save its numbers as a plain array")
