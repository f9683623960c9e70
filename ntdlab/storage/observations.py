"""From whatever the user passes to checked storage in safe units."""

from dataclasses import dataclass, replace
from math import frexp, inf, isinf, isnan, prod
from os import PathLike
from typing import Any

import numpy as np

from ..algebra.arrays import is_foreign, namespace
from ..checks.memory import require_memory
from .containers import is_on_disk
from .dense import Dense, Streamed, Tiled
from .entries import Entries
from .labels import Mode, is_from, unlabel
from .matching import matched_mask
from .sparse_input import as_entries, is_sparse
from .summary import Summary
from .tile import Preparation, Tile

Storage = Tiled | Entries

SAFE_EXPONENT = 24
"""Data whose peak is within this many powers of two of 1 is used as it is, without a copy."""
SCARCE = 0.15
"""Below this share of the cells, listing them beats a pass over all."""
DOMINANT, FEW = 1e-3, 0.1
"""Cells under this share of the peak keep four digits in float32, and their squares only one. That
matters when no more than a few of the nonzero cells, by this share, are larger."""


class NoSignalError(ValueError):
    """No cell of the data is both observed and nonzero."""


class NothingObservedError(NoSignalError):
    """Every cell of the data is missing."""


@dataclass(frozen=True)
class Observations:
    """Storage with what is known about it.

    Attributes:
        storage: The user's values over ``2 ** exponent``, and weights over ``heaviest``.
        summary: Statistics of the storage.
    """

    storage: Storage
    summary: Summary
    modes: tuple[Mode, ...]
    exponent: int = 0
    heaviest: float = 1.0
    absent: str = "zero"

    @property
    def n_missing(self) -> int:
        return prod(self.storage.shape) - int(self.summary.count) if self.storage.weighted else 0

    @property
    def is_sparse(self) -> bool:
        return isinstance(self.storage, Entries)

    @property
    def is_mostly_zeros(self) -> bool:
        """Whether this is a dense array whose nonzeros are better listed."""
        nonzeros = self.summary.count - self.summary.zeros
        return not self.storage.weighted and _worth_listing(self.storage, nonzeros)

    @property
    def has_dominant_cells(self) -> bool:
        """Whether the rounding of a few huge cells would, in float32, drown most of the others."""
        storage, summary = self.storage, self.summary
        few = FEW * (summary.count - summary.zeros)
        if storage.dtype != np.float32 or summary.mass**2 > few * summary.squares:
            return False
        assert isinstance(storage, Tiled)
        large = storage.collect(Tile.count_above, lambda _: DOMINANT * summary.peak)
        return sum(count for _, count in large) < few

    def in_double_precision(self) -> "Observations":
        """Return the same dense data, to be fitted in float64."""
        assert isinstance(self.storage, Tiled)
        storage = _within_memory(self.storage.prepared(dtype="float64"))
        return replace(self, storage=storage, summary=storage.summary())

    def with_zeros_unlisted(self) -> "Observations":
        """Return data that `is_mostly_zeros` as sparse data."""
        storage = self.storage
        assert isinstance(storage, Dense)
        _require_room_to_list(storage, self.summary.count - self.summary.zeros)
        where = np.nonzero(storage.tile.values)
        values = storage.tile.values[where].astype(float)
        return replace(
            self, storage=Entries(storage.shape, np.array(where, np.int32), values, None, 1.0)
        )

    def empty_slices(self) -> dict[int, np.ndarray]:
        """Return the indices of the slices with no observed cell, by mode."""
        seen = self.storage.observed_slices() if self.n_missing else []
        return {mode: np.flatnonzero(~flags) for mode, flags in enumerate(seen) if not flags.all()}


def as_array(x: Any) -> tuple[Any, tuple[Mode, ...]]:
    """Return ``x`` as an array of some kind with a valid shape, and its modes. No cell is read."""
    if isinstance(x, str | PathLike):
        raise TypeError(f"the data must be an array; for a file, pass ntdlab.read({str(x)!r})")
    x, modes = unlabel(x)
    if is_from(x, "torch", "Tensor"):
        x = x.detach()
    if not (is_sparse(x) or is_on_disk(x) or _is_dask(x) or is_foreign(x)):
        x = x if isinstance(x, np.ma.MaskedArray) else np.asarray(x)
        if x.dtype == object and x.ndim:
            x = x.astype(float)
    if not _is_real(x):
        raise TypeError(f"the data must be real numbers, got {x.dtype}")
    if any(isnan(size) for size in x.shape):
        raise ValueError("the Dask array's shape is unknown; call its compute_chunk_sizes() first")
    if len(x.shape) < 2:
        raise ValueError(
            f"the data needs at least two modes, got shape {tuple(x.shape)}; "
            "give a single sample a mode of size 1"
        )
    if not prod(x.shape):
        raise ValueError(f"the data is empty: its shape is {tuple(x.shape)}")
    return x, modes or tuple(Mode(f"mode {n}") for n in range(len(x.shape)))


def precision(x: Any) -> np.dtype[Any]:
    """Return float32 for data in single precision or less, and float64 for anything else."""
    small = "float16" in str(x.dtype) or "float32" in str(x.dtype) or str(x.dtype) == ">f4"
    return np.dtype(np.float32 if small else np.float64)


def as_data(
    x: Any, modes: tuple[Mode, ...], mask: Any = None, absent: str = "zero", rescale: bool = True
) -> Observations:
    """Check the values of ``x``, which `as_array` returned, and wrap them for the solver."""
    storage = _storage(x, mask := as_mask(mask, x, modes), absent)
    unit = 1.0
    if isinstance(storage, Tiled) and isinstance(mask, np.ndarray) and mask.dtype.kind == "f":
        # Weights may lie beyond the range of the data's precision.
        unit = unit if not 0 < (top := float(mask.max())) < inf else top
        storage = storage.prepared(heaviest=unit)
    summary = storage.summary()
    if isnan(summary.greatest):
        assert isinstance(storage, Tiled)
        summary = (storage := _within_memory(storage.prepared(has_nan=True))).summary()
    if not summary.count:
        raise NothingObservedError("every cell of the data is missing")
    if not summary.peak:
        raise NoSignalError("the data is all zeros, so there is nothing to decompose")
    if isinf(summary.peak):
        raise ValueError("the data contains infinity; mark such cells as missing, by NaN or mask")
    exponent, heaviest = frexp(summary.peak)[1], unit * summary.heaviest
    exponent *= abs(exponent) > SAFE_EXPONENT
    changes: dict[str, Any] = {"exponent": exponent * rescale, "heaviest": heaviest}
    if exponent and not rescale and isinstance(storage, Tiled):
        changes["dtype"] = "float64"  # its squares would leave the range of float32
    if exponent or heaviest != unit:
        storage = _within_memory(storage.prepared(**changes))
        summary = storage.summary()
    exponent *= rescale
    return Observations(
        _listed_if_scarce(storage, summary), summary, modes, exponent, heaviest, absent
    )


def _storage(x: Any, mask: Any, absent: str) -> Storage:
    if is_sparse(x):
        return as_entries(x, mask, absent)
    if absent != "zero":
        raise ValueError("absent='missing' is for sparse data; use NaN or mask for dense data")
    if is_sparse(mask):
        mask = np.asarray(mask.todense())
    preparation = Preparation(precision(x).name, has_nan=isinstance(x, np.ma.MaskedArray))
    if _is_dask(x):
        from .distributed import Distributed

        return Distributed(x, mask, preparation)
    if is_on_disk(x):
        return Streamed(x, mask, preparation)
    if isinstance(x, np.ndarray) and mask is not None:
        mask = np.asarray(mask)
    return _within_memory(Dense(x, mask, preparation))


def as_mask(mask: Any, x: Any, modes: tuple[Mode, ...]) -> Any:
    """Return ``mask`` unlabelled, in the shape of ``x`` and the order of its labels."""
    if mask is None:
        return None
    mask, shape = matched_mask(mask, modes), tuple(x.shape)
    if not hasattr(mask, "shape"):
        mask = np.asarray(mask)
    if not _is_real(mask):
        raise TypeError(f"mask must be boolean or real weights, got {mask.dtype}")
    if tuple(mask.shape) == shape:
        return mask
    stretches = isinstance(mask, np.ndarray) and mask.ndim == len(shape)
    if not (stretches and all(a in (1, b) for a, b in zip(mask.shape, shape, strict=True))):
        raise ValueError(f"mask has shape {tuple(mask.shape)}, but the data has shape {shape}")
    if is_sparse(x):
        require_memory(prod(shape), "A dense mask over this sparse data", "Give a sparse mask.")
    return np.broadcast_to(mask, shape)


def _within_memory(storage: Any) -> Any:
    """Return ``storage``, having checked that any working copy of an array in memory fits."""
    if isinstance(storage, Dense) and isinstance(storage.source, np.ndarray):
        copied = storage.source.dtype != storage.dtype or storage.preparation.exponent
        if copied or storage.weighted:
            needed = prod(storage.shape) * (storage.dtype.itemsize + 1)
            require_memory(needed, "A working copy of the data", "Stream it from a file instead.")
    return storage


def _listed_if_scarce(storage: Storage, summary: Summary) -> Storage:
    """Return a dense array's observed cells as `Entries`, if there are few of them."""
    if not _worth_listing(storage, summary.count):
        return storage
    assert isinstance(storage, Dense)
    _require_room_to_list(storage, summary.count)
    tile = storage.tile
    assert tile.weights is not None
    where = np.nonzero(tile.weights)
    values, weights = (array[where].astype(float) for array in (tile.values, tile.weights))
    return Entries(storage.shape, np.array(where, np.int32), values, weights, 0.0)


def _worth_listing(storage: Storage, count: float) -> bool:
    on_host = isinstance(storage, Dense) and storage.tile.xp is np
    return on_host and count < SCARCE * prod(storage.shape)


def _require_room_to_list(storage: Storage, count: float) -> None:
    order = len(storage.shape)
    needed = count * (order + 1) * (4 * order + 16)
    require_memory(needed, "A list of this data's few cells", "Stream it from a file instead.")


def _is_dask(x: Any) -> bool:
    return is_from(x, "dask.array", "Array")


def _is_real(x: Any) -> bool:
    if isinstance(x.dtype, np.dtype):
        return x.dtype.kind in "biuf"
    return bool(namespace(x).isdtype(x.dtype, ("bool", "integral", "real floating")))
