"""Text files of coordinates and values: Matrix Market and the three kinds of .tns."""

import gzip
import math
import re
from collections.abc import Sequence
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from ntdlab.checks.memory import require_memory
from ntdlab.io.errors import OptionError
from ntdlab.io.variables import require_real, require_room

_COMMENTS = ("#", "%")
_GENTEN_FLAGS = {"indices-start-at-zero": 0, "indices-start-at-one": 1}


def read_mtx(path: Path) -> Any:
    """Read a Matrix Market file as a SciPy COO array, or as an ndarray if it is stored dense."""
    import scipy.io
    import scipy.sparse

    rows, columns, entries, layout, field, symmetry = scipy.io.mminfo(path)
    if layout == "array":
        require_room((rows, columns))
        diagonal = -rows if symmetry == "skew-symmetric" else rows
        entries = entries if symmetry == "general" else (entries + diagonal) // 2
    _check_entries(path, field, entries)
    if layout == "array":
        return require_real(scipy.io.mmread(path))
    copies = 1 if symmetry == "general" else 2
    require_memory(24 * copies * entries, f"a matrix of {entries:,} entries")
    return require_real(scipy.sparse.coo_array(scipy.io.mmread(path)))


def read_tns(path: Path, first_index: int | None = None, order: str | None = None) -> Any:
    """Read a FROSTT (no header), ParTI (order and shape first) or Tensor Toolbox .tns file."""
    if first_index not in (None, 0, 1):
        raise OptionError(f"{first_index!r} is no first index", "{first_index} is 0 or 1")
    if order not in (None, "rows", "columns"):
        raise OptionError(f"{order!r} is no order", "{order} is 'rows' or 'columns'")
    with _open(path) as file:
        lines = ((number, line.split()) for number, line in enumerate(file, 1))
        filled = (line for line in lines if line[1] and not line[1][0].startswith(_COMMENTS))
        head = list(islice(filled, 5))
    if not head:
        raise ValueError("it holds no entries")
    kind, shape, count, header_lines = _tns_header([words for _, words in head])
    if kind in ("tensor", "matrix"):
        require_room(shape)
    else:
        require_memory(10 * text_size(path), "the sparse tensor")
    table = np.empty((0, len(shape) + 1))
    if len(head) > header_lines:
        table = _numbers(path, skip=head[header_lines][0] - 1)
    found = table.size if kind in ("tensor", "matrix") else len(table)
    if count is not None and found != count:
        raise ValueError(f"it is truncated or damaged: {count:,} entries declared, {found:,} found")
    if kind == "matrix" and order is None and table.shape != shape and min(shape) > 1:
        raise OptionError(
            "a matrix with one value per line is ambiguous",
            "give {order}='rows' if pyttb wrote it, or {order}='columns' if MATLAB did",
        )
    if kind in ("tensor", "matrix"):
        return table.reshape(shape, order="F" if kind == "tensor" or order == "columns" else "C")
    if first_index is None:
        first_index = _GENTEN_FLAGS.get(head[0][1][-1].lower())
    if first_index is None and shape and len(table) and ".tns" not in path.name.lower():
        cells = table[:, : len(shape)]
        if cells.min() > 0 and (cells < shape).all():
            raise OptionError(
                "its indices could count from 0 or from 1",
                "give {first_index}=0 if GenTen wrote it, or {first_index}=1 if MATLAB did",
            )
    return _from_entries(table, shape, first_index)


def is_toolbox_text(path: Path) -> bool:
    """Whether a text file starts with the keyword and order of GenTen or the Tensor Toolbox."""
    with _open(path) as file:
        start = file.read(80)
    return bool(re.match(r"((sp|k)?tensor|matrix)( indices\S+)?\s*\n\s*\d+\s*\n", start))


def text_size(path: Path) -> int:
    """Return the size in bytes of a text file; gzip records it modulo 4 GiB."""
    size = path.stat().st_size
    if path.suffix.lower() != ".gz":
        return size
    with path.open("rb") as file:
        file.seek(max(size - 4, 0))
        recorded = int.from_bytes(file.read(), "little")
    # A truncated file ends in arbitrary bytes, and tables seldom shrink more than twentyfold.
    return min(max(recorded, size), 20 * size)


def sort_cells(
    cells: Sequence[np.ndarray] | np.ndarray, shape: tuple[int, ...]
) -> tuple[np.ndarray, np.ndarray]:
    """Return the C order of (order, n) ``cells``, and where in it each distinct cell starts."""
    if math.prod(shape) < 2**63:
        flat = np.zeros(len(cells[0]), np.min_scalar_type(-math.prod(shape) - 1))
        for indices, size in zip(cells, shape, strict=True):
            flat *= size
            flat += indices
        order = np.argsort(flat, kind="stable" if (flat[1:] >= flat[:-1]).all() else None)
        del flat
    else:
        order = np.lexsort(cells[::-1])
    order = order.astype(np.min_scalar_type(-len(order) - 1))
    changes = np.zeros(len(order), bool)
    changes[:1] = True
    for indices in cells:
        ordered = indices[order]
        changes[1:] |= ordered[1:] != ordered[:-1]
    return order, np.flatnonzero(changes).astype(order.dtype)


def sorted_tensor(
    cells: np.ndarray, values: np.ndarray, shape: tuple[int, ...], fill: float | None = None
) -> Any:
    """Wrap distinct cells in C order as a ``sparse.COO``, keeping explicit zeros and NaN."""
    import sparse

    return sparse.COO(
        cells, values, shape=shape, sorted=True, has_duplicates=False, fill_value=fill
    )


def sparse_tensor(cells: np.ndarray, values: np.ndarray, shape: tuple[int, ...]) -> Any:
    """Build a ``sparse.COO`` from (order, n) 0-based ``cells``, adding up repeated ones."""
    for mode, (indices, size) in enumerate(zip(cells, shape, strict=True)):
        if indices.size and not 0 <= indices.min() <= indices.max() < size:
            entry = np.flatnonzero((indices < 0) | (indices >= size))[0] + 1
            raise ValueError(f"entry {entry:,} lies outside the shape {shape}, in mode {mode}")
    order, starts = sort_cells(cells, shape)
    totals = np.add.reduceat(values[order], starts)
    return sorted_tensor(cells.take(order[starts], axis=1), totals, shape)


def _open(path: Path) -> Any:
    opener: Any = gzip.open if path.suffix.lower() == ".gz" else open
    return opener(path, "rt", encoding="utf-8-sig", errors="replace")


def _check_entries(path: Path, field: str, declared: int) -> None:
    """SciPy reads "1,5" as 1, and pads a symmetric matrix that is cut short with zeros."""
    allowed = "0123456789+- \t\n" + ("" if "integer" in field else ".eEnNaAiIfFtTyY")
    with _open(path) as file:
        next(line for line in file if line.strip() and not line.lstrip().startswith("%"))
        found = 0
        while block := file.read(1 << 22) + file.readline():
            found += sum(1 for line in block.splitlines() if line.strip())
            if stray := block.translate(str.maketrans("", "", allowed)):
                raise ValueError(f"{stray[0]!r} cannot be part of its {field} entries")
    if found < declared:
        raise ValueError(f"it is truncated: {declared:,} entries declared, {found:,} found")


def _numbers(path: Path, skip: int) -> np.ndarray:
    # NumPy parses much faster when given a path and a single comment character.
    try:
        return np.loadtxt(path, skiprows=skip, ndmin=2, encoding="utf-8-sig")
    except ValueError as error:
        cause = str(error).split("; use `usecols`")[0]
        raise ValueError(
            f"an entry is truncated, or is not indices and a value: {cause}"
        ) from error


def _tns_header(head: list[list[str]]) -> tuple[str, tuple[int, ...], int | None, int]:
    """Return the kind, the declared shape and entry count, and the header's number of lines."""
    kind = head[0][0].lower()
    if kind in ("ktensor", "ttensor"):
        raise ValueError(f"it holds a {kind}, which is a fitted model and not data")
    keyword = kind in ("tensor", "sptensor", "matrix")
    if not keyword and len(head[0]) > 2:
        return "sptensor", (), None, 0
    try:
        order, *count = map(int, head[keyword])
        shape = tuple(map(int, head[keyword + 1]))
        if kind == "sptensor":
            count = [int(head[3][0])]
    except (ValueError, IndexError):
        order, shape = -1, ()
    if len(shape) != order or min(shape) < 1:
        raise ValueError(
            f"it starts with {' '.join(head[0])!r}, but not with a header (order, then shape) or "
            "an entry (indices and a value, between spaces)"
        )
    if kind in ("tensor", "matrix"):
        return kind, shape, math.prod(shape), 3
    return "sptensor", shape, count[0] if count else None, 4 if keyword else 2


def _from_entries(table: np.ndarray, shape: tuple[int, ...], first_index: int | None) -> Any:
    indices = table[:, :-1].T
    if shape and len(indices) != len(shape):
        raise ValueError(f"its shape is {shape}, but its entries have {len(indices)} indices")
    with np.errstate(invalid="ignore"):
        cells = indices.astype(np.int64, order="C")
    if (wrong := (cells != indices) | (cells < 0)).any():
        entry = wrong.any(axis=0).argmax()
        raise ValueError(f"entry {entry + 1:,} has the indices {indices[:, entry].tolist()}")
    largest = cells.max(axis=1, initial=0)
    first = cells.min(axis=1, initial=1)  # SPLATT's rule: a mode counts from 0 if it has a 0.
    if first_index is not None:
        first[:] = first_index
    elif shape and not first.all() and (largest < shape).all():
        first[:] = 0
    cells -= first[:, None]
    return sparse_tensor(cells, table[:, -1], shape or tuple((largest - first + 1).tolist()))
