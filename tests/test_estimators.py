import numpy as np
import pandas as pd
import pytest
import scipy.sparse
import sparse
from scipy.optimize import nnls
from sklearn.base import clone
from sklearn.datasets import load_digits
from sklearn.linear_model import RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.utils.estimator_checks import parametrize_with_checks

from ntdlab import NMF, NTD, NTF


@pytest.fixture
def x(rng):
    return np.einsum("ir,jr,kr->ijk", *(rng.random((size, 3)) ** 3 for size in (45, 8, 7)))


@parametrize_with_checks([NMF()])
def test_scikit_learns_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("theta", [0, 0.4])
@pytest.mark.parametrize(
    "estimator", [NMF(3), NTF(3, shape=(8, 7)), NTD((3, 4, None), shape=(8, 7))]
)
def test_transform_is_least_squares_on_the_components(x, estimator, theta):
    rows = x.reshape(45, -1)
    fitted = clone(estimator).set_params(theta=theta).fit(rows[:30])
    assert fitted.fit_.model.theta == theta
    found = fitted.transform(rows[30:])
    expected = np.array([nnls(fitted.components_.T, row)[0] for row in rows[30:]])
    np.testing.assert_allclose(found, expected, atol=1e-4)
    np.testing.assert_allclose(fitted.inverse_transform(found), found @ fitted.components_)


@pytest.mark.parametrize("kind", [NTF, NTD])
def test_every_layout_gives_the_same_model(x, kind):
    rows = x.reshape(45, -1)
    for given in (x, x.tolist(), sparse.COO(x), rows, scipy.sparse.csr_array(rows)):
        estimator = kind(3, shape=(8, 7))
        back = estimator.inverse_transform(estimator.fit_transform(given))
        assert back.shape == np.shape(given)
        np.testing.assert_allclose(back.reshape(x.shape), x, atol=0.01)


def test_missing_cells_are_predicted(x, rng):
    gaps = rng.random(x.shape) < 0.2
    for given in (np.where(gaps, np.nan, x), np.ma.array(x + 9 * gaps, mask=gaps)):
        estimator = NTF(3)
        np.testing.assert_allclose(
            estimator.inverse_transform(estimator.fit_transform(given)), x, atol=1e-3
        )


def test_a_grid_search_without_labels_finds_the_rank(x, rng):
    noisy = x + 0.02 * rng.normal(size=x.shape)
    search = GridSearchCV(NTF(), {"n_components": [1, 3, 12]}, cv=2, error_score="raise")
    assert search.fit(noisy).best_params_ == {"n_components": 3}
    assert -1 < search.score(noisy[:1]) < 0


def test_a_pipeline_classifies_digits():
    digits = load_digits()
    pipeline = make_pipeline(NTD((16, 6, 6), max_iter=40), RidgeClassifier())
    search = GridSearchCV(pipeline, {"ntd__theta": [0, 0.2]}, cv=2, error_score="raise")
    assert search.fit(digits.images[:400], digits.target[:400]).best_score_ > 0.7


def test_names_go_in_and_come_out(x):
    frame = pd.DataFrame(x[:, 0], [f"s{n}" for n in range(45)], list("abcdefg"))
    estimator = NMF(2).set_output(transform="pandas")
    out = estimator.fit_transform(frame)
    assert list(out.columns) == ["nmf0", "nmf1"]
    assert out.index.equals(frame.index)
    with pytest.raises(ValueError, match="same order"):
        estimator.transform(frame.iloc[:, ::-1])


def test_bad_input_names_the_cause(x):
    with pytest.raises(ValueError, match="use NTF or NTD"):
        NMF().fit(x)
    with pytest.raises(ValueError, match=r"shape \(7, 7\)"):
        NTF(shape=(7, 7)).fit(x.reshape(45, -1))
    with pytest.raises(ValueError, match=r"shape \(8, 7\)"):
        NTF().fit(x).transform(x.swapaxes(1, 2))
    with pytest.raises(ValueError, match="cannot be None"):
        NTD((None, 2, 2)).fit(x)
    with pytest.raises(ValueError, match="2 components"):
        NTF().fit(x).inverse_transform(np.ones((1, 3)))
