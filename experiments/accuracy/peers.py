"""The peers' default answers to the problems that they can take."""

from typing import Any

import numpy as np
from sklearn.decomposition import NMF
from tensorly import decomposition

BETAS = {"ls": 2, "kl": 1, "is": 0}


def scikit_learn(x: np.ndarray, model: str, rank: Any, loss: Any = "ls") -> list[np.ndarray] | None:
    """Return the two factors of its NMF, or None for a problem that it refuses."""
    if model != "nmf" or not (x >= 0).all():
        return None
    beta = BETAS.get(loss, loss)
    nmf = NMF(rank, solver="cd" if beta == 2 else "mu", beta_loss=beta, random_state=0)
    return [nmf.fit_transform(x), nmf.components_.T]


def tensorly(x: np.ndarray, model: str, rank: Any, loss: Any = "ls") -> Any:
    """Return its HALS fit or, with gaps, its multiplicative one; None if it has neither."""
    seen = ~np.isnan(x)
    if loss != "ls" or model not in ("nmf", "ntf", "ntd") or (model == "ntd" and not seen.all()):
        return None
    if model == "ntd":
        return decomposition.non_negative_tucker_hals(x, list(rank), random_state=0)
    if seen.all():
        return decomposition.non_negative_parafac_hals(x, rank, random_state=0)
    mask = seen.astype(x.dtype)
    return decomposition.non_negative_parafac(np.nan_to_num(x), rank, mask=mask, random_state=0)
