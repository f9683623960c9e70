"""Fast nonnegative matrix and tensor decompositions.

``ntdlab.decompose(x, "ntd", rank=(24, 24, 30))`` returns a `Fit`. Names load on first use, so
importing the package costs almost nothing.
"""

from importlib import import_module
from pathlib import Path
from typing import Any

__version__ = "0.1.0"

# A checkout keeps conf/ and experiments/ beside the package; a wheel holds them inside it.
if not (Path(__file__).parent / "conf").is_dir():
    __path__.append(str(Path(__file__).parent.parent))

_HOMES = {
    "decompose": "api",
    "Fit": "fit",
    "load": "fit",
    "read": "io",
    "ConvergenceWarning": "result.convergence",
    "Loss": "losses",
    "BetaDivergence": "losses",
    "Regularizer": "regularizers",
    "Constraint": "regularizers",
    "Box": "regularizers",
    "Nonnegative": "regularizers",
    "Simplex": "regularizers",
    "UnitNorm": "regularizers",
    "Penalty": "regularizers",
    "L1": "regularizers",
    "L2": "regularizers",
    "Solver": "solvers",
    "Auto": "solvers",
    "Problem": "problem",
    "ModelFamily": "models",
    "Scaling": "models.scaling",
    "Dictionary": "models",
    "Templates": "models",
    "congruence": "metrics",
    "psnr": "metrics",
    "sparseness": "metrics",
    "select_rank": "selection",
    "ambiguity": "selection",
    "stability": "selection",
    "core_consistency": "selection",
    "slice_residuals": "selection",
    "leverage": "selection",
    "split_half": "selection",
    "bootstrap": "selection",
    "consensus": "selection",
    "holdout": "selection",
    "NMF": "estimators",
    "NTD": "estimators",
    "NTF": "estimators",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(f".{_HOMES[name]}", __name__), name)
    if name in ("datasets", "metrics", "plots", "testing"):
        return import_module(f".{name}", __name__)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
