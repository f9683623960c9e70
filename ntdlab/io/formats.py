"""`read`: hand a file to the reader of its format."""

import inspect
import os
from collections.abc import Callable, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

from ntdlab.checks.memory import TooLargeError

_READERS = {
    ".npy": "arrays.read_npy",
    ".npz": "arrays.read_npz",
    ".mat": "matlab.read_mat",
    **dict.fromkeys([".h5", ".hdf5", ".hdf", ".h5ad"], "arrays.read_hdf5"),
    ".zarr": "arrays.read_zarr",
    **dict.fromkeys([".mtx", ".mtx.gz"], "coordinates.read_mtx"),
    **dict.fromkeys([".tns", ".tns.gz"], "coordinates.read_tns"),
    **dict.fromkeys([".csv", ".tsv", ".txt", ".csv.gz", ".tsv.gz", ".txt.gz"], "tables.read_text"),
    **dict.fromkeys([".xlsx", ".xlsm"], "tables.read_xlsx"),
    **dict.fromkeys([".parquet", ".pq"], "tables.read_parquet"),
}


def read(
    path: str | os.PathLike[str],
    *,
    variable: str | None = None,
    lazy: bool | None = None,
    index: str | int | Sequence[str | int] | None = None,
    value: str | int | Sequence[str | int] | None = None,
    repeated: str | None = None,
    similar: str | None = None,
    header: bool | None = None,
    row_labels: bool | str | None = None,
    drop: str | int | Sequence[str | int] | None = None,
    skip_rows: int | None = None,
    sheet: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    first_index: int | None = None,
    order: str | None = None,
) -> Any:
    """Read a data file, or a folder of images, into something that `decompose` takes.

    An option left at None is taken from the file; where the file is ambiguous, the error names
    the option that settles it. Nothing is unpickled.

    Args:
        path: .npy, .npz, .mat, HDF5, .zarr, .mtx, .tns, CSV, TSV, Parquet, xlsx or a folder.
        variable: The array to read, where the file holds several.
        lazy: Leave a .npy, HDF5 or Zarr array on disk. By default, only if it does not fit.
        index: A long table's index columns, one per mode, by name or by position from 0.
        value: A long table's value column. Without one, rows are counted; several add a mode.
        repeated: "sum", "mean" or "count", for rows of a long table that name the same cell.
        similar: "merge" or "keep", for a long table's labels that differ only as in letter case.
        header: Whether the first row holds column labels.
        row_labels: Whether a matrix's first column holds row labels, or the column that does.
        drop: Columns to leave out of a matrix, such as remarks.
        skip_rows: The number of rows above the table.
        sheet: The worksheet, where a workbook holds several.
        separator: The character between the cells of a text table.
        decimal: The decimal mark, "." or ",".
        encoding: A text table's encoding, if it is not UTF-8.
        first_index: Whether a .tns file counts from 0 or from 1.
        order: Whether a .tns ``matrix`` lists its values by "rows" or by "columns".

    Returns:
        An ndarray, a SciPy sparse array, a ``sparse.COO``, a DataFrame (a labelled matrix), a
        DataArray (a long table or images), or, when lazy, a memmap, h5py or Zarr array.

    Raises:
        ValueError: The file is damaged, ambiguous or too large for memory; the message names it.
    """
    options = {name: given for name, given in locals().items() if given is not None}
    file = Path(options.pop("path")).expanduser()
    if not file.exists():
        raise FileNotFoundError(f"There is no file or folder {file}")
    try:
        reader = _reader(file)
        accepted = list(inspect.signature(reader).parameters)[1:]
        if "lazy" not in accepted and not lazy:
            options.pop("lazy", None)
        if unused := [name for name in options if name not in accepted]:
            raise ValueError(
                f"{unused[0]}= does not apply to this format, which takes "
                f"{', '.join(accepted) or 'no options'}"
            )
        if file.is_file() and not file.stat().st_size:
            raise ValueError("the file is empty")
        return reader(file, **options)
    except TooLargeError as error:
        raise TooLargeError(f"Cannot read {file}: {error}") from None
    except (PermissionError, ImportError, MemoryError):
        raise
    except ValueError as error:
        raise ValueError(f"Cannot read {file}: {error}") from error
    except Exception as error:  # Each format's library has its own exceptions for a broken file.
        raise ValueError(
            f"Cannot read {file}: it is truncated, damaged or of another format "
            f"({type(error).__name__}: {error})"
        ) from error


def _reader(path: Path) -> Callable[..., Any]:
    names = [name for suffix, name in _READERS.items() if path.name.lower().endswith(suffix)]
    if not names and not path.is_dir():
        raise ValueError(
            f"{path.suffix or 'a name without a suffix'} is not a known format. "
            f"Give a folder of images or one of {', '.join(_READERS)}"
        )
    module, function = (names[0] if names else "images.read_images").split(".")
    return getattr(import_module(f".{module}", __package__), function)
