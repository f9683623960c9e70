"""The starts: Kim & Choi's Tables 4 and 5, NNDSVD, and every start with every model."""

import numpy as np
import pytest
import reference as ref
import sparse
from sklearn.decomposition._nmf import _initialize_nmf

import ntdlab
from ntdlab import decompose


def states(x, model, rank, count):
    """The blocks after the first iterations of the paper's start that cover the whole model."""
    found = []

    def keep(step):
        if step.phase == "init":
            found.append(step.fit().blocks())
        return len(found) == count

    decompose(x, model, rank, init="kim_choi", callback=keep)
    return found


def assert_proportional(found, expected):
    np.testing.assert_allclose(found / found.max(), expected / expected.max(), atol=1e-4)


def test_table_4(rng):
    x, rank = ref.noisy("nmf", rng)
    before, after = states(x, "nmf", rank, 2)
    s = before[1].T
    a = np.maximum(x @ np.linalg.pinv(s), 1e-9)
    a = a * (x @ s.T) / (a @ s @ s.T)
    s = np.maximum(np.linalg.pinv(a) @ x, 1e-9)
    s = s * (a.T @ x) / (a.T @ a @ s)
    assert_proportional(after[0], a)
    assert_proportional(after[1], s.T)


def test_table_5(rng):
    x, rank = ref.noisy("ntd", rng)
    blocks, after = states(x, "ntd", rank, 2)
    for mode in range(3):
        blocks[mode] = blocks[mode] * np.divide(*ref.gradient_terms("ntd", blocks, mode, x))
    inverses = [np.linalg.pinv(blocks[mode]) for mode in range(3)]
    blocks["core"] = np.maximum(ref.mode_products(x, inverses), 1e-9)
    blocks["core"] *= np.divide(*ref.gradient_terms("ntd", blocks, "core", x))
    for key, block in blocks.items():
        assert_proportional(after[key], block)


@pytest.mark.parametrize(("model", "phases"), [("nmf", 1), ("nsntf", 1), ("ntd", 4), ("nsntd", 4)])
def test_the_papers_iterations_are_in_the_history_and_not_in_max_iter(rng, model, phases):
    x, rank = ref.noisy(model, rng)
    fit = decompose(x, model, rank, init="kim_choi", max_iter=3)
    counts = fit.history.phase.value_counts()
    assert counts.pop("solve") == fit.n_iter == 3
    assert len(counts) == phases
    assert counts.between(30, 50).all()


def test_the_papers_start_is_ahead_of_a_random_one_on_the_faces():
    x = ntdlab.datasets.faces()[::2, ::2, ::4]
    paper = decompose(x, "ntd", 10, solver="mu", init="kim_choi", max_iter=60)
    uniform = decompose(x, "ntd", 10, solver="mu", init="random", max_iter=len(paper.history))
    assert paper.relative_error < 0.9 * uniform.relative_error


def test_nndsvd_equals_scikit_learns_but_for_its_lifted_zeros(rng):
    x = rng.random((30, 5)) @ rng.random((5, 20)) + 0.01 * rng.random((30, 20))
    fit = decompose(x, "nmf", 4, init="nndsvd", max_iter=0)
    w, h = _initialize_nmf(x, 4, init="nndsvd", random_state=0)
    for found, expected in zip(fit.factors, (w, h.T), strict=True):
        clear = expected > 0.02 * expected.mean(0)
        assert_proportional(found[clear], expected[clear])
        assert 0 < found[~clear].min() <= found[~clear].max() < 0.02 * found.max()


def test_the_random_start_is_uniform():
    for factor in decompose(np.ones((900, 900)), "nmf", 4, init="random", max_iter=0).factors:
        quartiles = np.quantile(factor / factor.max(), [0.25, 0.5, 0.75])
        np.testing.assert_allclose(quartiles, [0.25, 0.5, 0.75], atol=0.03)


@pytest.mark.parametrize("init", ref.INITS)
@pytest.mark.parametrize("model", ref.EIGHT)
def test_every_start_leads_to_a_good_fit_of_dense_and_sparse_data(rng, model, init):
    x, rank = ref.noisy(model, rng)
    x[x < np.quantile(x, 0.05)] = 0
    if (model, init) == ("tt", "nndsvd"):
        with pytest.raises(ValueError, match="nndsvd"):
            decompose(x, model, rank, init=init)
        return
    for data in (x, sparse.COO(x)):
        fit = decompose(data, model, rank, init=init, max_iter=30)
        assert ref.relative_error(x, fit.reconstruct()) < 0.22  # the noise alone gives 0.17


def test_a_given_start_is_used_as_it_is_and_its_gaps_are_drawn(rng):
    (x, rank), start = ref.noisy("ntd", rng), ref.draw("ntd", rng)
    fit = decompose(x, "ntd", rank, init=(start["core"], [start[0], None, start[2]]), max_iter=0)
    ref.assert_blocks(fit, {key: start[key] for key in (0, 2, "core")}, rtol=0)
    assert (fit.factors[1] > 0).all()


@pytest.mark.parametrize("init", ref.INITS)
@pytest.mark.parametrize("model", ["nmf", "ntd"])
def test_every_start_survives_data_with_no_positive_cell(rng, model, init):
    x, rank = ref.noisy(model, rng)
    fit = decompose(-x, model, rank, init=init, allow_negative=True, max_iter=20)
    assert fit.relative_error == pytest.approx(1)
