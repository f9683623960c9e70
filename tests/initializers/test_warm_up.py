"""The default start's shortcuts, and the repairs that the default solver makes."""

import numpy as np
import pytest

from ntdlab import congruence, decompose
from ntdlab.algebra.products import mode_products
from ntdlab.initializers.overfactor import merge_components
from ntdlab.problem.contractions.compressed import compress
from ntdlab.storage.observations import as_array, as_data


def cp(factors):
    return np.einsum("ir,jr,kr->ijk", *factors)


@pytest.mark.parametrize("beta", [1, 2])
def test_merging_rejoins_a_component_that_was_split_along_one_mode(rng, beta):
    a, b, c = rng.random((3, 9, 3)) ** 4
    share = rng.random(9)
    split = np.column_stack([a[:, 0] * share, a[:, 1:], a[:, 0] * (1 - share)])
    wide = {0: split, 1: b[:, [0, 1, 2, 0]], 2: c[:, [0, 1, 2, 0]]}
    np.testing.assert_allclose(cp(merge_components(wide, 3, beta).values()), cp([a, b, c]))


def test_compression_is_exact_for_data_of_low_multilinear_rank(rng):
    x = cp(rng.random((3, 30, 4)))
    steps = compress(as_data(*as_array(x)).storage, dict.fromkeys(range(3), 6), 1, rng)
    with pytest.raises(StopIteration) as end:
        while True:
            next(steps)
    parts = end.value.value
    np.testing.assert_allclose(mode_products(parts["core"], [parts[n] for n in range(3)]), x)


def test_a_sample_of_a_long_mode_does_not_miss_the_few_slices_that_matter(rng):
    rows, columns = rng.random((20_000, 4)) ** 4, rng.random((150, 4)) ** 4
    rows[:, 3] = 0
    rows[[7, 9_000, 19_999], 3] = 100
    fit = decompose(rows @ columns.T, "nmf", 4, max_iter=1)
    assert congruence(fit.factors[1], columns) > 0.99


BLOCKS = cp([np.kron(np.eye(5), np.ones((4, 1)))] * 3)


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("model", ["ntf", "ntd"])
def test_separate_blocks_are_all_found(model, seed):
    assert decompose(BLOCKS, model, 5, seed=seed).relative_error < 1e-3


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize(
    ("model", "dtype", "options"),
    [("triple", "d", {"core_rank": 5}), ("tt", "f", {}), ("ntd", "f", {"solver": "als"})],
)
def test_surplus_components_of_exact_data_do_not_overflow(model, dtype, options, seed):
    fit = decompose(BLOCKS.astype(dtype), model, 7, seed=seed, max_iter=100, **options)
    assert fit.relative_error < 0.9


def test_a_dead_component_is_revived_by_the_default_solver_alone(rng):
    true = rng.random((3, 10, 3)) ** 4
    start = (None, list(true * [1, 1, 0]))
    assert decompose(cp(true), "ntf", 3, init=start, solver="als").relative_error > 0.05
    assert decompose(cp(true), "ntf", 3, init=start).relative_error < 1e-6


@pytest.mark.parametrize("model", ["ntf", "nsntf"])
def test_row_grams_and_listed_cells_reach_the_same_weighted_fit(rng, model):
    import sparse

    x, seen = cp(rng.random((3, 12, 2))) + 0.05, rng.random((12, 12, 12)) < 0.6
    options = {"init": (None, list(rng.random((3, 12, 2)))), "tol": 1e-9}
    dense = decompose(x, model, 2, mask=seen, **options)
    listed = decompose(sparse.COO(x * seen), model, 2, absent="missing", **options)
    assert dense.loss == pytest.approx(listed.loss, rel=1e-3)
