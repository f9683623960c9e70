"""The array vocabulary, and moving arrays between the host and the data's device."""

from typing import Any

import numpy as np

Array = Any
"""A NumPy array or, beside data on a device, any array of the array API."""

Key = int | str
"""The name of a block: a mode number, or ``"core"``."""

Blocks = dict[Key, Array]
"""Arrays by key. Neither the dict nor its arrays change once made; `Memo` relies on that."""

Split = tuple[tuple[int, ...], tuple[int, ...]]
"""The modes in two groups, which index the two sides of the tensor seen as a matrix."""

_ON_HOST = (np.ndarray, np.generic)


def namespace(array: Array) -> Any:
    """Return the array API namespace of ``array``."""
    if isinstance(array, _ON_HOST):
        return np
    from array_api_compat import array_namespace

    return array_namespace(array)


def beside(array: Array, like: Array) -> Array:
    """Return ``array`` in the library and on the device of ``like``."""
    if isinstance(like, np.ndarray):
        return as_host_array(array)
    from array_api_compat import device

    return namespace(like).asarray(array, device=device(like))


def to_host(array: Array) -> np.ndarray:
    """Return ``array`` as a NumPy array, copying it from its device if need be."""
    if isinstance(array, _ON_HOST):
        return np.asarray(array)
    from array_api_compat import is_cupy_array, is_torch_array, to_device

    if is_torch_array(array) or is_cupy_array(array):  # DLPack copies only in their newest releases
        return np.asarray(to_device(array, "cpu"))
    return np.from_dlpack(array, device="cpu")  # type: ignore[call-arg]


def is_foreign(array: Any) -> bool:
    """Whether this is an array of a library other than NumPy, such as torch or CuPy."""
    is_array = hasattr(array, "__dlpack__") and hasattr(array, "device")
    return is_array and not isinstance(array, _ON_HOST)


def as_host_array(value: Any) -> np.ndarray:
    """Return any array, or nested lists, as a NumPy array."""
    if not is_foreign(value):
        return np.asarray(value)
    return to_host(value.detach() if hasattr(value, "detach") else value)


def inner(a: Array, b: Array) -> float:
    """Return ``sum(a * b)`` for arrays of one shape, in their own precision."""
    if isinstance(a, np.ndarray):
        return float(np.vdot(a.T, b.T) if a.flags.f_contiguous else np.vdot(a, b))
    return float(namespace(a).sum(a * b))


def along(axis: int, index: Any) -> tuple[Any, ...]:
    """Return the subscript that applies ``index`` to ``axis`` and leaves the other axes whole."""
    return (*[slice(None)] * axis, index, ...)


def on_axis(vector: Array, axis: int, order: int) -> Array:
    """Return ``vector`` shaped to broadcast along this axis of an array of this ``order``."""
    return vector.reshape([-1 if n == axis else 1 for n in range(order)])


def as_rows(array: Array, axis: int) -> Array:
    """Return the row-major matrix that has a row for each slice along ``axis``."""
    rows = array.swapaxes(0, axis) if axis < 2 else np.moveaxis(array, axis, 0)
    return np.ascontiguousarray(rows).reshape(len(rows), -1)


def from_rows(rows: Array, like: Array, axis: int) -> Array:
    """Undo `as_rows`, in the layout and precision of ``like``."""
    array = np.empty_like(like)
    view = array.swapaxes(0, axis) if axis < 2 else np.moveaxis(array, axis, 0)
    view[...] = rows.reshape(view.shape)
    return array


def other_axes(order: int, axis: int) -> tuple[int, ...]:
    """Return every axis of an array of this ``order`` but ``axis``."""
    return tuple(n for n in range(order) if n != axis)
