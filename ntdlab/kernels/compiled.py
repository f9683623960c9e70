"""The Numba settings that every kernel uses."""

from typing import Any

import numba

_SETTINGS: dict[str, Any] = {
    "cache": True,
    "nogil": True,
    "error_model": "numpy",
    # Reordering lets sums vectorise; infinities must stay meaningful, since bounds use them.
    "fastmath": {"reassoc", "contract", "nsz", "arcp"},
}
kernel: Any = numba.njit(**_SETTINGS)
inlined: Any = numba.njit(**_SETTINGS, inline="always")
"""For a step inside a kernel's inner loops."""
