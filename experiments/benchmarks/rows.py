"""What is compared: the peers, and each row's job, inputs and target."""

from dataclasses import dataclass
from typing import Any

TUNED_ON = ("toy", "faces", "pines", "routes", "flights", "classic", "sugar")
"""ntdlab's tuning may look at these data sets. All others are held out."""


@dataclass(frozen=True)
class Peer:
    """A function of peers.py with its package, its iterations and its starts, the best first.

    ``spared`` names the inputs on which it is not run.
    """

    name: str
    package: str
    function: str
    budget: int
    starts: tuple[str, ...] = ("random",)
    spared: tuple[str, ...] = ()


@dataclass(frozen=True)
class Row:
    """A job with a rank for each input. With ``same_steps`` both sides take the same steps."""

    title: str
    model: str
    loss: str
    target: float
    peers: tuple[Peer, ...]
    ranks: dict[str, Any]
    same_steps: bool = False


def held_out(name: str) -> bool:
    """Return whether the input called ``name`` is kept out of tuning."""
    return not name.startswith(TUNED_ON)


_TENSORLY, _SKLEARN, _NN_FAC = "tensorly==0.10.0", "scikit-learn==1.9.1", "nn-fac==0.3.5"
_TENSORTOOLS = Peer("tensortools HALS", "tensortools==0.4", "tensortools", 200, ("rand",))
_SVD, _NNDSVD = ("svd", "random"), ("nndsvda", "nndsvd", "random")
_TUCKER = {
    "toy": (3, 3, 3),
    "kinetic": (4, 4, 4, 4),
    "faces": (24, 24, 30),
    "pines": (30, 30, 10),
    "patches": (10, 6, 6),
}
_MATRIX = {
    "toy matrix": 3,
    "digits matrix": 16,
    "flights matrix": 10,
    "classic": 10,
    "faces matrix": 30,
    "pines matrix": 20,
    "patches matrix": 10,
}


def _without(ranks: dict[str, Any], name: str) -> dict[str, Any]:
    return {key: rank for key, rank in ranks.items() if key != name}


ROWS = {
    "ntd": Row(
        *("NTD, least squares", "ntd", "ls", 100),
        (
            Peer("TensorLy HALS", _TENSORLY, "tensorly_tucker", 100, _SVD),
            Peer("nn-fac HALS", _NN_FAC, "nn_fac", 100, ("tucker", "random")),
        ),
        _TUCKER,
    ),
    "ntf": Row(
        *("NTF, least squares", "ntf", "ls", 30),
        (Peer("TensorLy HALS", _TENSORLY, "tensorly_cp", 200, _SVD), _TENSORTOOLS),
        {"toy": 3, "kinetic": 4, "faces": 30, "pines": 20, "patches": 10},
    ),
    "nmf": Row(
        *("NMF, least squares", "nmf", "ls", 15),
        (Peer("scikit-learn CD", _SKLEARN, "scikit_learn", 200, _NNDSVD),),
        _MATRIX,
    ),
    "ntd-mu": Row(
        *("The same multiplicative steps of NTD", "ntd", "ls", 6),
        (Peer("TensorLy MU", _TENSORLY, "tensorly_tucker_mu", 100, ("common",)),),
        _TUCKER,
        same_steps=True,
    ),
    "ntd-kl": Row(
        *("NTD, KL", "ntd", "kl", 15),
        (Peer("nn-fac MU", _NN_FAC, "nn_fac", 100, ("tucker", "random")),),
        _without(_TUCKER, "pines"),
    ),
    "nmf-kl": Row(
        *("NMF, KL", "nmf", "kl", 5),
        (
            Peer(
                "scikit-learn MU", _SKLEARN, "scikit_learn", 200, ("nndsvda", "nndsvdar", "random")
            ),
        ),
        _without(_MATRIX, "pines matrix"),
    ),
    "ntf-missing": Row(
        *("NTF with missing values", "ntf", "ls", 10),
        (
            # There it takes several times as long as tensortools, and minutes for each seed.
            Peer("TensorLy MU", _TENSORLY, "tensorly_cp", 200, _SVD, ("patches, 10% missing",)),
            _TENSORTOOLS,
        ),
        {
            "toy, 30% missing": 3,
            "il2": 3,
            "sugar": 4,
            "faces, 70% missing": 10,
            "patches, 10% missing": 5,
        },
    ),
    "ntf-sparse-kl": Row(
        *("Sparse NTF, KL", "ntf", "kl", 10),
        (
            Peer("pyttb cp_apr", "pyttb==1.8.6", "pyttb", 40),
            Peer("pygenten GCP-Adam", "pygenten==0.1.5", "pygenten", 20),
        ),
        {"routes": 5, "colours": 8, "enron": 5, "flights": 10, "planted counts": 4},
    ),
}
