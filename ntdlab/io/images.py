"""A folder of images as one tensor."""

from pathlib import Path

import numpy as np
import xarray as xr
from PIL import Image, ImageOps

from ntdlab.io.labels import natural_key
from ntdlab.io.variables import require_room

_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".bmp", ".gif", ".webp", ".pgm", ".ppm")


def read_images(folder: Path) -> xr.DataArray:
    """Stack the images under ``folder`` as (row, column[, channel], image), in natural order."""
    found = (path.relative_to(folder) for path in folder.rglob("*"))
    names = [
        path.as_posix()
        for path in found
        if path.suffix.lower() in _SUFFIXES and not any(p.startswith(".") for p in path.parts)
    ]
    if not names:
        raise ValueError(f"the folder holds no images ({', '.join(_SUFFIXES)})")
    names.sort(key=natural_key)
    first = _pixels(folder, names[0])
    require_room((*first.shape, len(names)), first.itemsize)
    stack = np.empty((len(names), *first.shape), first.dtype)
    for position, name in enumerate(names):
        pixels = _pixels(folder, name)
        if (pixels.shape, pixels.dtype) != (first.shape, first.dtype):
            raise ValueError(
                f"the images differ: {names[0]} is {first.shape} {first.dtype}, "
                f"but {name} is {pixels.shape} {pixels.dtype}"
            )
        stack[position] = pixels
    labels = {"channel": ["red", "green", "blue"]} if first.ndim == 3 else {}
    labels["image"] = names
    return xr.DataArray(np.moveaxis(stack, 0, -1), dims=["row", "column", *labels], coords=labels)


def _pixels(folder: Path, name: str) -> np.ndarray:
    try:
        with Image.open(folder / name) as image:
            if image.format != "MPO" and (frames := getattr(image, "n_frames", 1)) > 1:
                raise ValueError(f"it has {frames} frames; save one file for each")
            if image.format == "PPM" and image.tile[0][0] == "raw" and image.mode in ("L", "RGB"):
                # Pillow reads a file lengthened by a text-mode transfer as a sheared picture.
                end = image.tile[0][2] + image.width * image.height * len(image.mode)
                if (folder / name).read_bytes()[end:] not in (b"", b"\n"):
                    raise ValueError("it is damaged: it has more bytes than pixels")
            return _without_palette(ImageOps.exif_transpose(image))
    except (OSError, ValueError, SyntaxError) as error:
        raise ValueError(f"{name}: {error}") from error


def _without_palette(image: Image.Image) -> np.ndarray:
    if image.mode.startswith(("I", "F")):
        return np.asarray(image)
    if image.has_transparency_data and np.asarray(image.convert("RGBA"))[..., 3].min() < 255:
        raise ValueError("it has transparent pixels; flatten it onto a background first")
    palette = np.reshape(image.getpalette() or [], (-1, 3))
    grey = image.mode in ("1", "L", "LA") or (palette.size and (palette == palette[:, :1]).all())
    return np.asarray(image.convert("L" if grey else "RGB"))
