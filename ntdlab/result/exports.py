"""A fit in other fields' containers: an xarray Dataset, and the slots of an AnnData."""

from typing import Any

import numpy as np
import xarray as xr

from ..storage.labels import Mode, is_from, modes_of
from .decomposition import Decomposition


def to_xarray(fit: Decomposition) -> xr.Dataset:
    """Return the factors and the core in their present scale, with every label as a coordinate."""
    names = [mode.name for mode in fit.modes]
    inner = ["component" if fit.model.is_cp else f"{name}_component" for name in names]
    coords: dict[str, Any] = {}
    variables: dict[str, Any] = {}
    for n, (mode, factor) in enumerate(zip(fit.modes, fit.factors, strict=True)):
        coords |= _coordinates(mode.name, mode.labels)
        if factor is None:
            inner[n] = mode.name
            continue
        dims = (
            (mode.name, inner[n]) if factor.ndim == 2 else (f"bond_{n}", mode.name, f"bond_{n + 1}")
        )
        variables[f"{mode.name}_factor"] = dims, _known(fit, n, factor)
        coords |= _coordinates(inner[n], fit.component_names.get(n))
        if n in fit.atom_names:
            variables[f"{mode.name}_atoms"] = (f"{mode.name}_atom", inner[n]), fit.learned[n]
            coords |= _coordinates(f"{mode.name}_atom", fit.atom_names[n])
    if fit.model.is_cp:
        variables["weights"] = "component", fit.core
    elif fit.core is not None:
        variables["core"] = inner, fit.core
    return xr.Dataset(variables, coords, _record(fit)).copy(deep=True)


def annotate(fit: Decomposition, adata: Any, key: str) -> None:
    """Write a fit of cells x genes, or of genes x cells, into ``adata``, matching by name."""
    if not is_from(adata, "anndata", "AnnData"):
        raise TypeError(f"annotate needs an AnnData, got {type(adata).__name__}")
    if len(fit.modes) != 2 or any(factor is None or factor.ndim != 2 for factor in fit.factors):
        raise ValueError("an AnnData holds the fit of a matrix, with a factor for cells and genes")
    obs, var = modes_of(adata) or ()
    first = fit.modes[0].labels
    cells = int(first is not None and first.isin(var.labels).sum() > first.isin(obs.labels).sum())
    scaled = fit.normalized("l1", carrier=cells)
    usage, programmes = _rows(scaled, cells, obs, np.nan), _rows(scaled, 1 - cells, var, 0)
    record: dict[str, Any] = {"params": _record(fit)}
    if cells in fit.component_names:
        record["components"] = list(map(str, fit.component_names[cells]))
    if fit.model.is_cp:
        usage *= scaled.core
    else:
        record["core"] = scaled.core.T if cells else scaled.core
    adata.obsm[f"X_{key}"], adata.varm[key], adata.uns[key] = usage, programmes, record


def _rows(fit: Decomposition, n: int, wanted: Mode, fill: float) -> np.ndarray:
    """Return a factor's row for each ``wanted`` label, or ``fill`` for one that was not fitted."""
    factor, found = _known(fit, n, fit.factors[n]), fit.modes[n].find(wanted, "the fit")
    if found is None and len(factor) == len(wanted.labels):
        return np.array(factor, order="C")
    if found is None or (found < 0).all():
        raise ValueError(f"the fit's mode {n} has none of the AnnData's {wanted.name}_names")
    return np.where(found[:, None] < 0, fill, factor[found])


def _known(fit: Decomposition, n: int, factor: np.ndarray) -> np.ndarray:
    """Return a factor with NaN for the slices of which nothing was observed."""
    if n in fit.empty_slices and n not in fit.model.structure:
        factor = factor.copy()
        factor[..., fit.empty_slices[n], :] = np.nan
    return factor


def _coordinates(dim: str, labels: Any) -> dict[str, Any]:
    """Each level of a MultiIndex is a coordinate of its own, so that NetCDF can store it."""
    if labels is None:
        return {}
    names = [dim] if labels.nlevels == 1 else labels.names
    return {
        f"{dim}_{level}" if name is None else str(name): (
            dim,
            labels.get_level_values(level).to_numpy(),
        )
        for level, name in enumerate(names)
    }


def _record(fit: Decomposition) -> dict[str, Any]:
    return {
        "model": fit.model.name,
        "theta": fit.model.theta,
        "loss": str(fit.settings["loss"]),
        "status": fit.status,
        "relative_error": fit.relative_error,
    }
