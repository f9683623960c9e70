"""`read`: hand a file to the reader of its format."""

import inspect
import os
from collections.abc import Callable, Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

from ntdlab.io.errors import OptionError, located

AUDIO_SUFFIXES = (".wav", ".flac", ".aif", ".aiff", ".ogg", ".opus", ".mp3", ".au", ".caf", ".w64")
_TEXT = tuple(
    f".{name}{end}" for end in ("", ".gz") for name in ("csv", "tsv", "txt", "dat", "asc")
)
_SHEETS, _PARQUET, _TIFF = (".xlsx", ".xlsm"), (".parquet", ".pq"), (".tif", ".tiff")
_PICTURES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".webp", ".pgm", ".ppm", ".pnm", ".pbm")
_READERS = {
    (".npy",): "arrays.read_npy",
    (".npz",): "arrays.read_npz",
    (".mat",): "matlab.read_mat",
    (".h5", ".hdf5", ".hdf", ".he5", ".h5ad"): "hierarchies.read_hdf5",
    (".nc", ".nc4", ".cdf"): "hierarchies.read_netcdf",
    (".zarr",): "hierarchies.read_zarr",
    (".mtx", ".mtx.gz"): "coordinates.read_mtx",
    (".tns", ".tns.gz"): "coordinates.read_tns",
    _TEXT: "tables.read_text",
    _SHEETS: "tables.read_xlsx",
    _PARQUET: "tables.read_parquet",
    _TIFF: "images.read_tiff",
    _PICTURES: "images.read_image",
    (".hdr",): "scans.read_envi",
    (".nii", ".nii.gz"): "scans.read_nifti",
    AUDIO_SUFFIXES: "sounds.read_sound",
}
_SAMPLES = {
    "tables": _TEXT + _SHEETS + _PARQUET,
    "images": _TIFF + _PICTURES,
    "recordings": AUDIO_SUFFIXES,
}
_TABLE_COLUMNS = ("index", "value", "repeated", "similar", "absent", "row_labels", "drop")


def read(
    path: str | os.PathLike[str],
    *,
    variable: str | None = None,
    lazy: bool | None = None,
    index: str | int | Sequence[str | int] | None = None,
    value: str | int | Sequence[str | int] | None = None,
    repeated: str | None = None,
    similar: str | None = None,
    absent: str | None = None,
    header: bool | int | None = None,
    row_labels: bool | int | str | Sequence[str | int] | None = None,
    drop: str | int | Sequence[str | int] | None = None,
    skip_rows: int | None = None,
    sheet: str | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
    first_index: int | None = None,
    order: str | None = None,
    pattern: str | None = None,
    bad_bands: bool | None = None,
    window: float | None = None,
    hop: float | None = None,
    max_frequency: float | None = None,
) -> Any:
    """Read a data file, or a folder with a file per sample, into something that `decompose` takes.

    An option left at None is taken from the file; where the file is ambiguous, the error names
    the option that settles it. Nothing is unpickled.

    Args:
        path: An array file, a table, an image, a recording, a single-cell matrix or a folder.
        variable: The array to read, where the file holds several; an AnnData's layer.
        lazy: Leave the array on disk, where the format allows. By default, only if it is too large.
        index: A long table's index columns, one per mode, by name or by position from 0.
        value: A long table's value column. Without one, rows are counted; several add a mode.
        repeated: "sum", "mean" or "count", for rows of a long table that name the same cell.
        similar: "merge" or "keep", for a long table's labels that differ only as in letter case.
        absent: Whether the cells for which a long table has no row are "zero" or "missing".
        header: Whether the first row holds column labels, or how many rows do.
        row_labels: Whether a matrix's first column holds row labels, how many do, or their names.
        drop: Columns to leave out of a matrix, such as remarks.
        skip_rows: The number of rows above the table.
        sheet: The worksheet, where a workbook holds several.
        separator: The character between the cells of a text table.
        decimal: The decimal mark, "." or ",".
        encoding: A text table's encoding, if it is not UTF-8.
        first_index: Whether a .tns file counts from 0 or from 1.
        order: Whether a .tns ``matrix`` lists its values by "rows" or by "columns".
        pattern: Which of a folder's files to read, such as "*.csv".
        bad_bands: Keep the bands that an ENVI header marks as bad.
        window: The seconds in each frame of a recording's spectrogram; 0.5 by default.
        hop: The seconds between those frames; 0.1 by default.
        max_frequency: The highest frequency to keep, in Hz; by default, the whole band.

    Returns:
        An ndarray, a SciPy sparse array, a ``sparse.COO``, a DataFrame (a labelled matrix), a
        DataArray (anything else with labels), or, when lazy, a memmap, h5py or Zarr array.

    Raises:
        ValueError: The file is damaged, ambiguous or too large for memory; the message names it.
            An `OptionError` also carries the options that settle the matter.
    """
    options = {name: given for name, given in locals().items() if given is not None}
    file = Path(options.pop("path")).expanduser()
    if not file.exists():
        raise FileNotFoundError(f"There is no file or folder {file}")
    return _read(file, options, f"Cannot read {file}")


def _read(path: Path, options: dict[str, Any], place: str) -> Any:
    """Read a file or folder, with ``place`` before the text of any error."""
    try:
        if path.is_file() and not path.stat().st_size:
            raise ValueError("the file is empty")
        reader = _reader(path)
        return reader(path, **_accepted(reader, options))
    except ValueError as error:
        raise located(error, place) from error
    except (PermissionError, ImportError, MemoryError, Warning):
        raise
    except Exception as error:  # Each format's library has its own exceptions.
        raise ValueError(
            f"{place}: the reader of {path.suffix or 'this format'} stopped with "
            f"{type(error).__name__}: {error}. Check that it is whole, and in that format"
        ) from error


def _accepted(reader: Callable[..., Any], options: dict[str, Any]) -> dict[str, Any]:
    """Return ``options``, having refused any that the reader would not heed."""
    accepted = list(inspect.signature(reader).parameters)[1:]
    if "options" in accepted:
        return options
    if "columns" in accepted:
        accepted[-1:] = _TABLE_COLUMNS
    options = {k: given for k, given in options.items() if k in accepted or k != "lazy" or given}
    if unused := [name for name in options if name not in accepted]:
        taken = ", ".join(f"{{{name}}}" for name in accepted) or "no options"
        raise OptionError(
            f"this format has no {unused[0]}",
            f"{{{unused[0]}}}= does not apply, and it takes {taken}",
        )
    return options


def _reader(path: Path) -> Callable[..., Any]:
    name = next((n for ends, n in _READERS.items() if path.name.lower().endswith(ends)), None)
    if path.is_dir() and name not in ("hierarchies.read_zarr", "tables.read_parquet"):
        if any((path / marker).exists() for marker in ("zarr.json", ".zgroup", ".zarray")):
            name = "hierarchies.read_zarr"
        elif any(path.glob("*matrix.mtx*")):
            name = "single_cell.read_tenx_folder"
        else:
            return _read_folder
    elif (name is None or path.suffix.lower() == ".dat") and (
        path.with_suffix(".hdr").exists() or Path(f"{path}.hdr").exists()
    ):
        name = "scans.read_envi"
    if name is None:
        raise ValueError(
            f"{path.suffix or 'a name without a suffix'} is not a known format. If it is a text "
            "table, end its name in .txt. Otherwise load it with its own library and pass the "
            f"array, or save it as one of {', '.join(ends[0] for ends in _READERS)}"
        )
    if name == "tables.read_text" and _function("coordinates.is_toolbox_text")(path):
        name = "coordinates.read_tns"
    return _function(name)


def _function(name: str) -> Callable[..., Any]:
    module, function = name.split(".")
    return getattr(import_module(f".{module}", __package__), function)


def _read_folder(folder: Path, pattern: str | None = None, **options: Any) -> Any:
    from ntdlab.io import folders

    kind, names = folders.sample_files(folder, _SAMPLES, pattern)
    if kind == "recordings":
        options = _accepted(_function("sounds.read_sound"), options)
        return _function("sounds.read_sounds")([folder / name for name in names], **options)
    if "index" in options:
        options = {"absent": "missing"} | options
    stack = folders.stack_images if kind == "images" else folders.stack_tables
    return stack(names, lambda name: _read(folder / name, options, name))
