"""The one Numba setting that every kernel uses."""

import numba

kernel = numba.njit(
    cache=True,
    nogil=True,
    error_model="numpy",
    # Reordering lets sums vectorise; infinities must stay meaningful, since bounds use them.
    fastmath={"reassoc", "contract", "nsz", "arcp"},
)
