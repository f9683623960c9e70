"""Match masks, weights and new samples to the data by label."""

import warnings
from typing import Any

import numpy as np

from ..checks.memory import require_memory
from .containers import is_from
from .labels import Labelled, Mode, aligned, modes_of, transposed, unlabel
from .sparse_input import is_sparse, listing


def matched_mask(mask: Any, modes: tuple[Mode, ...]) -> Any:
    """Return a mask or weights as a bare array, in the order of the data's labels.

    A Series, or a DataArray with only some of the modes, holds for all of the other modes.
    """
    own = modes_of(mask) or modes
    if len(own) < len(modes):
        places = [_place(mode, modes) for mode in own]
        if is_from(mask, "pandas", "Series"):
            mask = Labelled(mask.to_numpy(float), own)
        inner = tuple(
            mode._replace(labels=modes[n].labels) for mode, n in zip(own, places, strict=True)
        )
        array = np.transpose(matched_mask(mask, inner), np.argsort(places))
        return np.expand_dims(array, [n for n in range(len(modes)) if n not in places])
    array = unlabel(aligned(mask, modes, "the mask", spare=True))[0]
    return array.filled(0) if isinstance(array, np.ma.MaskedArray) else array


def _place(own: Mode, modes: tuple[Mode, ...]) -> int:
    """Return which of the data's modes has all its labels in ``own``, or else has its name."""
    found = [
        n
        for n, mode in enumerate(modes)
        if own.labels is not None and mode.labels is not None and mode.labels.isin(own.labels).all()
    ]
    if len(found) != 1:
        found = [n for n, mode in enumerate(modes) if mode.name == own.name]
    if len(found) != 1:
        raise ValueError(
            f"the mask runs along {own.name!r}, which matches no one mode by its labels "
            f"or name; name it as one of {[mode.name for mode in modes]}"
        )
    return found[0]


def with_labels_of(mask: Any, x: Any) -> Any:
    """Return the mask of ``x`` with the labels of ``x``, so that it follows any reordering."""
    if mask is None or (modes := modes_of(x)) is None:
        return mask
    mask, shape = matched_mask(mask, modes), (x.array if isinstance(x, Labelled) else x).shape
    return Labelled(mask if is_sparse(mask) else np.broadcast_to(mask, shape), modes)


def matched_samples(x: Any, mask: Any, modes: tuple[Mode, ...], mode: int) -> tuple[Any, Any]:
    """Return new slices of ``mode``, and their mask, with the features of ``modes``.

    Features that the new data lacks are missing, and those unknown to ``modes`` are left out;
    either draws a warning.
    """
    if (given := modes_of(x)) is None or len(given) != len(modes):
        return x, mask
    if (mask := with_labels_of(mask, x)) is not None:
        mask = unlabel(transposed(mask, modes))[0]
    array, found = unlabel(transposed(x, modes))
    own = list(found or ())
    for n, wanted in enumerate(modes):
        if n == mode or (positions := own[n].find(wanted, "the new data")) is None:
            continue
        _report(own[n], wanted, positions)
        array, own[n] = _rearranged(array, n, positions, np.nan), wanted
        mask = None if mask is None else _rearranged(mask, n, positions, 0)
    return Labelled(array, tuple(own)), mask


def _report(own: Mode, wanted: Mode, positions: np.ndarray) -> None:
    lacking, unknown = wanted.labels[positions < 0], own.labels.delete(positions[positions >= 0])
    if len(lacking) == len(positions):
        raise ValueError(
            f"the labels of the new data differ along {wanted.name!r}: it has "
            f"{unknown[:3].tolist()}, and the fit {lacking[:3].tolist()}"
        )
    sentences = [
        f"The new data {verb} along {wanted.name!r}, such as {labels[:3].tolist()}; {fate}."
        for labels, verb, fate in (
            (
                lacking,
                f"lacks {len(lacking):,} of the {len(positions):,} labels",
                "they are missing",
            ),
            (unknown, f"has {len(unknown):,} labels new to the fit", "they are left out"),
        )
        if len(labels)
    ]
    if sentences:
        warnings.warn(" ".join(sentences), stacklevel=5)


def _rearranged(array: Any, axis: int, positions: np.ndarray, fill: float) -> Any:
    """Return the slices at ``positions``, with a slice of ``fill`` for each -1."""
    lacking = positions < 0
    if not is_sparse(array):
        kept = np.asanyarray(array).take(positions, axis)
        if lacking.any():
            kept = kept.astype(np.result_type(kept.dtype, fill))
            kept[(slice(None),) * axis + (lacking,)] = fill
        return kept
    import sparse

    cells, values, background = listing(array)
    places = np.full(array.shape[axis], -1)
    places[positions[~lacking]] = np.flatnonzero(~lacking)
    cells[axis] = places[cells[axis]]
    shape = (*array.shape[:axis], len(positions), *array.shape[axis + 1 :])
    cells, values = cells[:, cells[axis] >= 0], values[cells[axis] >= 0]
    if lacking.any() and np.isnan(fill) and not np.isnan(background):
        gaps = (*shape[:axis], int(lacking.sum()), *shape[axis + 1 :])
        require_memory(
            60 * np.prod(gaps, dtype=float), "Listing the missing cells", "Take fewer samples."
        )
        added = np.indices(gaps, np.int32).reshape(len(shape), -1)
        added[axis] = np.flatnonzero(lacking)[added[axis]]
        cells, values = np.hstack([cells, added]), np.r_[values, np.full(added.shape[1], fill)]
    return sparse.COO(cells, values, shape=shape, fill_value=background)
