from itertools import permutations

import numpy as np
import pytest

from ntdlab.metrics import congruence, match_components, psnr, sparseness


def test_sparseness_follows_hoyers_formula(rng):
    x = rng.standard_normal((9, 4))
    naive = [(3 - np.abs(column).sum() / np.linalg.norm(column)) / 2 for column in x.T]
    assert sparseness(x, axis=0) == pytest.approx(naive)
    assert sparseness(x) == pytest.approx((6 - np.abs(x).sum() / np.linalg.norm(x)) / 5)


def test_sparseness_at_its_ends():
    assert sparseness([[0, 2, 0], [0, 2, 5]], axis=0) == pytest.approx([1, 0, 1])
    assert sparseness([[0, 3]], axis=0).tolist() == [1, 0]


@pytest.mark.parametrize("unit", [1e-200, 1e200])
def test_scores_do_not_depend_on_units(rng, unit):
    a, b = rng.random((2, 8, 3))
    assert sparseness(a * unit) == pytest.approx(sparseness(a))
    assert congruence(a * unit, b / unit) == pytest.approx(congruence(a, b))
    assert psnr(a * unit, b * unit, peak=unit) == pytest.approx(psnr(a, b))


def test_psnr_of_known_errors():
    clean = np.zeros((4, 4, 2))
    estimate = clean + np.array([0.1, 0.01])
    assert psnr(clean, estimate, sample_mode=2) == pytest.approx((20 + 40) / 2)
    assert psnr(clean, estimate) == pytest.approx(-10 * np.log10(0.0101 / 2))
    assert psnr(np.uint8([0]), np.uint8([255]), peak=255) == 0
    assert psnr(clean, clean) == np.inf


def test_matching_undoes_order_and_scale_at_unequal_ranks(rng):
    a = rng.random((12, 4))
    b = a[:, [2, 0, 3, 1]] * [1, 10, 0.1, 3]
    assert match_components(a, b)[1].tolist() == [1, 3, 0, 2]
    assert np.array_equal(match_components(a, b[:, :2]), [[0, 2], [1, 0]])
    assert congruence(a, b[:, :2]) == pytest.approx(1)


def test_factor_match_score_equals_a_search_over_permutations(rng):
    a, b = ([rng.random((size, 4)) for size in (5, 6, 3)] for _ in range(2))
    p, q = (np.einsum("ir,jr,kr->rijk", *factors).reshape(4, -1) for factors in (a, b))
    cosines = p @ q.T / np.outer(np.linalg.norm(p, axis=1), np.linalg.norm(q, axis=1))
    best = max(cosines[range(4), order].mean() for order in permutations(range(4)))
    assert congruence(a, b) == pytest.approx(best)


def test_a_zero_column_matches_nothing():
    assert congruence(np.eye(2), [[1, 0], [0, 0]]) == 0.5


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: sparseness([]), "empty"),
        (lambda: sparseness([1, np.nan]), "NaN"),
        (lambda: psnr(np.ones((2, 1)), np.ones(2)), "shape"),
        (lambda: psnr([1], [1], peak=0), "peak"),
        (lambda: congruence(np.eye(2), np.eye(3)), "rows"),
        (lambda: congruence([np.eye(2), None], [np.eye(2), None]), "matrix"),
        (lambda: congruence([np.eye(2), np.eye(3)], [np.eye(2), np.eye(3)]), "one rank"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()
