"""Sediment basins whose sources are known: a synthetic one, and that of Sundell et al. (2022)."""

import os
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import quote

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import NDArray

from ..checks.extras import import_extra
from .sediment import density_tensor, grain_array
from .workbook import read_workbook

_SUNDELL_URL = (
    "https://raw.githubusercontent.com/njericha/Sediment-Source-Analysis.jl/"
    "b519a85820496411f1e580da629a480782a15501/data/sundell2022/"
)
_SUNDELL_FILES = {
    "sinks.xlsx": (
        "20sinks from 3Sources from Sundell et al 2022.xlsx",
        "0f6da387d0922b8957c2dd8d92e0ddb051670b4997ae2ac6331a093d87ec2ccd",
    ),
    "sources.xlsx": (
        "3Sources from Sundell et al 2022.xlsx",
        "c552d265a8a8cfd490cea09edd86ae5443c079853665b9a3a98fa3722272b0fd",
    ),
}


@dataclass(frozen=True)
class Basin:
    """Measured ``grains`` (sink x grain x feature), their ``densities``, and the truth.

    ``proportions`` (sink x source) are the shares of each sink's grains, and ``labels``
    (sink x grain) each grain's source, from 0. ``sources`` (source x feature x grid) are the
    densities of grains taken at the sources, on the grids of ``densities``, or None if unknown.
    """

    grains: xr.DataArray
    densities: xr.DataArray
    proportions: NDArray[np.float64]
    labels: NDArray[np.intp]
    sources: xr.DataArray | None
    synthetic: bool


def synthetic_basin(
    sinks: int = 20, sources: int = 3, features: int = 7, grains: int = 75, seed: int = 0
) -> Basin:
    """Return an invented basin, by default of the size of `sundell`.

    In each source a feature is a mixture of two normal distributions, which overlap those of the
    other sources. Each sink draws its proportions uniformly from the simplex, then its grains.
    """
    if min(sinks, sources, features) < 1 or grains < 2:
        raise ValueError("a basin needs a sink, a source, a feature and two grains in each sink")
    rng = np.random.default_rng(seed)
    means = rng.uniform(2, 10, (sources, features, 2))
    deviations = rng.uniform(0.4, 1, means.shape)
    weights = rng.uniform(0.2, 0.8, (sources, features))

    def measure(labels: NDArray[np.intp]) -> xr.DataArray:
        peak = (rng.random((*labels.shape, features)) < weights[labels]).astype(int)
        chosen = labels[..., None], np.arange(features), peak
        return grain_array(rng.normal(means[chosen], deviations[chosen]), synthetic=True)

    counts = rng.multinomial(grains, rng.dirichlet(np.ones(sources), sinks))
    at_sources = measure(np.repeat(np.arange(sources)[:, None], 2000, axis=1))
    return _basin(measure(_labels(counts)), counts, at_sources)


def sundell(path: str | Path | None = None) -> Basin:
    """Return the slides' basin: real zircons of three sources, mixed into 20 sinks of 75 grains.

    The workbooks state no licence, so they are not in the package. They are downloaded once, and
    checked, into ``$NTDLAB_DATA`` or the user's cache. Or give ``path``: the sinks workbook or its
    folder. Without the sources workbook beside it, ``sources`` is None.
    """
    sinks: Path | None
    sources: Path | None
    if path is None:
        sinks, sources = (_download(name) for name in _SUNDELL_FILES)
    elif (path := Path(path).expanduser()).is_dir():
        sinks, sources = (_find(path, name) for name in _SUNDELL_FILES)
    else:
        sinks, sources = path, _find(path.parent, "sources.xlsx")
    if sinks is None:
        raise ValueError(f"{path} holds neither sinks.xlsx nor {_SUNDELL_FILES['sinks.xlsx'][0]!r}")
    grains = read_workbook(sinks)
    try:
        counts = pd.read_excel(sinks, "Source proportions", index_col=0).to_numpy(int)
    except ValueError as error:
        raise ValueError(
            f"{sinks} lacks the grain counts of Sundell's sheet 'Source proportions'. "
            "Read other workbooks with read_workbook"
        ) from error
    if counts.sum(axis=1).tolist() != [grains.sizes["grain"]] * len(grains):
        raise ValueError(f"the counts in 'Source proportions' do not match the grains of {sinks}")
    return _basin(grains, counts, None if sources is None else read_workbook(sources))


def _labels(counts: NDArray[np.int64]) -> NDArray[np.intp]:
    """Return each grain's source, where a sink lists its grains source by source."""
    return np.stack([np.repeat(np.arange(len(row)), row) for row in counts])


def _basin(grains: xr.DataArray, counts: NDArray[np.int64], sampled: xr.DataArray | None) -> Basin:
    densities, sources = density_tensor(grains), None
    if sampled is not None:
        names = [f"Source {n + 1}" for n in range(len(sampled))]
        sources = density_tensor(sampled, like=densities).rename(sink="source")
        sources = sources.assign_coords(source=names)
    proportions = counts / counts.sum(axis=1, keepdims=True)
    return Basin(grains, densities, proportions, _labels(counts), sources, grains.synthetic)


def _find(folder: Path, name: str) -> Path | None:
    candidates = folder / name, folder / _SUNDELL_FILES[name][0]
    return next((path for path in candidates if path.is_file()), None)


def _download(name: str) -> Path:
    pooch = import_extra("pooch", "figures")
    remote, checksum = _SUNDELL_FILES[name]
    cache = Path(os.environ.get("NTDLAB_DATA") or pooch.os_cache("ntdlab")) / "sundell"
    try:
        return Path(pooch.retrieve(_SUNDELL_URL + quote(remote), checksum, name, cache))
    except (OSError, ValueError) as error:
        links = " and ".join(_SUNDELL_URL + quote(file) for file, _ in _SUNDELL_FILES.values())
        raise OSError(
            f"Could not download the Sundell workbooks. Save {links} in one folder and give that "
            f"folder as the path, or use the synthetic basin. The cause: {error}"
        ) from error
