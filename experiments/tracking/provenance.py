"""What a run depended on: the code, the packages and the data."""

import hashlib
import json
import platform
import shutil
import subprocess
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np

import ntdlab
from ntdlab.storage.labels import is_from

_PACKAGES = ("numpy", "scipy", "numba", "hydra-core", "mlflow")
_LIBRARY = Path(ntdlab.__file__).parent


@cache
def code_tags() -> dict[str, str]:
    """Return the versions, the git commit, and a hash of the source that sees uncommitted edits."""
    framework = Path(__file__).parents[1]
    fitting = ("*.py", "config/*.py", "running/*.py", "tracking/*.py")
    sources = sorted({*_LIBRARY.rglob("*.py"), *(f for p in fitting for f in framework.glob(p))})
    versions = {"ntdlab": ntdlab.__version__, "python": platform.python_version()}
    versions |= {name: metadata.version(name) for name in _PACKAGES}
    return {
        **{f"version.{name}": number for name, number in versions.items()},
        "code_hash": digest(versions, *(file.read_bytes() for file in sources)),
        "git_commit": _commit(),
    }


def digest(*parts: Any) -> str:
    """Return a SHA-256 of arrays (dense, sparse or labelled), bytes and plain settings."""
    total = hashlib.sha256()
    for part in parts:
        if is_from(part, "xarray", "DataArray"):
            labels = {str(dim): index.tolist() for dim, index in part.indexes.items()}
            total.update(digest(part.dims, labels, part.data).encode())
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


def _commit() -> str:
    checkout = _LIBRARY.parent
    if (checkout / ".git").exists() and shutil.which("git"):
        command = ["git", "-C", str(checkout), "rev-parse", "HEAD"]
        return subprocess.run(command, capture_output=True, text=True).stdout.strip() or "unknown"
    origin = json.loads(metadata.distribution("ntdlab").read_text("direct_url.json") or "{}")
    return origin.get("vcs_info", {}).get("commit_id", "unknown")
