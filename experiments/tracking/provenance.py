"""What a run depended on: the code, the packages and the data."""

import hashlib
import json
import platform
import shutil
import subprocess
from collections.abc import Mapping
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

import ntdlab
from ntdlab.storage.labels import is_from, unlabel

_PACKAGES = ("numpy", "scipy", "numba", "hydra-core", "mlflow")
_LIBRARY = Path(ntdlab.__file__).parent


def code_tags(user_files: Mapping[str, Path] | None = None) -> dict[str, str]:
    """Return the versions, the git commits, and a hash of the source that sees uncommitted edits.

    With ``user_files``, by module, the hash covers them too and ``git_commit`` is the user's.
    """
    tags = dict(library_tags())
    if not user_files:
        return tags | {"git_commit": tags["ntdlab_commit"]}
    own = digest(list(user_files), *(file.read_bytes() for file in user_files.values()))
    return tags | {
        "code_hash": digest(tags["code_hash"], own),
        "user_code_hash": own,
        "git_commit": _head(next(iter(user_files.values())).parent),
    }


@cache
def library_tags() -> dict[str, str]:
    """Return the part of `code_tags` that describes ntdlab and the packages under it."""
    framework = Path(__file__).parents[1]
    fitting = ("*.py", "config/*.py", "running/*.py", "tracking/*.py")
    sources = sorted({*_LIBRARY.rglob("*.py"), *(f for p in fitting for f in framework.glob(p))})
    versions = {"ntdlab": ntdlab.__version__, "python": platform.python_version()}
    versions |= {name: metadata.version(name) for name in _PACKAGES}
    return {
        **{f"version.{name}": number for name, number in versions.items()},
        "code_hash": digest(versions, *(file.read_bytes() for file in sources)),
        "ntdlab_commit": _library_commit(),
    }


def digest(*parts: Any) -> str:
    """Return a SHA-256 of arrays (dense, sparse or labelled), bytes and plain settings."""
    total = hashlib.sha256()
    for part in parts:
        if is_from(part, "xarray", "DataArray"):
            labels = {str(dim): index.tolist() for dim, index in part.indexes.items()}
            total.update(digest(part.dims, labels, unlabel(part)[0]).encode())
        elif is_from(part, "pandas", "DataFrame"):
            total.update(digest([*part.index], [*part.columns], part.to_numpy(float)).encode())
        elif hasattr(part, "nnz"):
            cells = part.tocoo() if hasattr(part, "tocoo") else part
            total.update(digest(part.shape, np.asarray(cells.coords), cells.data).encode())
        elif getattr(part, "shape", ()):
            total.update(f"{part.shape}{part.dtype}".encode())
            rows = max(1, (1 << 22) * part.shape[0] // max(1, part.size))
            for start in range(0, part.shape[0], rows):
                block = part[start : start + rows]
                if np.ma.isMaskedArray(block):
                    total.update(np.ma.getmaskarray(block).tobytes())
                total.update(np.ascontiguousarray(block).data)
        else:
            total.update(part if isinstance(part, bytes) else repr(part).encode())
    return total.hexdigest()


def _head(folder: Path) -> str:
    if not shutil.which("git"):
        return "unknown"
    command = ["git", "-C", str(folder), "rev-parse", "--verify", "--quiet", "HEAD"]
    return subprocess.run(command, capture_output=True, text=True).stdout.strip() or "unknown"


def _library_commit() -> str:
    if (_LIBRARY.parent / ".git").exists():
        return _head(_LIBRARY.parent)
    origin = json.loads(metadata.distribution("ntdlab").read_text("direct_url.json") or "{}")
    return origin.get("vcs_info", {}).get("commit_id", "unknown")
