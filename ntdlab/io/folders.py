"""A folder with a file per sample, as one tensor."""

import re
from collections.abc import Callable, Mapping, Sequence
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ntdlab.io.errors import OptionError
from ntdlab.io.labels import natural_key, sort_labels
from ntdlab.io.report import listed, note
from ntdlab.io.variables import require_room
from ntdlab.storage.labels import modes_of

_CHOOSE = "choose the files with {pattern}=, such as '*.csv'"
_PROSE = re.compile(r"(?i)(read_?me|licen[cs]e)")


def sample_files(
    folder: Path, kinds: Mapping[str, tuple[str, ...]], pattern: str | None
) -> tuple[str, list[str]]:
    """Return the kind of file that is the data, given each kind's suffixes, and those files."""
    found = (path.relative_to(folder) for path in folder.rglob("*") if path.is_file())
    paths = [path for path in found if not any(part.startswith((".", "~$")) for part in path.parts)]
    names = sorted((path.as_posix() for path in paths), key=natural_key)
    wanted = [n for n in names if Path(n).match(pattern or "*") and not _PROSE.match(Path(n).name)]
    groups = {k: [n for n in wanted if n.lower().endswith(ends)] for k, ends in kinds.items()}
    kind = max(groups, key=lambda each: len(groups[each]))
    if not (chosen := groups[kind]):
        matching = f" that match {pattern!r}" * bool(pattern)
        raise ValueError(f"the folder holds no {' or '.join(kinds)}{matching}")
    if 3 * len(chosen) < 2 * sum(map(len, groups.values())):
        counts = ", ".join(f"{len(files):,} {each}" for each, files in groups.items() if files)
        raise OptionError(f"the folder holds several kinds of data: {counts}", _CHOOSE)
    if others := sorted(set(names) - set(chosen), key=natural_key):
        could_be_data = sum(map(len, groups.values())) > len(chosen)
        note(f"Read {len(chosen):,} {kind}, and left out {listed(others)}.", warn=could_be_data)
    return kind, chosen


def stack_images(names: Sequence[str], read: Callable[[str], xr.DataArray]) -> xr.DataArray:
    """Stack images that agree in size and type as (row, column[, ...], image)."""
    first = read(names[0])
    require_room((*first.shape, len(names)), first.dtype.itemsize)
    stack = np.empty((len(names), *first.shape), first.dtype)
    for position, name in enumerate(names):
        image = read(name) if position else first
        if (image.shape, image.dtype) != (first.shape, first.dtype):
            raise ValueError(
                f"the images differ: {names[0]} is {first.shape} {first.dtype}, "
                f"but {name} is {image.shape} {image.dtype}"
            )
        stack[position] = image.values
    coords = {**first.coords, "image": list(names)}
    return xr.DataArray(np.moveaxis(stack, 0, -1), coords, [*first.dims, "image"])


def stack_tables(names: Sequence[str], read: Callable[[str], Any]) -> xr.DataArray:
    """Stack tables by label as (sample, row, column). A cell that a sample lacks is NaN."""
    tables = [read(name) for name in names]
    if all(isinstance(table, pd.DataFrame) and table.shape[1] == 1 for table in tables):
        tables = [table.iloc[:, 0] for table in tables]  # a spectrum each, whatever its heading
    modes = [modes_of(table) or () for table in tables]
    axes = {
        mode.name: _union(mode.name, [each[n].labels for each in modes], names)
        for n, mode in enumerate(modes[0])
    }
    shape = (len(names), *map(len, axes.values()))
    require_room(shape)
    stack, measured = np.full(shape, np.nan), 0
    for sample, table, own in zip(stack, tables, modes, strict=True):
        places = [
            np.arange(len(axis)) if axis.equals(mode.labels) else axis.get_indexer(mode.labels)
            for axis, mode in zip(axes.values(), own, strict=True)
        ]
        sample[np.ix_(*places)] = table.to_numpy()
        measured += table.size
    if measured < stack.size:
        share = 1 - measured / stack.size
        note(f"The samples' labels differ, so {share:.1%} of the cells are missing.", share > 0.5)
    stems = [re.sub(r"\.\w+(\.gz)?$", "", name) for name in names]
    samples = stems if len(set(stems)) == len(stems) else list(names)
    dims = ["sample", *(f"{name}_" if name == "sample" else name for name in axes)]
    labels = [pd.Index(samples), *(axis.to_flat_index() for axis in axes.values())]
    return xr.DataArray(stack, [(d, np.asarray(x)) for d, x in zip(dims, labels, strict=True)])


def _union(mode: str, axes: list[pd.Index], names: Sequence[str]) -> pd.Index:
    """Return all the labels that the samples have along one mode."""
    if all(axis.equals(axes[0]) for axis in axes):
        return axes[0]
    everyone = reduce(pd.Index.append, axes)
    shared = everyone[everyone.duplicated()].unique()
    for name, axis in zip(names, axes, strict=True):
        if isinstance(axis, pd.RangeIndex):
            raise OptionError(
                f"the tables differ along {mode!r}, and {name} has no labels to line it up by",
                "give {header}=True or {row_labels}=True if it has them, or " + _CHOOSE,
            )
        if axis.has_duplicates:
            raise ValueError(f"{name} repeats the label {axis[axis.duplicated()].tolist()[0]!r}")
        if not axis.isin(shared).any() and everyone.dtype.kind not in "iufM":
            raise OptionError(f"{name} shares no label along {mode!r} with the others", _CHOOSE)
    union = everyone.unique()
    return sort_labels(union) if union.dtype.kind in "iufM" else union
