"""The datasets of conf/dataset. Each is a dataclass: its fields are its settings."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
from omegaconf import MISSING

import ntdlab
from ntdlab import datasets
from ntdlab.checks.modes import mode_number
from ntdlab.io import OptionError, describe, taking_notes
from ntdlab.storage.labels import aligned, is_from, modes_of

from .tracking.provenance import digest


@dataclass(frozen=True)
class Data:
    """What to fit, ``x``, with what is known about it.

    ``mask`` weights the observed cells, ``clean`` is a noiseless reference for PSNR, and
    ``factors`` are the true CP factors, for congruence. `Dataset.prepare` sets ``sample_mode``,
    and for data from a ``path`` also ``reading``, which says how it was read.
    """

    x: Any
    mask: Any = None
    clean: Any = None
    factors: Any = None
    sample_mode: int = -1
    reading: str = ""

    @cached_property
    def hash(self) -> str:
        """A SHA-256 of everything above, labels included."""
        return digest(self.x, self.mask, self.clean, *(self.factors or ()))


@dataclass
class Dataset:
    """The settings that every dataset has. Subclass it as a dataclass and write `load`.

    ``ranks`` holds default ranks by kind of model: matrix, cp, tucker and train. ``mask`` and
    ``clean`` name files shaped like the data. ``noise_density`` is the share of cells set to 0 or
    ``peak``, and cells equal to one of ``missing_values`` count as missing. With an
    ``image_shape``, the samples are images, and a run draws its basis images; ``image_order``
    is "columns" where their pixels run down the columns, as in MATLAB.
    """

    _target_: str = MISSING
    name: str = "data"
    sample_mode: Any = 0
    ranks: dict[str, Any] = field(default_factory=dict)
    seed: int = 0
    noise_density: float = 0.0
    peak: float = 1.0
    mask: str | None = None
    clean: str | None = None
    missing_values: list[float] = field(default_factory=list)
    absent: str = "zero"
    image_shape: list[int] | None = None
    image_order: str = "rows"

    def load(self) -> Data:
        """Return the data, before the noise and masks that `prepare` adds."""
        raise NotImplementedError(f"{type(self).__name__} must define load()")

    def prepare(self, unfold: bool = False) -> Data:
        """Return the data as a model gets it; with ``unfold``, as features x samples."""
        if self.image_order not in ("rows", "columns"):
            raise ValueError(f"dataset.image_order is rows or columns, not {self.image_order!r}")
        try:
            with taking_notes() as notes:
                data = self.load()
        except OptionError as error:
            raise error.prefixed("dataset.") from None
        if not isinstance(data, Data):
            raise TypeError(f"{type(self).__name__}.load() must return a ntdlab.experiments.Data")
        shape = np.shape(data.x)
        if (path := getattr(self, "path", None)) and hasattr(data.x, "shape"):
            data = replace(data, reading=f"Read {path} as {describe(data.x, notes)}")
        sample_mode = self.sample_mode
        if isinstance(sample_mode, str):
            sample_mode = mode_number(sample_mode, modes_of(data.x) or ())
        if not -len(shape) <= sample_mode < len(shape):
            raise ValueError(f"dataset.sample_mode={self.sample_mode} is no mode of shape {shape}")
        if self.mask is not None:
            data = replace(data, mask=_read_like(self.mask, data.x))
        if self.clean is not None:
            data = replace(data, clean=np.asarray(_read_like(self.clean, data.x)))
        if self.noise_density:
            values = np.asarray(data.x)
            noisy = datasets.salt_and_pepper(values, self.noise_density, self.seed, self.peak)
            clean = values if data.clean is None else data.clean
            data = replace(data, x=_relabelled(noisy, data.x), clean=clean)
        if self.missing_values:
            observed = ~np.isin(np.asarray(data.x), self.missing_values)
            data = replace(data, mask=observed if data.mask is None else observed * data.mask)
        if unfold and len(shape) > 2:
            parts = (data.x, data.mask, data.clean)
            x, mask, clean = (None if a is None else _unfolded(a, sample_mode) for a in parts)
            return Data(x, mask, clean, reading=data.reading)
        return replace(data, sample_mode=sample_mode)


@dataclass
class Faces(Dataset):
    def load(self) -> Data:
        faces = datasets.faces()
        return Data(faces, clean=faces)


@dataclass
class Toy(Dataset):
    noise: float = 0.3

    def load(self) -> Data:
        toy = datasets.toy(self.seed, self.noise)
        return Data(toy.data, clean=toy.clean, factors=[toy.signal] * 3)


@dataclass
class File(Dataset):
    """Any file that `ntdlab.read` takes; the fields after ``path`` are its options."""

    path: str = MISSING
    variable: str | None = None
    lazy: bool | None = None
    index: Any = None
    value: Any = None
    drop: Any = None
    repeated: str | None = None
    similar: str | None = None
    header: Any = None
    row_labels: Any = None
    skip_rows: int | None = None
    sheet: str | None = None
    separator: str | None = None
    decimal: str | None = None
    encoding: str | None = None
    first_index: int | None = None
    order: str | None = None
    pattern: str | None = None
    bad_bands: bool | None = None
    window: float | None = None
    hop: float | None = None
    max_frequency: float | None = None

    def load(self) -> Data:
        options = {
            name: value
            for name in File.__annotations__
            if name != "path" and (value := getattr(self, name)) is not None
        }
        if self.index is not None and not Path(self.path).is_dir():
            options["absent"] = "zero"  # They stay unlisted, and the fit applies dataset.absent.
        return Data(ntdlab.read(self.path, **options))


@dataclass
class Bass(Dataset):
    path: str | None = None
    songs: int = 6
    components: int = 11

    def load(self) -> Data:
        lines = datasets.compose(self.path, self.songs, self.components, seed=self.seed)
        return Data(lines.data, factors=lines.factors)


@dataclass
class Audio(Dataset):
    path: str = MISSING
    window: float = 0.5
    hop: float = 0.1
    max_frequency: float | None = None

    def load(self) -> Data:
        read = datasets.stack_songs if Path(self.path).is_dir() else datasets.spectrogram
        return Data(
            read(self.path, window=self.window, hop=self.hop, max_frequency=self.max_frequency)
        )


@dataclass
class Basin(Dataset):
    sinks: int = 20
    sources: int = 3
    features: int = 7
    grains: int = 75

    def load(self) -> Data:
        sizes = self.sinks, self.sources, self.features, self.grains
        return Data(datasets.synthetic_basin(*sizes, seed=self.seed).densities)


@dataclass
class Sundell(Dataset):
    path: str | None = None

    def load(self) -> Data:
        return Data(datasets.sundell(self.path).densities)


@dataclass
class Workbook(Dataset):
    path: str = MISSING
    features: list[str] | None = None
    header: bool | None = None
    points: int = 64
    keep: float = 0.95

    def load(self) -> Data:
        grains = datasets.read_workbook(self.path, self.features, self.header)
        return Data(datasets.density_tensor(grains, self.points, self.keep))


def _read_like(path: str, x: Any) -> Any:
    """Read a companion of ``x``, in the order of ``x``'s labels where both have them."""
    other = aligned(ntdlab.read(path), modes_of(x) or (), path, spare=True)
    if other.shape != x.shape:
        raise ValueError(f"{path} has shape {other.shape}, but the data have {x.shape}")
    return other


def _relabelled(values: np.ndarray, like: Any) -> Any:
    if is_from(like, "xarray", "DataArray"):
        return like.copy(data=values)
    return type(like)(values, like.index, like.columns) if hasattr(like, "columns") else values


def _unfolded(array: Any, mode: int) -> Any:
    if not is_from(array, "xarray", "DataArray"):
        return np.moveaxis(array, mode, -1).reshape((-1, array.shape[mode]))
    name, others = array.dims[mode], [dim for dim in array.dims if dim != array.dims[mode]]
    labels: Any = {name: array.indexes[name]} if name in array.indexes else {}
    if any(dim in array.indexes for dim in others) and prod(map(array.sizes.get, others)) <= 1e6:
        import xarray as xr

        levels = pd.MultiIndex.from_product([*map(array.get_index, others)], names=others)
        labels = xr.Coordinates.from_pandas_multiindex(levels, "unfolded").assign(labels)
    return type(array)(_unfolded(array.data, mode), labels, ("unfolded", name))
