"""What `decompose` promises for any input: units, types, odd shapes, seeds and clear refusals."""

import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
import reference as ref
from scipy.io import loadmat

from ntdlab import Box, Dictionary, Scaling, Simplex, Templates, congruence, decompose

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
X = np.random.default_rng(0).random((6, 5, 4)) + 0.1


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("loss", ["ls", "kl", "is"])
@pytest.mark.parametrize("model", ref.EIGHT)
def test_units_and_precision_do_not_matter(rng, model, loss, dtype):
    x, rank = ref.noisy(model, rng)
    # Rounding may tip a check of a train's early steps either way, and the paths meet again later.
    settings = {"loss": loss, "max_iter": 30 if model == "tt" else 8, "rotation": None}
    expected = decompose(x, model, rank, **settings).reconstruct()
    for unit in (1e-30, 1e-7, 1e7, 1e30):
        fit = decompose((x * unit).astype(dtype), model, rank, **settings)
        found = fit.reconstruct()
        assert {a.dtype for a in (found, *fit.blocks().values())} == {np.dtype(dtype)}
        assert ref.relative_error(expected, found.astype(float) / unit) < 0.02
        assert fit.loss == pytest.approx(
            ref.divergence(x * unit, found.astype(float), loss), rel=1e-3, abs=0
        )


@pytest.mark.parametrize("init", ref.INITS)
@pytest.mark.parametrize("solver", ref.SOLVERS)
def test_units_do_not_matter_to_any_solver_or_start(solver, init):
    errors = [
        decompose(X * unit, "ntd", 2, solver=solver, init=init, max_iter=20).relative_error
        for unit in (1, 1e-30, 1e30)
    ]
    assert errors == pytest.approx([errors[0]] * 3, rel=0.02)


@pytest.mark.parametrize(
    ("unit", "settings"),
    [
        (1e-30, {"constraints": Box()}),
        (1e30, {"constraints": Box()}),
        (1e-30, {"l1": 100.0}),
        (1e-30, {"l2": 100.0}),
        (1e-6, {"loss": -1}),
        (1e7, {"loss": 4}),
        (1, {"mask": X * 1e-60}),
        (1, {"mask": X * 1e60}),
    ],
)
def test_float32_at_its_limits_gives_a_true_error_or_a_reason(unit, settings):
    try:
        fit = decompose((X * unit).astype(np.float32), "ntf", 2, max_iter=20, **settings)
    except ValueError as error:
        assert "float32" in str(error) or "float64" in str(error)
    else:
        error = ref.relative_error(X * unit, fit.reconstruct().astype(float))
        assert fit.relative_error == pytest.approx(error, rel=1e-3)


LAYOUTS = {
    "fortran": np.asfortranarray,
    "permuted": lambda x: np.moveaxis(np.moveaxis(x, 0, 1).copy(), 1, 0),
    "strided": lambda x: np.repeat(x, 2, 1)[:, ::2],
    "reversed": lambda x: x[::-1].copy()[::-1],
    "big-endian": lambda x: x.astype(">f8"),
    "uint8": lambda x: x.astype(np.uint8),
    "objects": lambda x: x.astype(object),
    "lists": np.ndarray.tolist,
}


@pytest.mark.parametrize("loss", ["ls", "kl"])
@pytest.mark.parametrize("model", ["nmf", "nsntf", "ntd", "tt", "triple"])
def test_layout_and_type_do_not_matter(rng, model, loss):
    shape, rank = ref.EIGHT[model]
    x = rng.integers(0, 256, shape).astype(float)
    expected = decompose(x, model, rank, loss=loss, max_iter=4).reconstruct()
    for name, convert in LAYOUTS.items():
        found = decompose(convert(x), model, rank, loss=loss, max_iter=4).reconstruct()
        assert ref.relative_error(expected, found) < 1e-7, name


@pytest.mark.parametrize("solver", ref.SOLVERS)
def test_inputs_are_neither_changed_nor_shared_with_the_fit(rng, solver):
    (x, rank), start = ref.noisy("ntd", rng), ref.draw("ntd", rng)
    x[0, 0, 0], mask = np.nan, 2 * rng.random(x.shape)
    inputs = [x, mask, *start.values()]
    copies = [array.copy() for array in inputs]
    fit = decompose(x, "ntd", rank, solver=solver, init=start, mask=mask, frozen=1, max_iter=3)
    for array, copy in zip(inputs, copies, strict=True):
        np.testing.assert_array_equal(array, copy)
        assert not any(np.shares_memory(array, block) for block in fit.blocks().values())


@pytest.mark.parametrize("init", ["auto", "random", "kim_choi"])
def test_one_seed_gives_one_result(init):
    first, again, *others = (
        decompose(X, "ntd", 2, init=init, seed=seed, max_iter=3) for seed in (7, 7, 8, None)
    )
    ref.assert_blocks(again, first.blocks(), rtol=0)
    assert not any(np.array_equal(first.core, other.core) for other in others)


ODD = {
    "one cell": (np.full((1, 1), 2.0), "nmf", 1),
    "one row": (X[0, :1], "nmf", 3),
    "constant": (np.full((4, 3, 2), 5.0), "ntd", 2),
    "booleans": (np.tri(2, dtype=bool)[:, :, None], "ntd", (2, None, 1)),
    "one nonzero": (np.pad([[[1.0]]], 2), "ntf", 2),
    "zero slices": (np.pad(np.outer([1.0, 2], [3, 4, 5]), 1), "nsnmf", 2),
    "rank above the sizes": (np.ones((2, 3, 2)), "ntf", 7),
    "order 5": (np.arange(1.0, 4).reshape(1, 3, 1, 1, 1) * np.ones((2, 1, 1, 2, 2)), "nsntd", 1),
    "wide train": (np.ones((3, 1, 3, 2)), "tt", 5),
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"loss": "kl"},
        {"solver": "mu", "init": "kim_choi"},
        {"solver": "bcd"},
        {"solver": "als"},
    ],
    ids=str,
)
@pytest.mark.parametrize("case", ODD)
def test_degenerate_data_that_the_model_can_hold_is_fitted(case, settings, dtype):
    x, model, rank = ODD[case]
    theta = 0.1 if model.startswith("ns") else None
    fit = decompose(x.astype(dtype), model, rank, theta=theta, max_iter=150, **settings)
    assert ref.relative_error(x, fit.reconstruct()) < 0.01
    assert np.isfinite([fit.loss, fit.relative_error, fit.nash_distance]).all()


@pytest.mark.parametrize("solver", ref.SOLVERS)
def test_least_squares_fits_negative_cells_without_clipping(solver):
    x = np.array([[4.0, 3.0, 2.0], [3.0, 2.0, -1.0], [2.0, 3.0, 1.0]])
    u, s, vt = np.linalg.svd(x)
    fit = decompose(x, "nmf", 1, solver=solver, tol=1e-10)
    np.testing.assert_allclose(fit.reconstruct(), s[0] * np.outer(u[:, 0], vt[0]), atol=1e-4)


def test_centred_data_is_fitted_on_request():
    x = X - X.mean()
    fit = decompose(x, "ntf", 2, allow_negative=True)
    assert fit.relative_error == pytest.approx(ref.relative_error(x, fit.reconstruct()))
    assert fit.relative_error < 0.95


def test_the_amino_acids_give_the_published_answer(shared):
    data = loadmat(shared / "fluorescence" / "claus.mat")
    fit = decompose(data["X"], "ntf", 3)
    assert 100 * (1 - fit.relative_error**2) == pytest.approx(99.937, abs=5e-4)
    correlations = np.corrcoef(fit.factors[0].T, data["y"].T)[:3, 3:]
    assert correlations.max(0).min() >= 0.998
    assert congruence(fit.factors[0], data["y"]) > 0.99


def with_cell(value):
    return np.where(X.max() == X, value, X)


BAD = [
    ({"x": with_cell(np.inf)}, "infinity"),
    ({"x": with_cell(-np.inf)}, "infinity"),
    ({"x": X[:0]}, "empty"),
    ({"x": 0 * X}, "all zeros"),
    ({"x": np.nan * X}, "missing"),
    ({"x": X[0, 0]}, "two modes"),
    ({"x": X + 1j}, "real numbers"),
    ({"x": [["a", "b"], ["c", "d"]]}, "real numbers"),
    ({"x": pd.DataFrame({"a": [1, 2], "name": ["p", "q"]})}, "'name'"),
    ({"x": X - X.mean()}, "allow_negative"),
    ({"x": with_cell(-1e-9), "loss": "kl", "allow_negative": True}, "negative"),
    ({"x": with_cell(0), "loss": "is"}, "zero"),
    ({"model": "pca"}, "unknown model 'pca'.*ntd"),
    ({"model": None}, "model"),
    ({"model": "nmf"}, "2 modes"),
    ({"model": "triple", "x": X[0]}, "3 modes"),
    *(({"rank": rank}, "rank") for rank in (0, -1, 2.5, "2", True, None, (2, 2), (2, 0, 2), 5)),
    ({"rank": np.array(2.5)}, "rank"),
    ({"rank": (None, None, None)}, "whole"),
    ({"model": "ntf", "rank": (2, 3, 2)}, "one rank"),
    ({"model": "ntf", "rank": 10**7}, "GB"),
    ({"model": "tt", "rank": (2, 2, 2)}, "rank"),
    ({"model": "tt", "rank": (2, None)}, "rank"),
    *(({"model": "nsntd", "theta": theta}, "theta") for theta in (-0.1, 1.1, np.nan, "high")),
    ({"theta": 0.5}, "theta"),
    ({"core_rank": 2}, "core_rank"),
    ({"model": "triple", "core_rank": 0}, "core_rank"),
    *(({"loss": loss}, "loss") for loss in ("l1", np.nan, 100, None)),
    ({"solver": "newton"}, "solver"),
    *(({"solver": solver, "loss": "kl"}, "loss='ls'") for solver in ("hals", "bcd", "als")),
    ({"solver": "pgd", "momentum": True}, "momentum"),
    ({"momentum": "no"}, "momentum"),
    ({"allow_negative": "no"}, "allow_negative"),
    *(({"init": init}, "init") for init in ("svd", 3, (None, [None]), {7: np.ones((6, 2))})),
    ({"init": {0: np.ones((6, 3))}}, r"\(6, 3\).*\(6, 2\)"),
    *(({"init": {0: np.full((6, 2), value)}}, "init") for value in (-1, 0, np.nan)),
    *(({"mask": mask}, "mask") for mask in (X[:2], -X, with_cell(np.nan), X.astype(str))),
    ({"mask": X < 0}, "missing"),
    ({"absent": "missing"}, "sparse"),
    ({"absent": "skip"}, "absent"),
    *(({"constraints": c}, "constraints") for c in ({3: Box()}, {"A": Box()}, Box, Simplex(5))),
    *(({name: value}, name) for name in ("l1", "l2") for value in (-1, np.inf, {9: 1}, "big")),
    ({"frozen": 0}, "frozen.*init"),
    ({"frozen": 5}, "frozen"),
    ({"frozen": 0, "l1": {0: 1}, "init": {0: np.ones((6, 2))}}, "frozen"),
    ({"frozen": [0, 1, 2, "core"]}, "nothing to fit"),
    ({"scaling": "l2"}, "scaling"),
    ({"scaling": Scaling(carrier=4)}, "carrier"),
    ({"scaling": Scaling(), "l1": 1}, "penalties"),
    ({"structure": {0: np.ones((6, 2))}}, "Dictionary"),
    ({"structure": {0: Dictionary(np.ones((5, 2)))}}, "shape"),
    ({"structure": {0: Templates(-np.ones((6, 2, 2)))}}, "nonnegative"),
    ({"structure": {0: Dictionary(np.ones((6, 2)))}, "model": "tt"}, "factor matrix"),
    *(({name: -1}, name) for name in ("max_iter", "tol", "max_seconds", "seed")),
    *(({name: "x"}, name) for name in ("max_iter", "tol", "stop", "seed", "callback")),
    ({"restarts": 0}, "restarts"),
]


@pytest.mark.parametrize(("changes", "cause"), BAD, ids=["-".join(c) for c, _ in BAD])
def test_a_bad_argument_is_refused_with_its_cause(changes, cause):
    with pytest.raises((ValueError, TypeError), match=cause):
        decompose(**{"x": X, "model": "ntd", "rank": 2, **changes})


def test_a_fit_imports_nothing_heavy():
    script = (
        "import sys, ntdlab; assert 'numba' not in sys.modules;"
        "str(ntdlab.decompose([[1, 2], [3, 4]], 'nmf', 1)); print(*sys.modules)"
    )
    loaded = set(subprocess.check_output([sys.executable, "-c", script], text=True).split())
    assert "ntdlab.api" in loaded
    assert not loaded & {"hydra", "mlflow", "pandas", "matplotlib", "sklearn", "dask", "xarray"}
