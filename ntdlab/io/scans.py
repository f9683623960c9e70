"""ENVI cubes and NIfTI volumes."""

import warnings
from pathlib import Path
from typing import Any

import numpy as np

from ntdlab.checks.extras import import_extra
from ntdlab.io.gridded import labelled_array
from ntdlab.io.report import note
from ntdlab.io.variables import require_real


def read_envi(path: Path, lazy: bool | None = None, bad_bands: bool = False) -> Any:
    """Read an ENVI cube, given its header or its data, as (row, column, band)."""
    envi = import_extra("spectral.io.envi", "imaging")
    headers = [path.with_name(f"{path.name}.hdr"), path.with_suffix(".hdr"), path]
    header = next(each for each in headers if each.exists())
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Parameters with non-lowercase names")
        try:
            image = envi.open(header, None if path == header else path)
        except envi.EnviDataFileNotFoundError as error:
            raise ValueError("no data file of the same name lies beside this header") from error
    if not hasattr(image, "open_memmap"):
        return labelled_array(
            image.spectra, {}, ["spectrum", "band"], _bands(image) | {"spectrum": image.names}, lazy
        )
    needed = image.offset + image.sample_size * np.prod(image.shape, dtype=object)
    if (size := Path(image.filename).stat().st_size) < needed:
        raise ValueError(
            f"it is truncated: shape {image.shape} needs {needed:,} bytes, not {size:,}"
        )
    stored, fields = require_real(image.open_memmap(interleave="bip")), image.metadata
    packing = {"scale_factor": 1 / image.scale_factor} if image.scale_factor != 1 else {}
    if "data ignore value" in fields:
        packing["_FillValue"] = np.array(fields["data ignore value"], float).astype(stored.dtype)
    for key, plain in (("data gain values", 1), ("data offset values", 0)):
        if (np.array(fields.get(key, plain), float) != plain).any():
            note(f"The header's {key} were not applied.", warn=True)
    cube = labelled_array(stored, packing, ["row", "column", "band"], _bands(image), lazy)
    if not bad_bands and not (good := np.array(fields.get("bbl", [1]), float) != 0).all():
        note(
            f"Left out {np.sum(~good)} bands that are marked as bad; bad_bands=True keeps them.",
            warn=True,
        )
        return cube.isel(band=np.flatnonzero(good))
    return cube


def _bands(image: Any) -> dict[str, Any]:
    labels = image.bands.centers or image.metadata.get("band names")
    return {"band": labels} if labels else {}


def read_nifti(path: Path, lazy: bool | None = None) -> Any:
    """Read a NIfTI image as (x, y, z[, time]), with its slope and intercept applied."""
    image = import_extra("nibabel", "imaging").load(path)
    stored, header = require_real(image.dataobj), image.header
    dims = ["x", "y", "z", "time", "u", "v", "w"][: len(stored.shape)]
    seconds = {"sec": 1, "msec": 1e-3, "usec": 1e-6}.get(header.get_xyzt_units()[1])
    coords = {}
    if "time" in dims and seconds and (step := float(header.get_zooms()[3])):
        coords["time"] = np.arange(stored.shape[3]) * step * seconds
    return labelled_array(stored, {}, dims, coords, lazy)
