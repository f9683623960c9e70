"""Saved fits: a NumPy ``.npz`` archive of plain arrays and one JSON header. See docs/fits.md."""

import json
import os
from io import BytesIO
from os import PathLike
from pathlib import Path
from secrets import token_hex
from typing import Any

import numpy as np

from ..algebra.arrays import Array
from ..losses import as_loss
from ..models import Dictionary, Model, ModelFamily, Templates, assemble_model
from ..solvers.prior import Prior
from ..storage.labels import Mode
from . import descriptions
from .decomposition import Decomposition
from .record import Plan, Row, StageRecord

FORMAT, VERSION = "ntdlab.fit", 2
STRUCTURES: dict[str, Any] = {"Dictionary": Dictionary, "Templates": Templates}


def save(fit: Decomposition, path: str | PathLike[str]) -> None:
    """Write ``fit`` to exactly ``path``. A failure leaves any earlier file there untouched."""
    model, path = fit.model, Path(path)
    family, part_arrays = descriptions.describe_family(model, fit.learned)
    header = {
        "format": FORMAT,
        "version": VERSION,
        "model": [model.name, model.shape, model.rank, model.theta, model.core_rank],
        "structure": [[mode, type(kind).__name__] for mode, kind in model.structure.items()],
        "status": fit.status,
        "history": fit.rows,
        "nash_distance": fit.nash_distance,
        "modes": [mode.name for mode in fit.modes],
        "n_missing": fit.n_missing,
        "family": family,
        "loss": descriptions.describe(fit.loss_function),
        "terms": descriptions.describe_terms(fit.terms),
        "added": descriptions.describe_terms(fit.added),
        "plan": fit.plan,
        "noise": fit.prior and fit.prior.noise,
        "settings": fit.settings,
        "restart_losses": fit.restart_losses,
    }
    arrays = {
        "header": np.frombuffer(json.dumps(header, default=_plain).encode(), np.uint8),
        **{f"block_{key}": block for key, block in fit.learned.items()},
        **part_arrays,
        **(_prior_arrays(fit.prior) if fit.prior else {}),
        **{f"structure_{mode}": kind.array for mode, kind in model.structure.items()},
        **{f"empty_{mode}": indices for mode, indices in fit.empty_slices.items()},
        **{f"labels_{n}": _pack(m.labels) for n, m in enumerate(fit.modes) if m.labels is not None},
        **{f"components_{n}": _pack(names) for n, names in fit.component_names.items()},
        **{f"atoms_{n}": _pack(names) for n, names in fit.atom_names.items()},
    }
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = path.with_name(f".{path.name}.{token_hex(4)}")
    try:
        with draft.open("wb") as file:
            np.savez(file, **arrays)
            file.flush()
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def read_fields(path: str | PathLike[str], family: ModelFamily | None) -> dict[str, Any]:
    """Return the fields of the `Decomposition` that `save` wrote to ``path``."""
    try:
        with Path(path).open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
            header = json.loads(archive["header"].tobytes())
            if header["format"] == FORMAT and header["version"] <= VERSION:
                header = _from_format_1(header) if header["version"] == 1 else header
                return _restore(header, dict(archive), family)
    except (FileNotFoundError, IsADirectoryError, PermissionError, descriptions.NeedsCodeError):
        raise
    except Exception as error:  # damage can surface in zipfile, zlib, NumPy, JSON or Arrow
        raise ValueError(f"{path} is not a saved fit, or is damaged ({error})") from error
    raise ValueError(
        f"{path} has format {header['format']} version {header['version']}, and this release "
        f"reads {FORMAT} up to version {VERSION}; upgrade ntdlab"
    )


def _from_format_1(header: dict[str, Any]) -> dict[str, Any]:
    """Format 1 has only the best start's history, no current loss and no plan."""
    best = int(np.argmin(header["restart_losses"]))
    terms = [
        [key, kind, [[name, {"strength": s}] for name, s in (("L1", l1), ("L2", l2)) if s]]
        for key, kind, l1, l2 in header["terms"]
    ]
    return header | {
        "history": [[*row, np.nan, best] for row in header["history"]],
        "terms": terms,
        "loss": descriptions.describe(as_loss(header["settings"]["loss"])),
        "family": None,
        "added": [],
        "plan": [],
        "noise": None,
    }


def _restore(
    header: dict[str, Any], arrays: dict[str, Array], family: ModelFamily | None
) -> dict[str, Any]:
    name, shape, rank, theta, core_rank = header["model"]
    structure = {n: STRUCTURES[kind](arrays[f"structure_{n}"]) for n, kind in header["structure"]}
    dtype = next(array.dtype for key, array in arrays.items() if key.startswith("block_"))
    family = family or descriptions.restore_family(name, header["family"], arrays)
    model = assemble_model(family, tuple(shape), tuple(rank), theta, core_rank, structure, dtype)
    blocks = {key: arrays[f"block_{key}"] for key in model.shapes}
    if {key: block.shape for key, block in blocks.items()} != model.shapes:
        raise ValueError("its blocks do not have the model's shapes")
    modes = range(len(shape))

    def names(kind: str) -> dict[int, Any]:
        return {n: _unpack(arrays[f"{kind}_{n}"]) for n in modes if f"{kind}_{n}" in arrays}

    return {
        "model": model,
        "learned": blocks,
        "rows": tuple(Row(*row) for row in header["history"]),
        "modes": tuple(
            Mode(name, _unpack(arrays[f"labels_{n}"]) if f"labels_{n}" in arrays else None)
            for n, name in enumerate(header["modes"])
        ),
        "component_names": names("components"),
        "atom_names": names("atoms"),
        "empty_slices": {n: arrays[f"empty_{n}"] for n in modes if f"empty_{n}" in arrays},
        "terms": descriptions.restore_terms(header["terms"]),
        "added": descriptions.restore_terms(header["added"]),
        "restart_losses": tuple(header["restart_losses"]),
        "loss_function": descriptions.restore_loss(header["loss"]),
        "prior": header["noise"] and _restore_prior(header["noise"], arrays, model),
        "plan": Plan(StageRecord(*stage) for stage in header["plan"]),
        **{key: header[key] for key in ("status", "nash_distance", "n_missing", "settings")},
    }


def _prior_arrays(prior: Prior) -> dict[str, Array]:
    return {
        **{f"prior_{key}": np.array([m, prior.deviations[key]]) for key, m in prior.means.items()},
        **{f"correlations_{key}": matrix for key, matrix in prior.correlations.items()},
        **{f"noise_{mode}": ratios for mode, ratios in enumerate(prior.slice_noise)},
    }


def _restore_prior(noise: float, arrays: dict[str, Array], model: Model) -> Prior:
    pairs = {key: arrays[f"prior_{key}"] for key in model.shapes if f"prior_{key}" in arrays}
    means, deviations = ({key: pair[n] for key, pair in pairs.items()} for n in (0, 1))
    names = {key: f"correlations_{key}" for key in pairs}
    correlations = {key: arrays[name] for key, name in names.items() if name in arrays}
    slice_noise = tuple(arrays[f"noise_{n}"] for n in range(len(model.shape)))
    return Prior(noise, means, deviations, correlations, slice_noise)


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else str(value)


def _pack(labels: Any) -> Array:
    """Return a pandas Index as the bytes of a Parquet file, which keeps its types and levels."""
    import pandas as pd
    import pyarrow as pa

    levels = labels.set_names(range(labels.nlevels)).to_frame(index=False)
    names = json.dumps(list(labels.names), default=_plain)
    columns = {}
    for n, (_, level) in enumerate(levels.items()):
        if isinstance(level.dtype, pd.CategoricalDtype):
            level = level.astype(level.dtype.categories.dtype if level.notna().all() else object)
        try:
            pa.array(level)
        except pa.ArrowException:
            level = level.map(str)  # mixed types have no column type, and are kept as text
        columns[str(n)] = level
    frame = pd.DataFrame(columns)
    frame.attrs["names"] = names
    return np.frombuffer(frame.to_parquet(), np.uint8)


def _unpack(packed: Array) -> Any:
    import pandas as pd

    frame = pd.read_parquet(BytesIO(packed.tobytes()))
    return frame.set_index(list(frame.columns)).index.set_names(json.loads(frame.attrs["names"]))
