"""The true components and the true missing values, by default."""

import numpy as np
import pytest
import reference as ref
import sparse
from ntdlab.experiments.accuracy.components import swimmer
from ntdlab.experiments.accuracy.sparse_factors import KINDS, SIZES, cosines, plant, worst_cosine
from sklearn.datasets import load_wine

import ntdlab
from ntdlab import Simplex, decompose

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")


def planted(kind, noise=0.01):
    model = KINDS[kind][0]
    return *plant(kind, noise, seed=100), model, SIZES[model][1]


@pytest.mark.parametrize(
    ("kind", "case"),
    [
        ("Tucker", "plain"),
        *(("NMF, long factor sparse", c) for c in ("plain", "kl", "gaps", "sparse")),
    ],
)
def test_the_rotation_finds_the_true_factors_at_equal_loss(rng, kind, case):
    x, truth, model, rank = planted(kind)
    options = {"loss": "kl"} if case == "kl" else {}
    if case == "kl":
        x = planted(kind, 0)[0] * rng.lognormal(0, 0.01, x.shape)
    x = np.where(rng.random(x.shape) < 0.2 * (case == "gaps"), np.nan, x)
    x = sparse.COO(x) if case == "sparse" else x
    plain, fit = (decompose(x, model, rank, rotation=way, **options) for way in (None, "auto"))
    assert worst_cosine(truth, plain.factors) < 0.99 < worst_cosine(truth, fit.factors)
    assert fit.loss <= 1.0051 * plain.loss and fit.status == "converged"


def test_the_rotation_keeps_a_constraint():
    _, (spectra, shares), _, _ = planted("NMF, long factor sparse")
    shares = (shares := shares[shares.any(axis=1)]) / shares.sum(axis=1, keepdims=True)
    fit = decompose(spectra @ shares.T, "nmf", 5, constraints={1: Simplex(axis=1)})
    np.testing.assert_allclose(fit.factors[1].sum(axis=1), 1)
    assert worst_cosine([spectra, shares], fit.factors) > 0.999


def test_the_rotation_leaves_alone_what_it_must():
    x, _, model, rank = planted("NMF, both sparse")
    ref.assert_blocks(decompose(x, model, rank), decompose(x, model, rank, rotation=None).blocks())
    x, _, model, rank = planted("Tucker")
    start = decompose(x, model, rank, rotation=None)
    fit = decompose(x, model, rank, init=start, frozen=[0])
    np.testing.assert_array_equal(fit.factors[0], start.factors[0])
    assert fit.plan[-1].note.startswith("made sparsest") and "block 0" not in fit.plan[-1].note
    assert decompose(x, model, rank, init=start, rotation=[2]).plan[-1].note.endswith(": block 2")
    assert "rotation" not in decompose(x, model, rank, solver="als", max_iter=3).plan.names


def test_a_part_that_is_in_every_sample_gets_its_own_component():
    x, parts = swimmer()
    found = [
        min(
            cosines(parts, decompose(x, "nmf", 17, solver=s, seed=n).factors[0]).min()
            for n in range(3)
        )
        for s in ("auto", ntdlab.Auto(without="common part"))
    ]
    assert found[0] > 0.999 and found[1] < 0.9


def test_ambiguity_is_an_angle_that_an_equal_fit_reaches():
    """Mixing column 1 into column 0 of A is free until B's second column reaches zero."""
    a, b = np.array([[1.0, 0], [0, 1], [0, 0]]), np.array([[2.0, 1], [2, 1], [0, 1]])
    fit = decompose(a @ b.T, "nmf", 2, init={0: a, 1: b}, max_iter=0)
    angles = ntdlab.ambiguity(fit).query("block == 'mode 0'")["degrees"]
    assert sorted(angles) == pytest.approx([0, np.degrees(np.arctan(0.5))], abs=0.01)
    assert "not determined" in str(fit)
    assert "not determined" in fit.plot().get_suptitle()


def test_unique_models_are_called_determined(rng):
    x, _, model, rank = planted("NMF, both sparse")
    tensor, rank_of_tensor = ref.noisy("ntf", rng)
    for fit in (decompose(x, model, rank), decompose(tensor, "ntf", rank_of_tensor)):
        assert ntdlab.ambiguity(fit)["determined"].all()
        assert "determined" not in str(fit)


@pytest.fixture(scope="module")
def wine():
    x = load_wine().data
    return x, np.random.default_rng(3).random(x.shape) < 0.4


@pytest.mark.parametrize("loss", ["ls", "kl"])
@pytest.mark.parametrize("listed", [False, True])
def test_the_prior_beats_the_column_means_however_early_the_run_stops(wine, loss, listed):
    x, seen = wine
    y = np.where(seen, x, np.nan)
    data, options = (sparse.COO(x * seen), {"absent": "missing"}) if listed else (y, {})

    def error(**settings):
        fit = decompose(data, "nmf", 4, loss=loss, **options, **settings)
        return np.linalg.norm((fit.reconstruct() - x)[~seen]) / np.linalg.norm(
            (np.nanmean(y, 0) - x)[~seen]
        )

    assert error() < 1 < error(prior=None, max_iter=200)
    assert all(error(callback=lambda step, n=n: step.iteration >= n) < 1.5 for n in (1, 10, 50))


@pytest.mark.parametrize("loss", ["ls", "kl"])
@pytest.mark.parametrize("model", ["ntf", "ntd", "tt"])
def test_thin_samples_get_the_prior_in_the_fit_and_in_transform(rng, model, loss, tmp_path):
    rank = ref.EIGHT[model][1]
    clean = ref.tensor(model, ref.draw(model, rng, (60, 8, 7), rank, power=2))
    x = clean * rng.lognormal(0, 0.1, clean.shape)
    for sample in x[:15]:
        sample.flat[rng.permutation(56)[2:]] = np.nan
    fit = decompose(1e9 * x, model, rank, loss=loss).normalized()
    fit.save(tmp_path / "fit.npz")
    rows = ntdlab.load(tmp_path / "fit.npz").transform(1e9 * x)
    blocks = {**fit.blocks(), 0: rows.reshape(fit.blocks()[0].shape)}
    baseline = np.linalg.norm((np.nanmean(x, axis=0) - clean)[:15])
    assert "prior" in str(fit)
    for estimate in (fit.reconstruct(), ref.tensor(model, blocks)):
        assert np.linalg.norm((estimate / 1e9 - clean)[:15]) < baseline


def test_the_prior_fades_with_the_noise(rng):
    clean = rng.lognormal(size=(80, 3)) @ rng.lognormal(size=(3, 60))
    gap = clean > np.quantile(clean, 0.95)
    for noise, limit in ((0, 1e-5), (0.1, 0.1)):
        x = np.where(
            gap, np.nan, clean + noise * np.median(clean) * rng.standard_normal(clean.shape)
        )
        fit = decompose(x, "nmf", 3)
        assert ref.relative_error(clean[gap], fit.impute(x)[gap]) < limit
    assert fit.prior.noise == pytest.approx((0.1 * np.median(clean)) ** 2, rel=0.15)
    assert decompose(clean, "nmf", 3, max_iter=2).prior is None
    assert decompose(x, "nmf", 3, solver="hals", max_iter=2).prior is None


@pytest.mark.parametrize("missing", [0, 0.6])
@pytest.mark.parametrize("loss", ["ls", "kl"])
def test_intervals_cover_new_measurements(rng, loss, missing):
    clean = 100 * ref.tensor("ntf", ref.draw("ntf", rng, (20, 15, 10), 3))
    x, new = (rng.poisson(clean) if loss == "kl" else rng.normal(clean, 2) for _ in range(2))
    fit = decompose(np.where(rng.random(x.shape) < missing, np.nan, x), "ntf", 3, loss=loss)
    for level in (0.5, 0.9):
        lower, upper = fit.interval(np.indices(x.shape).reshape(3, -1), level)
        assert ((lower <= new.ravel()) & (new.ravel() <= upper)).mean() == pytest.approx(
            level, abs=0.04
        )
