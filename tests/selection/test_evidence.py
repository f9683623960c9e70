"""The default way to choose a rank."""

import numpy as np
import pytest

import ntdlab
from ntdlab.selection.rank import sample
from ntdlab.storage.observations import as_array, as_data


def cp(rng, weights, noise, shape=(25, 20, 15)):
    factors = [rng.random((size, len(weights))) ** 2 for size in shape]
    x = np.einsum("r,ir,jr,kr->ijk", weights, *(f / np.linalg.norm(f, axis=0) for f in factors))
    return x + noise * np.sqrt(np.mean(x**2)) * rng.standard_normal(shape)


@pytest.mark.parametrize(
    ("weights", "scale"), [([1, 1, 1, 0.1], 1e-12), ([1, 1, 0.2, 0.2, 0.2, 0.2], 1e12)]
)
def test_small_components_count_at_any_scale(rng, weights, scale):
    x = scale * cp(rng, weights, 0.01)
    choice = ntdlab.select_rank(x, "ntf")
    assert (choice.rank, choice.clear, choice.candidates) == (len(weights), True, [len(weights)])
    assert choice.table["rank"].max() == len(weights) + 2


def test_curvature_doubts_a_knee_with_smaller_components_after_it(rng):
    choice = ntdlab.select_rank(cp(rng, [1, 1, 1, 0.1], 0.01), "ntf", range(1, 7), "curvature")
    assert not choice.clear
    assert 4 in choice.candidates


@pytest.mark.parametrize("loss", ["kl", "ls"])
def test_counts_of_unequal_topics(rng, loss):
    mixes = rng.dirichlet([0.2] * 3, 120) * [6, 2, 1]
    topics = rng.dirichlet(np.full(80, 0.3), 3)
    x = rng.poisson(500 * mixes / mixes.sum(1, keepdims=True) @ topics)
    assert ntdlab.select_rank(x, "nmf", loss=loss).rank == 3


@pytest.mark.parametrize("gaps", [0, 0.2])
def test_tucker_gets_a_rank_per_mode(rng, gaps):
    core = np.zeros((2, 4, 3))
    core[[0, 1, 0, 1], [0, 1, 2, 3], [0, 1, 2, 2]] = 1
    factors = [rng.random((size, r)) ** 4 for size, r in zip((16, 14, 12), core.shape, strict=True)]
    x = np.einsum("abc,ia,jb,kc->ijk", core, *factors) + 0.002 * rng.normal(size=(16, 14, 12))
    choice = ntdlab.select_rank(
        np.where(rng.random(x.shape) < gaps, np.nan, x), "ntd", max_iter=150
    )
    assert (choice.rank, choice.clear) == ((2, 4, 3), True)


def test_a_high_rank_is_reached_without_fitting_all_the_lower_ones(rng):
    x = rng.random((80, 25)) ** 4 @ rng.random((25, 90)) ** 4 + 0.003 * rng.normal(size=(80, 90))
    choice = ntdlab.select_rank(x, "nmf")
    assert choice.rank == 25
    assert len(choice.table) < 8


@pytest.mark.parametrize("method", ["auto", "holdout"])
@pytest.mark.parametrize(("model", "shape"), [("nmf", (40, 30)), ("ntf", (14, 12, 10))])
@pytest.mark.parametrize("spread", [0.3, 1.5])
def test_noise_alone_is_never_a_clear_rank_above_one(rng, method, model, shape, spread):
    choice = ntdlab.select_rank(rng.lognormal(0, spread, shape), model, range(1, 5), method)
    assert choice.rank == 1 or not choice.clear


def test_heavy_noise_leaves_doubt_and_candidates(rng):
    choice = ntdlab.select_rank(cp(rng, [1, 1, 1], 1.0), "ntf", allow_negative=True)
    assert not choice.clear
    assert choice.rank in choice.candidates
    assert 2 <= len(choice.candidates) <= 3
    assert "in doubt among" in repr(choice)


def test_the_mean_of_positive_noise_is_not_taken_for_a_component():
    choice = ntdlab.select_rank(ntdlab.datasets.toy().data, "ntf")
    assert (choice.rank, choice.candidates) == (3, [3, 4])


def test_real_data_has_its_rank(shared):
    amino = ntdlab.read(shared / "fluorescence" / "claus.mat", variable="X")
    assert ntdlab.select_rank(amino, "ntf").rank == 3
    densities = np.asarray(ntdlab.datasets.sundell(shared / "sediment").densities)
    assert ntdlab.select_rank(densities.reshape(20, -1), "nmf").rank == 3


@pytest.mark.parametrize("as_sparse", [False, True])
def test_sums_over_a_sample_estimate_those_over_all_cells(rng, monkeypatch, as_sparse):
    import sparse

    monkeypatch.setattr(sample, "SAMPLED", 3000)
    rates = np.outer(0.3 + rng.random(300), 0.3 + rng.random(200))
    x = rng.poisson(rates).astype(float)
    x[5, 5] = 1e3
    drawn = sample.CellSample.of(as_data(*as_array(sparse.COO(x) if as_sparse else x)), rng)
    assert len(drawn.values) < 8000
    assert drawn.counts @ rates[tuple(drawn.cells)] == pytest.approx(rates.sum(), rel=0.05)
    assert drawn.counts @ drawn.values**2 == pytest.approx(np.sum(x**2), rel=0.01)


@pytest.mark.parametrize("shape", [(24, 16), (150, 60)])
def test_uneven_noise_is_not_counted_as_many_components(rng, shape):
    x = rng.poisson(8 * rng.random((shape[0], 2)) ** 2 @ rng.random((2, shape[1])) ** 4)
    x[3], x[:, 5] = 0, 0
    choice = ntdlab.select_rank(x, "nmf", max_iter=50)
    assert 2 in choice.candidates
