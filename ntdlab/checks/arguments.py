"""Checks of single arguments, each with an error that names the argument."""

from collections.abc import Collection
from math import inf, isfinite
from numbers import Integral, Real
from typing import Any

import numpy as np


def choice(value: Any, name: str, choices: Collection[str]) -> str:
    """Return ``value`` in lower case, which must be one of ``choices``."""
    if not isinstance(value, str):
        raise TypeError(f"{name} must be one of {', '.join(choices)}; got {value!r}")
    if value.lower() not in choices:
        raise ValueError(f"unknown {name} {value!r}; choose from {', '.join(choices)}")
    return value.lower()


def flag(value: Any, name: str) -> bool:
    """Return ``value``, which must be True or False."""
    if not isinstance(value, bool | np.bool_):
        raise TypeError(f"{name} must be True or False, got {value!r}")
    return bool(value)


def whole_number(value: Any, name: str, least: int = 0) -> int:
    """Return ``value``, which must be an integer of at least ``least``."""
    if isinstance(value, bool) or not isinstance(value, Integral):
        raise TypeError(f"{name} must be an integer, got {value!r}")
    if int(value) < least:
        raise ValueError(f"{name} must be at least {least}, got {value}")
    return int(value)


def number(value: Any, name: str, least: float = 0, most: float = inf) -> float:
    """Return ``value``, which must be a finite number in ``[least, most]``."""
    if isinstance(value, bool) or not isinstance(value, Real):
        raise TypeError(f"{name} must be a number, got {value!r}")
    if not (isfinite(value) and least <= float(value) <= most):
        limits = f"in [{least:g}, {most:g}]" if most < inf else f"finite and at least {least:g}"
        raise ValueError(f"{name} must be {limits}, got {value}")
    return float(value)


def as_mode(value: Any, order: int, name: str = "mode") -> int:
    """Return ``value`` as a mode of data with ``order`` modes; negative counts from the end."""
    if not -order <= whole_number(value, name, least=-(1 << 62)) < order:
        raise ValueError(f"{name} must be a mode from 0 to {order - 1}, got {value}")
    return int(value) % order


def nonnegative_array(value: Any, name: str) -> np.ndarray:
    """Return ``value`` as an array, which must be finite and nonnegative."""
    if hasattr(value, "detach"):  # a torch tensor, perhaps on a device
        value = value.detach().cpu()
    array = np.asarray(value.get() if hasattr(value, "__cuda_array_interface__") else value)
    if array.dtype.kind not in "biuf":
        raise TypeError(f"{name} must be an array of real numbers, got {array.dtype}")
    if not (np.isfinite(array).all() and (array >= 0).all()):
        raise ValueError(f"{name} must be finite and nonnegative")
    return array
