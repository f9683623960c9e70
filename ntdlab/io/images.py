"""Images and TIFF stacks, with the values that they store at any depth."""

from pathlib import Path
from typing import Any

import numpy as np
import tifffile
import xarray as xr
from PIL import Image, ImageOps

from ntdlab.checks.extras import import_extra
from ntdlab.io.gridded import labelled_array
from ntdlab.io.variables import Variable, load_variable, require_room, type_refusal

_TIFF_AXES = {"Y": "row", "X": "column", "S": "channel", "C": "channel", "Z": "depth", "T": "time"}
_COLOURS = ["red", "green", "blue"]
_GDAL_NODATA = 42113


def read_image(path: Path) -> xr.DataArray:
    """Read a picture as (row, column[, channel])."""
    with Image.open(path) as image:
        if image.format != "MPO" and (frames := getattr(image, "n_frames", 1)) > 1:
            raise ValueError(f"it has {frames} frames; save one file for each, or a TIFF stack")
        require_room((image.height, image.width, len(image.getbands())), 2)
        if image.format == "PPM" and image.mode in ("L", "I", "RGB"):
            pixels = _netpbm(path, image)
        elif image.format == "PNG" and image.mode[0] != "I" and ";16" in str(image.tile[0][3]):
            pixels = import_extra("imagecodecs", "imaging").png_decode(path.read_bytes())
            pixels = _opaque(pixels) if pixels.shape[2] in (2, 4) else pixels
        else:
            pixels = _without_palette(ImageOps.exif_transpose(image))
    if pixels.ndim == 2:
        return xr.DataArray(pixels, dims=["row", "column"])
    return xr.DataArray(pixels, {"channel": _COLOURS}, ["row", "column", "channel"])


def read_tiff(path: Path, variable: str | None = None) -> xr.DataArray:
    """Read a TIFF as (row, column, ...), followed by its channels, depths, times or pages."""
    with tifffile.TiffFile(path) as tiff:
        series, page = tiff.series, tiff.pages.first
        if len(tiff.pages) == 1 and series[0].shape == page.shape and _is_picture(page):
            return read_image(path)  # Pillow applies palettes and orientation.
        if page.compression not in tifffile.TIFF.DECOMPRESSORS:
            import_extra("imagecodecs", "imaging")
        if len(series) > 1 and len({(each.shape, each.dtype) for each in series}) == 1:
            require_room((len(series), *series[0].shape), 2 * series[0].dtype.itemsize)
            axes, stored = "I" + series[0].axes, np.stack([each.asarray() for each in series])
        else:
            found = {str(n): _series(each) for n, each in enumerate(series)}
            name = "0" if variable is None and len(found) == 1 else variable
            axes, stored = load_variable(found, None if name is None else str(name))
        packing = {"_FillValue": page.nodata} if _GDAL_NODATA in page.tags else {}
        in_colour = page.photometric in (2, 6) and page.samplesperpixel in (3, 4)
    if in_colour and page.extrasamples and axes[-1] == "S" and _is_opaque(stored):
        stored = stored[..., :3]
    dims: list[str] = []
    for name in (_TIFF_AXES.get(axis, "page") for axis in axes):
        dims.append(f"{name} {len(dims)}" if name in dims else name)
    coloured = in_colour and "C" not in axes and stored.shape[axes.index("S")] == 3
    image = labelled_array(stored, packing, dims, {"channel": _COLOURS} if coloured else {}, False)
    leading = [dim for dim in ("row", "column", "channel") if dim in dims]
    return image.transpose(*leading, ...)


def _series(series: Any) -> Variable:
    def load() -> tuple[str, np.ndarray]:
        require_room(series.shape, series.dtype.itemsize)
        return series.axes, series.asarray()

    return Variable(series.shape, load, type_refusal(series.dtype))


def _is_picture(page: Any) -> bool:
    """Whether a page is grey, palette or colour in at most 8 bits, which Pillow reads unchanged."""
    samples = {0: 1, 1: 1, 2: 3, 3: 1, 5: 4, 6: 3}.get(page.photometric)
    plain = (
        page.bitspersample in (1, 8) and page.sampleformat == 1 and _GDAL_NODATA not in page.tags
    )
    return plain and page.samplesperpixel == samples


def _netpbm(path: Path, image: Any) -> np.ndarray:
    """Pillow rescales these to the full range of their type, and colour to 8 bits."""
    decoder, _, start, settings = image.tile[0]
    wide = image.mode == "I" or (decoder != "raw" and settings[-1] > 255)
    shape = (image.height, image.width, *[3] * (image.mode == "RGB"))
    body, stored = path.read_bytes()[start:], np.dtype(">u2" if wide else "u1")
    if decoder == "ppm_plain":
        words = [word for line in body.splitlines() for word in line.split(b"#")[0].split()]
        body = np.array([int(word) for word in words], stored).tobytes()
    needed = int(np.prod(shape)) * stored.itemsize
    if len(body) < needed or body[needed:] not in (b"", b"\n"):
        raise ValueError(f"it is damaged: its pixels take {needed:,} bytes, not {len(body):,}")
    return np.frombuffer(body[:needed], stored).reshape(shape).astype(stored.newbyteorder("="))


def _is_opaque(pixels: np.ndarray) -> bool:
    return pixels.dtype.kind == "u" and pixels[..., -1].min() == np.iinfo(pixels.dtype).max


def _opaque(pixels: np.ndarray) -> np.ndarray:
    if not _is_opaque(pixels):
        raise ValueError("it has transparent pixels; flatten it onto a background first")
    return pixels[..., 0] if pixels.shape[2] == 2 else pixels[..., :3]


def _without_palette(image: Image.Image) -> np.ndarray:
    if image.mode.startswith(("I", "F")):
        return np.asarray(image)
    if image.has_transparency_data:
        _opaque(np.asarray(image.convert("RGBA")))
    palette = np.reshape(image.getpalette() or [], (-1, 3))
    grey = image.mode in ("1", "L", "LA") or (palette.size and (palette == palette[:, :1]).all())
    return np.asarray(image.convert("L" if grey else "RGB"))
