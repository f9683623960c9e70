"""The Numba settings that every kernel uses."""

from collections.abc import Callable
from functools import partial
from hashlib import sha256
from pathlib import Path
from typing import Any

import numba

_SETTINGS: dict[str, Any] = {
    "nogil": True,
    "error_model": "numpy",
    # Reordering lets sums vectorise; infinities must stay meaningful, since bounds use them.
    "fastmath": {"reassoc", "contract", "nsz", "arcp"},
}
_SOURCES = sorted(Path(__file__).parent.glob("*.py"))
_VERSION = sha256(b"".join(file.read_bytes() for file in _SOURCES)).hexdigest()[:8]


def _compile(function: Callable[..., Any], **settings: Any) -> Any:
    # Numba watches only a kernel's own file, but names its cache after the function. So an edit
    # to any file of this folder, which others inline, must change that name.
    function.__qualname__ += f"_{_VERSION}"
    try:
        return numba.njit(function, cache=True, **_SETTINGS, **settings)
    except RuntimeError:  # no folder can be written, so compile in each process
        return numba.njit(function, **_SETTINGS, **settings)


kernel: Any = _compile
inlined: Any = partial(_compile, inline="always")
"""For a step inside a kernel's inner loops."""
