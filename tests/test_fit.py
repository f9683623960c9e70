"""What a fit offers afterwards: new samples, labels, a normal form and TensorLy's types."""

import numpy as np
import pandas as pd
import pytest
import reference as ref
import sparse
import xarray as xr
from scipy.optimize import nnls

from ntdlab import Simplex, decompose


def fitted(model, rng, **settings):
    x, rank = ref.noisy(model, rng)
    return x, decompose(x, model, rank, **{"max_iter": 20, **settings})


@pytest.fixture
def cube(rng):
    coords = {"sample": list("abcdefg"), "nm": np.arange(6) * 2.5, "day": [5, 4, 3, 2, 1]}
    return xr.DataArray(ref.noisy("ntf", rng)[0], coords)


@pytest.mark.parametrize("missing", [0, 0.2])
@pytest.mark.parametrize("model", ref.SIX)
def test_transform_along_any_mode_is_scipys_nnls(rng, model, missing):
    x, fit = fitted(model, rng)
    for mode, factor in enumerate(fit.factors):
        new = x.take([0, 1], mode) * rng.uniform(0.5, 1.5, x.take([0, 1], mode).shape)
        seen = rng.random(new.shape) >= missing
        blocks = {**fit.blocks(), mode: fit.transform(np.where(seen, new, np.nan), mode)}
        assert blocks[mode].shape == (2, factor.shape[1])
        best = nnls(ref.design(model, blocks, mode)[seen.ravel()], new[seen])[1] ** 2 / 2
        found = ref.divergence(new, ref.tensor(model, blocks), "ls", seen)
        assert found == pytest.approx(best, rel=1e-4)


@pytest.mark.parametrize("loss", ["ls", "kl", "is"])
@pytest.mark.parametrize("model", ["nmf", "nsntf", "ntd"])
def test_transform_finds_planted_coefficients_in_any_units(rng, model, loss):
    truth, rank = ref.draw(model, rng, power=2), ref.SIX[model][1]
    fit = decompose(ref.tensor(model, truth), model, rank, loss=loss, init=truth, max_iter=0)
    rows = 1e-20 * rng.uniform(0.2, 1, (4, truth[1].shape[1]))
    new = ref.tensor(model, {**truth, 1: rows})
    np.testing.assert_allclose(fit.transform(new, mode=1), rows, rtol=1e-3)
    if loss != "is":
        np.testing.assert_allclose(fit.transform(sparse.COO(new), mode=1), rows, rtol=1e-3)


def test_a_sample_gets_the_same_coefficients_in_any_company(rng):
    x, fit = fitted("ntd", rng)
    batch = x[:3] * np.array([1e-6, 0, 1e6])[:, None, None]
    alone = np.vstack([fit.transform(sample[None]) for sample in batch])
    np.testing.assert_allclose(fit.transform(batch), alone, rtol=1e-4)
    assert not alone[1].any()


def test_transform_keeps_the_constraint_and_the_penalty_of_a_row(rng):
    x, fit = fitted("ntf", rng, constraints={0: Simplex(axis=1)})
    np.testing.assert_allclose(fit.transform(3 * x[:2]).sum(1), 1)
    x, fit = fitted("ntf", rng, l1={0: 0.5}, stop="nash", tol=1e-7, max_iter=None)
    np.testing.assert_allclose(fit.transform(x[:2]), fit.factors[0][:2], atol=1e-3)


@pytest.mark.parametrize("others", [0, 2])
def test_a_new_sample_with_no_observed_cell_is_reported(rng, recwarn, others):
    x, fit = fitted("ntf", rng)
    x[0] = np.nan
    row = fit.transform(x[: 1 + others])[0]
    assert np.isnan(row).all() or any("observed" in str(w.message) for w in recwarn)


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda fit, x: fit.transform(x[0]), r"\(any, 6, 5\)"),
        (lambda fit, x: fit.transform(x, mode=3), "mode"),
        (lambda fit, x: fit.transform(x, mode="time"), "time"),
        (lambda fit, x: fit.transform(x, mode=1), "no free factor"),
        (lambda fit, x: fit.factor_table(1), "whole"),
        (lambda fit, x: fit.predict([[0], [0]]), "cells"),
        (lambda fit, x: fit.predict([[7], [0], [0]]), "outside"),
        (lambda fit, x: fit.impute(x[1:]), "shape"),
        (lambda fit, x: fit.impute(x, mask=np.ones((2, 2))), "mask"),
        (lambda fit, x: fit.impute(sparse.COO(x)), "dense|sparse"),
        (lambda fit, x: fit.normalized("l3"), "norm"),
    ],
)
def test_a_bad_request_is_refused_with_its_cause(cube, call, cause):
    fit = decompose(cube.data, "ntd", (2, None, 2), max_iter=1)
    with pytest.raises((ValueError, TypeError), match=cause):
        call(fit, cube.data)


def test_labels_stay_on_the_factors(cube):
    frame = cube[:, :, 0].to_pandas()
    for data, indexes in [(cube, list(cube.indexes.values())), (frame, frame.axes)]:
        fit = decompose(data, "ntf", 2, max_iter=5)
        for index, factor in zip(indexes, fit.normalized().factors, strict=True):
            pd.testing.assert_index_equal((table := fit.factor_table(index.name)).index, index)
            np.testing.assert_array_equal(table, factor)
        assert fit.impute(data).equals(data)


def test_new_data_masks_and_starts_are_matched_by_label(rng, cube):
    def shuffled(array):
        return array.isel(nm=rng.permutation(6), day=rng.permutation(5))

    mask = cube.copy(data=rng.random(cube.shape) < 0.8)
    fit = decompose(cube, "ntf", 2, mask=shuffled(mask).T, max_iter=5)
    ref.assert_blocks(fit, decompose(cube.data, "ntf", 2, mask=mask.data, max_iter=5).blocks())
    np.testing.assert_allclose(fit.transform(shuffled(cube).T, "sample"), fit.transform(cube.data))
    again = decompose(shuffled(cube), "ntf", 2, init=fit, max_iter=0)
    pd.testing.assert_frame_equal(again.factor_table("nm").sort_index(), fit.factor_table("nm"))
    with pytest.raises(ValueError, match=r"labels.*'day'"):
        fit.transform(cube.assign_coords(day=[19, 14, 13, 12, 11]))


@pytest.mark.parametrize("model", ref.EIGHT)
def test_normalizing_keeps_the_model_and_is_done_once(rng, model):
    _, fit = fitted(model, rng)
    normal = fit.normalized()
    np.testing.assert_allclose(ref.tensor(model, normal.blocks()), fit.reconstruct())
    ref.assert_blocks(normal.normalized(), normal.blocks())


@pytest.mark.parametrize("model", ["ntf", "ntd"])
def test_the_normal_form_forgets_the_order_and_scale_of_components(rng, model):
    x, fit = fitted(model, rng)
    blocks, order, scale = fit.blocks(), [2, 0, 1], np.array([1e-3, 5, 70])
    for mode in range(3 if model == "ntf" else 1):
        blocks[mode] = blocks[mode][:, order]
    blocks[0], blocks["core"] = blocks[0] * scale, (blocks["core"][order].T / scale).T
    normal = decompose(x, model, ref.SIX[model][1], init=blocks, max_iter=0).normalized()
    ref.assert_blocks(normal, fit.normalized().blocks())
    np.testing.assert_allclose(np.linalg.norm(normal.factors[1], axis=0), 1)
    assert (np.diff(np.linalg.norm(normal.core.reshape(3, -1), axis=1)) < 0).all()


def test_normalizing_keeps_a_constraint(rng):
    _, fit = fitted("ntf", rng, constraints={0: Simplex(axis=1)})
    np.testing.assert_allclose(fit.normalized().factors[0].sum(1), 1)
    np.testing.assert_allclose(fit.normalized().reconstruct(), fit.reconstruct())


@pytest.mark.parametrize(
    ("model", "kind"), [("ntf", "CPTensor"), ("ntd", "TuckerTensor"), ("tt", "TTTensor")]
)
def test_to_tensorly_and_back(rng, model, kind):
    x, fit = fitted(model, rng)
    converted = fit.normalized().to_tensorly()
    assert type(converted).__name__ == kind
    again = decompose(x, model, ref.EIGHT[model][1], init=converted, max_iter=0)
    np.testing.assert_allclose(again.reconstruct(), fit.reconstruct())


def test_the_summary_says_what_was_fitted_and_how_it_went(cube):
    cube[0, 0, :2] = np.nan
    fit = decompose(cube, "nsntd", (3, 2, 2), theta=0.25, max_iter=2)
    facts = "nsntd", "7 sample", "(3, 2, 2)", "0.25", "max_iter", "2 cells missing"
    for fact in (*facts, f"{fit.relative_error:.4g}"):
        assert fact in str(fit)
