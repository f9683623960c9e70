"""Match a labelled start or dictionary to the data by label, and keep its columns' names."""

from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from ..models import Dictionary, Model, Templates
from ..storage.labels import Labelled, Mode, aligned, modes_of, unlabel

Names = dict[int, Any]
"""A pandas Index by mode."""


def matched_structure(structure: Any, modes: tuple[Mode, ...]) -> tuple[Any, Names, Names]:
    """Return ``structure`` in the data's order, the components it names, and the atoms."""
    if not isinstance(structure, Mapping):
        return structure, {}, {}
    matched, components, atoms = dict(structure), dict[int, Any](), dict[int, Any]()
    for key, kind in structure.items():
        if isinstance(kind, Dictionary | Templates) and (n := _mode_of(key, modes)) is not None:
            array, names = _matched(kind.array, modes[n], f"structure[{key!r}]")
            matched[key] = replace(kind, array=array)
            if names is not None:
                (atoms if isinstance(kind, Dictionary) else components)[n] = names
    return matched, components, atoms


def matched_start(
    init: Any, model: Model, modes: tuple[Mode, ...], components: Names, atoms: Names
) -> tuple[Any, Names]:
    """Return ``init`` with its factors in the data's order, and ``components`` with its names."""
    if isinstance(init, tuple | list) and len(init) == 2 and isinstance(init[1], tuple | list):
        blocks: Any = {**dict(enumerate(init[1])), "core": init[0]}
        blocks, components = matched_start(blocks, model, modes, components, atoms)
        return (blocks.pop("core"), list(blocks.values())), components
    components = dict(components)
    is_by_block = isinstance(init, Mapping) and not hasattr(init, "factors")  # not TensorLy's
    for key, block in init.items() if is_by_block else ():
        if (own := modes_of(block)) is None:
            continue
        if (n := _mode_of(key, modes)) is None or len(own) != 2:  # a core, with any whole modes
            named = {mode.name: mode for mode in modes}
            wanted = tuple(named.get(mode.name, mode) for mode in own)
            init = {**init, key: unlabel(aligned(block, wanted, f"init's {key}", spare=True))[0]}
            continue
        rows = Mode("atom", atoms.get(n)) if n in model.structure else modes[n]
        array, names = _matched(block, rows, what := f"init's factor {key!r}")
        if names is not None:
            known = next(iter(components.values()), names) if model.is_cp else names
            table = Labelled(array, (Mode("row"), Mode("component", names)))
            array = unlabel(aligned(table, (Mode("row"), Mode("component", known)), what))[0]
            components[n] = known
        init = {**init, key: array}
    if model.is_cp and components:  # All the modes share their components.
        components = dict.fromkeys(range(len(modes)), next(iter(components.values())))
    return init, components


def check_frozen_labels(
    fitted: tuple[Mode, ...], modes: tuple[Mode, ...], frozen: Collection[Any]
) -> None:
    """Refuse to hold an earlier fit's factor fixed over labels that it was not fitted to."""
    for n, (own, new) in enumerate(zip(fitted, modes, strict=False)):
        if n in frozen and own.labels is not None:
            aligned(Labelled(np.empty(len(own.labels)), (own,)), (new,), f"the frozen factor {n}")


def _mode_of(key: Any, modes: tuple[Mode, ...]) -> int | None:
    is_mode = isinstance(key, int | np.integer) and -len(modes) <= key < len(modes)
    return int(key) % len(modes) if is_mode else None


def _matched(table: Any, rows: Mode, what: str) -> tuple[Any, Any]:
    """Return a table's values in the order of ``rows``, and the names along its second axis."""
    array, own = unlabel(table)
    if own is None or len(own) < 2:
        return array, None
    if len(own) == 2 and _covers(own[1], rows) and not _covers(own[0], rows):
        array, own = array.T, own[::-1]
    first = own[0]._replace(name=rows.name)
    if _is_numbered(first) and not _covers(first, rows):
        first = Mode(rows.name)
    table = aligned(Labelled(array, (first, *own[1:])), (rows,), what, spare=True)
    return unlabel(table)[0], None if _is_numbered(own[1]) else own[1].labels


def _covers(own: Mode, wanted: Mode) -> bool:
    if own.labels is None or wanted.labels is None:
        return own.name == wanted.name and own.name not in ("row", "column")
    return bool(wanted.labels.to_flat_index().isin(own.labels.to_flat_index()).all())


def _is_numbered(mode: Mode) -> bool:
    """Whether a mode has no labels but its positions, as pandas gives by default."""
    return mode.labels is None or mode.labels.tolist() == list(range(len(mode.labels)))
