"""Saved fits: a NumPy ``.npz`` archive of plain arrays and one JSON header. See docs/fits.md."""

import json
import os
from dataclasses import dataclass
from io import BytesIO
from os import PathLike
from pathlib import Path
from secrets import token_hex
from typing import Any

import numpy as np

from ..algebra.arrays import Array
from ..fit import Fit
from ..models import Dictionary, Templates, assemble_model
from ..problem import Terms
from ..regularizers.constraints import BUILT_IN, Constraint, Nonnegative
from ..solvers.loop import Row
from ..storage.labels import Mode

FORMAT, VERSION = "ntdlab.fit", 1
STRUCTURES: dict[str, Any] = {"Dictionary": Dictionary, "Templates": Templates}


@dataclass(frozen=True)
class Unstored(Constraint):
    """Stands for a user's own constraint, whose code a saved fit cannot hold."""

    name: str

    def project(self, block: Array) -> Array:
        raise ValueError(
            f"this fit was saved with the custom constraint {self.name}, which a file cannot hold; "
            "restore it by decompose(x, ..., init=fit, constraints=..., max_iter=0)"
        )


def save(fit: Fit, path: str | PathLike[str]) -> None:
    """Write ``fit`` to exactly ``path``. A failure leaves any earlier file there untouched."""
    model, path = fit.model, Path(path)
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
        "terms": [[key, _describe(t.constraint), t.l1, t.l2] for key, t in fit.terms.items()],
        "settings": fit.settings,
        "restart_losses": fit.restart_losses,
    }
    arrays = {
        "header": np.frombuffer(json.dumps(header, default=_plain).encode(), np.uint8),
        **{f"block_{key}": block for key, block in fit.learned.items()},
        **{f"structure_{mode}": kind.array for mode, kind in model.structure.items()},
        **{f"empty_{mode}": indices for mode, indices in fit.empty_slices.items()},
        **{f"labels_{n}": _pack(m.labels) for n, m in enumerate(fit.modes) if m.labels is not None},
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


def load(path: str | PathLike[str]) -> Fit:
    """Return the fit that `Fit.save` wrote to ``path``. Nothing is unpickled."""
    try:
        with Path(path).open("rb") as file, np.lib.npyio.NpzFile(file) as archive:
            header = json.loads(archive["header"].tobytes())
            if header["format"] == FORMAT and header["version"] <= VERSION:
                return _restore(header, dict(archive))
    except (FileNotFoundError, IsADirectoryError, PermissionError):
        raise
    except Exception as error:  # damage can surface in zipfile, zlib, NumPy, JSON or Arrow
        raise ValueError(f"{path} is not a saved fit, or is damaged ({error})") from error
    raise ValueError(
        f"{path} has format {header['format']} version {header['version']}, and this release "
        f"reads {FORMAT} up to version {VERSION}; upgrade ntdlab"
    )


def _restore(header: dict[str, Any], arrays: dict[str, Array]) -> Fit:
    name, shape, rank, theta, core_rank = header["model"]
    structure = {n: STRUCTURES[kind](arrays[f"structure_{n}"]) for n, kind in header["structure"]}
    dtype = next(array.dtype for key, array in arrays.items() if key.startswith("block_"))
    model = assemble_model(name, tuple(shape), tuple(rank), theta, core_rank, structure, dtype)
    blocks = {key: arrays[f"block_{key}"] for key in model.shapes}
    if {key: block.shape for key, block in blocks.items()} != model.shapes:
        raise ValueError("its blocks do not have the model's shapes")
    return Fit(
        model=model,
        learned=blocks,
        status=header["status"],
        rows=tuple(Row(*row) for row in header["history"]),
        nash_distance=header["nash_distance"],
        modes=tuple(
            Mode(name, _unpack(arrays[f"labels_{n}"]) if f"labels_{n}" in arrays else None)
            for n, name in enumerate(header["modes"])
        ),
        n_missing=header["n_missing"],
        empty_slices={n: arrays[f"empty_{n}"] for n in range(len(shape)) if f"empty_{n}" in arrays},
        terms={key: Terms(_constraint(*kind), l1, l2) for key, kind, l1, l2 in header["terms"]},
        settings=header["settings"],
        restart_losses=tuple(header["restart_losses"]),
    )


def _plain(value: Any) -> Any:
    return value.item() if isinstance(value, np.generic) else str(value)


def _describe(constraint: Constraint) -> tuple[str, dict[str, Any]]:
    if type(constraint) in (*BUILT_IN.values(), Unstored):
        fields = {} if type(constraint) is Nonnegative else vars(constraint)
        return type(constraint).__name__, fields
    return Unstored.__name__, {"name": type(constraint).__name__}


def _constraint(name: str, fields: dict[str, Any]) -> Constraint:
    kind: Any = {**BUILT_IN, Unstored.__name__: Unstored}[name]
    return kind(**{key: tuple(v) if isinstance(v, list) else v for key, v in fields.items()})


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
