"""Missing values and weights."""

import numpy as np
import pytest
import reference as ref
from scipy.io import loadmat
from scipy.optimize import nnls

from ntdlab import decompose

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


@pytest.mark.parametrize("init", ref.INITS)
@pytest.mark.parametrize("loss", ["ls", "kl"])
@pytest.mark.parametrize("model", ["nmf", "nsntf", "ntd"])
def test_what_lies_under_the_mask_never_matters(rng, model, loss, init):
    x, rank = ref.noisy(model, rng)
    seen = rng.random(x.shape) < 0.8
    junk = np.where(seen, x, rng.choice([np.inf, -np.inf, np.nan, -5, 1e300], x.shape))
    settings = {"loss": loss, "init": init, "max_iter": 3}
    expected = decompose(x, model, rank, mask=seen, **settings)
    assert expected.n_missing == (~seen).sum()
    for data, mask in [
        (junk, seen),
        (junk, seen.astype(int)),
        (np.where(seen, x, np.nan), None),
        (np.ma.array(junk, mask=~seen), None),
    ]:
        ref.assert_blocks(decompose(data, model, rank, mask=mask, **settings), expected.blocks())


def test_junk_beyond_float32_under_the_mask_does_not_matter(rng):
    x, seen = rng.random((6, 5), np.float32) * 1e-30, rng.random((6, 5)) < 0.8
    fits = [decompose(np.where(seen, x, junk), "nmf", 2, mask=seen) for junk in (0, 3e38)]
    ref.assert_blocks(fits[1], fits[0].blocks(), rtol=0)


@pytest.mark.parametrize("solver", ref.SOLVERS)
@pytest.mark.parametrize("share", [0.8, 0.1])
def test_weights_give_scipys_weighted_least_squares(rng, solver, share):
    x, start = rng.random((4, 12, 10)), ref.draw("ntf", rng, (4, 12, 10), 2, power=2)
    weights = rng.uniform(1, 7, x.shape) * (rng.random(x.shape) < share)
    weights[:, range(12), range(-2, 10)] = 3  # so that no slice is empty
    roots = np.sqrt(weights).ravel()
    best = nnls(ref.design("ntf", start, 0) * roots[:, None], x.ravel() * roots)[1] ** 2 / 2
    settings = {"init": start, "frozen": (1, 2), "tol": 1e-6, "prior": None}
    fit = decompose(x, "ntf", 2, solver=solver, mask=weights, **settings)
    assert fit.loss == pytest.approx(best, rel=1e-4)
    seen = weights > 0
    assert fit.relative_error == pytest.approx(ref.relative_error(x[seen], fit.reconstruct()[seen]))


@pytest.mark.parametrize("loss", ["ls", "kl"])
def test_a_weight_of_two_is_a_slice_taken_twice(rng, loss):
    (x, rank), start = ref.noisy("ntd", rng), ref.draw("ntd", rng)
    counts = np.array([2, 1, 1, 3, 1, 1, 1])
    settings = {"loss": loss, "solver": "mu", "max_iter": 5}
    weighted = decompose(x, "ntd", rank, mask=counts[:, None, None], init=start, **settings)
    start[0] = start[0].repeat(counts, 0)
    repeated = decompose(x.repeat(counts, 0), "ntd", rank, init=start, **settings)
    np.testing.assert_allclose(weighted.reconstruct().repeat(counts, 0), repeated.reconstruct())
    assert weighted.loss == pytest.approx(repeated.loss)


@pytest.mark.parametrize("loss", ["ls", "kl"])
@pytest.mark.parametrize("model", ["ntf", "ntd"])
def test_a_tenth_of_the_cells_predicts_the_rest(rng, model, loss):
    rank = ref.SIX[model][1]
    x = ref.tensor(model, ref.draw(model, rng, (24, 22, 20), rank, power=2))
    seen = rng.random(x.shape) < 0.1
    fit = decompose(x, model, rank, loss=loss, mask=seen, max_iter=300)
    filled = fit.impute(np.where(seen, x, np.nan))
    np.testing.assert_array_equal(filled[seen], x[seen])
    np.testing.assert_array_equal(filled, fit.impute(x, mask=seen))
    assert ref.relative_error(x, filled) < 0.02


@pytest.mark.parametrize("loss", ["ls", "kl"])
@pytest.mark.parametrize("model", ref.EIGHT)
def test_a_wholly_missing_slice_is_reported_and_not_invented(rng, model, loss):
    x, rank = ref.noisy(model, rng)
    x[:, 2] = np.nan
    with pytest.warns(UserWarning, match="no observed cell"):
        fit = decompose(x, model, rank, loss=loss, max_iter=5)
    assert {mode: list(found) for mode, found in fit.empty_slices.items()} == {1: [2]}
    assert "no observed cell" in str(fit)
    assert not fit.reconstruct()[:, 2].any()
    assert list(np.flatnonzero(fit.factor_table(1).isna().any(axis=1))) == [2]
    predicted = fit.predict(np.indices(x.shape).reshape(x.ndim, -1)).reshape(x.shape)
    for values in (predicted, fit.impute(x)):
        np.testing.assert_array_equal(np.isnan(values), np.isnan(x))


def test_the_sugar_spectra_with_their_gaps(shared):
    x = loadmat(shared / "fluorescence" / "sugar.mat")["X"].reshape(268, 53, 7, order="F")
    fit, seen = decompose(x, "ntf", 4, max_iter=100), ~np.isnan(x)
    assert fit.n_missing == 4288
    assert fit.relative_error == pytest.approx(ref.relative_error(x[seen], fit.reconstruct()[seen]))
    assert fit.relative_error < decompose(x, "ntf", 3, max_iter=100).relative_error
