"""Choose one array from a file that holds several, before any is loaded."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from ntdlab.checks.memory import TooLargeError, require_memory
from ntdlab.io.errors import OptionError
from ntdlab.io.report import listed, note

CHOOSE = "choose one with {variable}="
STREAM_ADVICE = "A .npy, HDF5, NetCDF or Zarr array can stay on disk, with lazy=True."


@dataclass(frozen=True)
class Variable:
    """An array in a file: its shape, and either a way to load it or why it cannot be data."""

    shape: tuple[int, ...]
    load: Callable[[], Any] = lambda: None
    refusal: str | None = None


def load_variable(variables: Mapping[str, Variable], name: str | None) -> Any:
    """Load ``name``, or else the only numeric array with two or more axes longer than one."""
    if name is None:
        candidates = {
            key: each
            for key, each in variables.items()
            if not each.refusal and sum(size > 1 for size in each.shape) > 1
        }
        if len(candidates) > 1:
            raise OptionError("it holds several arrays", CHOOSE, _listing(candidates))
        if not candidates:
            raise ValueError(f"it holds no matrix or tensor. It has: {_listing(variables)}")
        [name] = candidates
        if others := [key for key in variables if key != name]:
            note(f"Read the variable {name!r}; the file also holds {listed(others)}.")
    if (chosen := variables.get(name.lstrip("/"))) is None:
        raise OptionError(f"it has no variable {name!r}", CHOOSE, _listing(variables))
    if chosen.refusal:
        raise ValueError(f"{name} holds {chosen.refusal}")
    return require_real(chosen.load())


def type_refusal(dtype: np.dtype) -> str | None:
    """Say why an array of this type cannot be data, or return None if it can."""
    if dtype.kind in "biuf":
        return None
    if dtype.kind == "c" or dtype.names == ("real", "imag"):
        return "complex numbers; save their magnitudes instead"
    if dtype.metadata:  # HDF5's strings of any length
        return "text, not numbers"
    if dtype.kind == "O":
        return "objects, which are never unpickled; save a numeric array instead"
    return f"{'text' if dtype.kind in 'SUT' else dtype}, not numbers"


def require_real(array: Any) -> Any:
    """Return ``array`` if it holds real numbers."""
    if hasattr(array, "dtype") and (refusal := type_refusal(array.dtype)):
        raise ValueError(f"the array holds {refusal}")
    return array


def require_room(shape: tuple[int, ...], itemsize: int = 8, advice: str = "") -> None:
    """Refuse a dense array that memory cannot hold."""
    require_memory(math.prod(map(int, shape)) * itemsize, f"an array of shape {shape}", advice)


def stays_on_disk(array: Any, lazy: bool | None) -> bool:
    """Whether to stream ``array``; by default, unless a fit's float64 copy has room beside it."""
    if lazy:
        return True
    try:
        require_room(array.shape, array.dtype.itemsize + (8 if lazy is None else 0), STREAM_ADVICE)
    except TooLargeError:
        if lazy is None:
            return True
        raise
    return False


def _listing(variables: Mapping[str, Variable]) -> str:
    entries = [
        f"{name} [{each.refusal}]" if each.refusal else f"{name} {each.shape}"
        for name, each in variables.items()
    ]
    return ", ".join(entries) or "nothing"
