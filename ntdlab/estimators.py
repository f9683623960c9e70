"""scikit-learn transformers, with the samples along axis 0."""

from dataclasses import KW_ONLY, dataclass, replace
from math import prod
from numbers import Integral
from typing import Any, ClassVar, Self

import numpy as np
from scipy.sparse import issparse
from sklearn.base import BaseEstimator, ClassNamePrefixFeaturesOutMixin, TransformerMixin
from sklearn.utils.validation import check_array, check_is_fitted, check_random_state, validate_data

from .algebra.arrays import Array
from .api import decompose
from .checks.arguments import number, whole_number
from .fit import Fit
from .models import recast
from .selection import holdout
from .storage.labels import is_from, unlabel
from .storage.sparse_input import is_sparse

FLOATS = (np.float64, np.float32)
SCORED_SHARE = 0.2


@dataclass(eq=False, repr=False)
class _Decomposition(ClassNamePrefixFeaturesOutMixin, TransformerMixin, BaseEstimator):
    """What the three estimators share; `NMF` documents the parameters."""

    _model: ClassVar[str]

    n_components: Any = 2
    _: KW_ONLY
    theta: float = 0.0
    loss: Any = "ls"
    solver: Any = "auto"
    init: Any = "auto"
    constraints: Any = None
    penalties: Any = None
    l1: Any = None
    l2: Any = None
    rotation: Any = "auto"
    prior: str | None = "auto"
    absent: str = "zero"
    allow_negative: bool = False
    max_iter: int | None = None
    tol: float | None = None
    restarts: int = 1
    random_state: Any = 0

    def fit(self, X: Any, y: Any = None) -> Self:
        """Learn the components of ``X``, in which NaN means missing. ``y`` is ignored."""
        x, options = self._tensor(X, reset=True), self.get_params(deep=False)
        options.pop("shape", None)
        rank, seed = options.pop("n_components"), options.pop("random_state")
        if not isinstance(seed, Integral):
            seed = check_random_state(seed).randint(2**31 - 1)
        if np.ndim(rank) == 1 and rank[0] is None:
            raise ValueError(
                "the first of n_components is the number of outputs, so it cannot be None"
            )
        model = "ns" * bool(number(self.theta, "theta", most=1)) + self._model
        try:
            fit = decompose(x, model, rank, seed=seed, progress=False, **options)
        except ValueError as error:
            if "negative" in str(error) and (x < 0).sum():  # in the words that scikit-learn expects
                raise ValueError(f"Negative values in data passed to {self}: {error}") from None
            raise
        self.fit_ = fit.normalized(carrier=0)
        self.n_components_ = self._n_features_out = fit.learned[0].shape[1]
        self.n_iter_, self.relative_error_ = fit.n_iter, fit.relative_error
        return self

    def transform(self, X: Any) -> Array:
        """Return the (n_samples, n_components_) coefficients that fit each sample best."""
        x = self._tensor(X)
        return self.fit_.transform(x)

    def inverse_transform(self, X: Any) -> Array:
        """Return the samples that these coefficients stand for, laid out as they were in `fit`."""
        check_is_fitted(self)
        coefficients = check_array(X, dtype=FLOATS)
        if (width := coefficients.shape[1]) != self.n_components_:
            raise ValueError(
                f"X has {width} columns, but there are {self.n_components_} components"
            )
        return self._with(coefficients).reconstruct().reshape(-1, *self._layout)

    def score(self, X: Any, y: Any = None) -> float:
        """Return minus the relative error of predicting a fifth of the cells from the others.

        Unlike the error of a reconstruction, this does not always favour more components.
        """
        x = self._tensor(X)
        absent = self.absent if is_sparse(x) else "zero"
        held = holdout(x, SCORED_SHARE, absent=absent, fitted=[0])
        return -held.error(self._with(self.fit_.transform(x, mask=held.mask)))

    @property
    def components_(self) -> Array:
        """The (n_components_, *sample layout) patterns that the coefficients mix, smoothed."""
        check_is_fitted(self)
        return self.inverse_transform(np.eye(self.n_components_, dtype=self.fit_.model.dtype))

    def _with(self, coefficients: Array) -> Fit:
        """Return the fitted model with other samples."""
        model = self.fit_.model
        model = recast(model, (len(coefficients), *model.shape[1:]), model.dtype)
        return replace(self.fit_, model=model, learned={**self.fit_.learned, 0: coefficients})

    def _tensor(self, X: Any, reset: bool = False) -> Any:
        """Check ``X`` as flat rows, the way scikit-learn does, and fold it for the model."""
        if not reset:
            check_is_fitted(self)
        X, layout = _flattened(X)
        if layout and self._model == "nmf":
            raise ValueError(f"NMF takes a matrix, got samples of shape {layout}; use NTF or NTD")
        checks = {"accept_sparse": "csr", "dtype": FLOATS, "ensure_all_finite": "allow-nan"}
        X = validate_data(self, X, reset=reset, **checks)
        if reset:
            self._layout = layout or (X.shape[1],)
            given = getattr(self, "shape", None)
            given = self._layout if given is None else np.atleast_1d(given).tolist()
            shape = tuple(whole_number(size, "shape", least=1) for size in given)
        else:
            shape = self.fit_.model.shape[1:]
        if prod(shape) != X.shape[1] or layout not in ((), shape):
            raise ValueError(f"each sample must have shape {shape}, got {layout or X.shape[1:]}")
        if len(shape) == 1:
            return X
        if issparse(X):
            import sparse

            X = sparse.COO.from_scipy_sparse(X)
        return X.reshape((-1, *shape))

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "fit_")

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = tags.input_tags.allow_nan = True
        tags.input_tags.positive_only = not self.allow_negative
        tags.input_tags.three_d_array = self._model != "nmf"
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _flattened(X: Any) -> tuple[Any, tuple[int, ...]]:
    """Return ``X`` with a row per sample, and the shape of a sample if that was not a row."""
    if not hasattr(X, "columns"):  # scikit-learn keeps a table's names itself
        X = unlabel(X)[0]
    if isinstance(X, np.ma.MaskedArray):
        X = np.where(X.mask, np.nan, X.data)
    elif not hasattr(X, "ndim"):
        X = np.asarray(X)
    layout = tuple(X.shape[1:]) if X.ndim > 2 else ()
    if layout:
        X = X.reshape((X.shape[0], -1))
    return X.asformat("coo").tocsr() if is_from(X, "sparse", "SparseArray") else X, layout


class NMF(_Decomposition):
    """Nonnegative matrix factorization, ``X ~ transform(X) @ components_``.

    Args:
        n_components: The rank.
        theta: The smoothing; above 0 the model is the non-smooth one, with sparser blocks.
        random_state: The seed, a ``RandomState``, or None for NumPy's global one.
        the others: As in `decompose`. Block 0 holds the samples' coefficients.

    Attributes:
        fit_: The `Fit`, with its components in order of size and their scale in mode 0.
        n_components_, n_iter_, relative_error_: Its number of outputs, iterations and error.
    """

    _model = "nmf"


@dataclass(eq=False, repr=False, kw_only=True)
class _TensorDecomposition(_Decomposition):
    shape: Any = None


class NTF(_TensorDecomposition):
    """Nonnegative CP: each sample is a mixture of ``n_components`` rank-one patterns.

    ``X`` is (n_samples, *shape), or flat rows that ``shape`` folds. The rest is as in `NMF`.
    """

    _model = "ntf"


class NTD(_TensorDecomposition):
    """Nonnegative Tucker: each sample is a mixture of patterns that share their factors.

    ``n_components`` is one rank for all modes, or one each; the first is the number of outputs.
    ``X`` is (n_samples, *shape), or flat rows that ``shape`` folds. The rest is as in `NMF`.
    """

    _model = "ntd"
