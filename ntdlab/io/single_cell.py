"""AnnData and 10x Genomics files, as cells x genes with their names."""

import warnings
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import xarray as xr

from ntdlab.checks.extras import import_extra
from ntdlab.checks.memory import require_memory
from ntdlab.io.coordinates import read_mtx, sorted_tensor
from ntdlab.io.errors import OptionError
from ntdlab.io.gridded import labelled_array
from ntdlab.io.report import listed, note
from ntdlab.io.variables import CHOOSE, Variable, load_variable

_GENES = "Gene Expression"
_TENX_FILES = ("matrix.mtx", "barcodes.tsv", "features.tsv", "genes.tsv")


def read_anndata(root: Any, variables: dict[str, Variable], name: str | None) -> Any:
    """Read ``X``, a layer or ``"raw"`` from an open HDF5 file or Zarr group of any age."""
    aliases = {key.removeprefix("layers/"): key for key in variables if key.startswith("layers/")}
    if raw := {"raw/X", "raw.X"} & variables.keys():
        aliases["raw"] = raw.pop()
    if name is None and "X" in variables:
        name = "X"
        if aliases:
            note(f"Read X; variable= can choose {listed(aliases)} instead.")
    key = name if name is None or name in variables else aliases.get(name, name).lstrip("/")
    matrix = load_variable(variables, key)
    if key != "X" and key not in aliases.values():
        return matrix
    genes = f"{str(key)[:4]}var" if key == aliases.get("raw") else "var"
    return _cells_by_genes(matrix, _names(root["obs"]), _names(root[genes]))


def _names(table: Any) -> Any:
    if hasattr(table, "dtype"):  # Before version 0.7, a table was an array of records.
        return decoded(table[...][table.dtype.names[0]])
    read_elem = import_extra("anndata.io", "anndata").read_elem
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Element .* was written without encoding metadata")
        return decoded(read_elem(table[_text(table.attrs["_index"])]))


def is_compressed(group: Any) -> bool:
    """Whether an HDF5 or Zarr group is a sparse matrix in compressed rows or columns."""
    return all(part in group for part in ("data", "indices", "indptr"))


def compressed_variable(group: Any) -> Variable:
    """Describe a group that `is_compressed`."""
    attrs = group.attrs
    stored = (
        group["shape"][...] if "shape" in group else attrs.get("shape", attrs.get("h5sparse_shape"))
    )
    if stored is None:
        return Variable((), refusal="a sparse matrix that does not record its shape")
    shape = tuple(map(int, stored))
    return Variable(shape, partial(_compressed, group, shape))


def _compressed(group: Any, shape: tuple[int, ...]) -> Any:
    import scipy.sparse

    parts = [group[name] for name in ("data", "indices", "indptr")]
    require_memory(3 * sum(part.nbytes for part in parts), "the sparse matrix")
    stated = _text(group.attrs.get("encoding-type", group.attrs.get("h5sparse_format", "")))
    by_rows = stated.startswith("csr") if stated else parts[2].shape[0] != shape[1] + 1
    layout = scipy.sparse.csr_array if by_rows else scipy.sparse.csc_array
    matrix = layout(tuple(part[...] for part in parts), shape=shape)
    matrix.check_format()
    return matrix


def is_tenx(file: Any) -> bool:
    """Whether an HDF5 file was written by Cell Ranger."""
    return bool(_tenx_groups(file))


def _tenx_groups(file: Any) -> dict[str, Any]:
    groups = {name: node for name, node in file.items() if hasattr(node, "keys")}
    return {name: node for name, node in groups.items() if "barcodes" in node and "indptr" in node}


def read_tenx_hdf5(file: Any, variable: str | None) -> Any:
    """Read Cell Ranger's .h5; ``variable`` is a type of feature, or before version 3 a genome."""
    groups = _tenx_groups(file)
    if len(groups) > 1 and variable not in groups:
        raise OptionError("it holds several genomes", CHOOSE, listed(groups))
    group = groups.get(variable or "", next(iter(groups.values())))
    kinds = decoded(group["features/feature_type"]) if "features" in group else None
    genes = decoded(group["gene_names" if kinds is None else "features/name"])
    matrix, kind = compressed_variable(group).load(), None if variable in groups else variable
    return _tenx(matrix, decoded(group["barcodes"]), genes, kinds, kind)


def tenx_files(folder: Path) -> dict[str, list[Path]]:
    """Return a folder's Cell Ranger files by role, which may have a prefix, as GEO's do."""
    names = {path: path.name.removesuffix(".gz") for path in sorted(folder.glob("[!.]*"))}
    found = {end: [path for path in names if names[path].endswith(end)] for end in _TENX_FILES}
    found["features.tsv"] += found.pop("genes.tsv")
    return found


def read_tenx_folder(folder: Path, variable: str | None = None) -> Any:
    """Read Cell Ranger's matrix, barcodes and features; ``variable`` is a type of feature."""
    for role, paths in (files := tenx_files(folder)).items():
        if len(paths) != 1:
            raise ValueError(f"a 10x folder has one {role}, but this has {len(paths)}")
    barcodes, features = (
        pd.read_csv(files[role][0], sep="\t", header=None, dtype=str, na_filter=False).to_numpy().T
        for role in ("barcodes.tsv", "features.tsv")
    )
    kinds = features[2] if len(features) > 2 else None
    return _tenx(read_mtx(files["matrix.mtx"][0]), barcodes[0], features[:2][-1], kinds, variable)


def _tenx(matrix: Any, barcodes: Any, genes: Any, kinds: Any, kind: str | None) -> Any:
    if matrix.shape != (len(genes), len(barcodes)):
        raise ValueError(
            f"its matrix is {matrix.shape}, but it names {len(genes):,} features and "
            f"{len(barcodes):,} barcodes"
        )
    present = [_GENES] if kinds is None else list(dict.fromkeys(map(str, kinds)))
    kind = kind or (_GENES if len(present) > 1 else present[0])
    if kind not in present:
        raise OptionError(f"it has no features of type {kind!r}", CHOOSE, listed(present))
    if present != [kind]:
        others = listed(other for other in present if other != kind)
        note(f"Read the features of type {kind!r}, and left out {others}.", warn=kind == _GENES)
        matrix, genes = matrix.tocsr()[kinds == kind], genes[kinds == kind]
    names = pd.Series(genes, dtype=object)
    if (repeats := names.groupby(names).cumcount()).any():  # numbered as scanpy numbers them
        note(f"Numbered the repeated gene names {listed(names[repeats == 1])}.")
        names = names.where(repeats == 0, names + "-" + repeats.map(str).astype(object))
    return _cells_by_genes(matrix.T, barcodes, names.to_numpy())


def _cells_by_genes(matrix: Any, cells: Any, genes: Any) -> Any:
    coords = {"obs": cells, "var": genes}
    if hasattr(matrix, "tocsr"):
        (rows := matrix.tocsr()).sum_duplicates()
        matrix = sorted_tensor(np.array(rows.tocoo().coords), rows.data, rows.shape)
    elif not isinstance(matrix, np.ndarray):
        return labelled_array(matrix, {}, list(coords), coords, lazy=True)
    return xr.DataArray(matrix, coords, list(coords))


def decoded(stored: Any) -> np.ndarray:
    """Return a vector of labels, with any bytes as text."""
    labels = np.asarray(stored[:])
    return np.array([*map(_text, labels)], object) if labels.dtype.kind in "SOT" else labels


def _text(value: Any) -> str:
    return value.decode() if isinstance(value, bytes) else str(value)
