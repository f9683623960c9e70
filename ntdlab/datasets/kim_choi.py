"""The data of Kim & Choi (2007): the ORL faces, the toy tensor and salt-and-pepper noise."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

FACES_FILE = Path(__file__).parent / "orl" / "faces.npz"


def faces() -> NDArray[np.float64]:
    """Return the eye-aligned ORL faces: (48 rows, 48 columns, 400 images), in [0, 1].

    Image ``k`` shows person ``k // 10``. Credit AT&T Laboratories Cambridge when you use them
    (Samaria & Harter, 1994).
    """
    with np.load(FACES_FILE) as archive:
        return np.ascontiguousarray(np.moveaxis(archive["images"], 0, -1)) / 255


@dataclass(frozen=True)
class Toy:
    """The noisy (10, 10, 10) ``data``, the ``clean`` tensor, and its (10, 3) factor ``signal``."""

    data: NDArray[np.float64]
    clean: NDArray[np.float64]
    signal: NDArray[np.float64]


def toy(seed: int = 0, noise: float = 0.3) -> Toy:
    """Return ``X = sum_r a_r o a_r o a_r + |V|``, with V normal of deviation ``noise`` (eq. 31).

    The paper does not print its signal; ours is three disjoint blocks of ones.
    """
    if not 0 <= noise < np.inf:
        raise ValueError(f"noise is a standard deviation, finite and at least 0, not {noise}")
    signal = np.repeat(np.eye(3), [3, 4, 3], axis=0)
    clean = np.einsum("ir,jr,kr->ijk", signal, signal, signal)
    data = clean + np.abs(np.random.default_rng(seed).normal(0, noise, clean.shape))
    return Toy(data, clean, signal)


def salt_and_pepper(
    x: ArrayLike, density: float, seed: int = 0, peak: float = 1.0
) -> NDArray[np.floating]:
    """Return a copy of ``x`` with each entry, at probability ``density``, set to 0 or ``peak``.

    Both are equally likely. For one seed, a higher density keeps the hits of a lower one.
    """
    x = np.asarray(x)
    if not 0 <= density <= 1:
        raise ValueError(f"density is the share of entries hit, in [0, 1], not {density}")
    if (x > peak).any():
        raise ValueError(
            f"the data reach {np.nanmax(x):g}, above the salt's value of {peak:g}: "
            "scale them to [0, 1] or give peak"
        )
    rng = np.random.default_rng(seed)
    hit = rng.random(x.shape) < density
    noisy = x.astype(x.dtype if x.dtype.kind == "f" else np.float64)
    noisy[hit] = peak * (rng.random(x.shape) < 0.5)[hit]
    return noisy
