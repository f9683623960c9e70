"""Saving and loading fits.

The files in tests/data were written in format 1 and must never be written again: they stand for
the fits that users already have.
"""

import json
import os
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import reference as ref

from ntdlab import Box, Constraint, Dictionary, Simplex, Templates, decompose, load

DATA = Path(__file__).parents[1] / "data"
X = np.arange(1.0, 25).reshape(4, 3, 2)


@pytest.fixture
def path(tmp_path):
    decompose(X, "ntd", 2, max_iter=3).save(tmp_path / "fit.npz")
    return tmp_path / "fit.npz"


@pytest.mark.parametrize(
    ("model", "settings"),
    [
        *((model, {}) for model in ref.EIGHT),
        ("ntd", {"rank": (2, None, None), "init": "kim_choi", "loss": 0.5, "restarts": 2}),
        ("nsntd", {"constraints": {0: Simplex(1), "core": Simplex((0, 1)), 2: Box(0.5, np.inf)}}),
        ("ntf", {"l1": {0: 0.1}, "l2": np.float32(0.5), "seed": None}),
        ("ntf", {"structure": {1: Dictionary(np.eye(6, 4) + 1)}}),
        ("ntf", {"structure": {1: Templates(np.arange(36).reshape(6, 3, 2))}}),
    ],
)
def test_a_loaded_fit_is_the_saved_one(rng, tmp_path, model, settings):
    x, rank = ref.noisy(model, rng)
    x = x.astype(np.float32)
    x[0, 0] = np.nan
    fit = decompose(x, model, **{"rank": rank, "max_iter": 3, **settings})
    fit.save(tmp_path / "new folder" / "no suffix")
    loaded = load(tmp_path / "new folder" / "no suffix")
    np.testing.assert_array_equal(loaded.reconstruct(), fit.reconstruct(), strict=True)
    np.testing.assert_array_equal(loaded.transform(x[:2]), fit.transform(x[:2]))
    pd.testing.assert_frame_equal(loaded.history, fit.history)
    assert (str(loaded), loaded.settings, loaded.terms) == (str(fit), fit.settings, fit.terms)


@pytest.mark.parametrize(
    "index",
    [
        pd.Index(["007", "é,\n", "=1+1", "007"], name="name"),
        pd.Index([0.5, np.nan, 2, 3]),
        pd.RangeIndex(4),
        pd.date_range("2020-01-01", periods=4, tz="Europe/Paris"),
        pd.period_range("2020-01", periods=4, freq="M"),
        pd.interval_range(0, 4),
        pd.CategoricalIndex(list("baab")),
        pd.CategoricalIndex(pd.cut([1, 2, 3, 4], 4)),
        pd.MultiIndex.from_product([["a", "b"], [1, 2]], names=["site", "run"]),
        pd.Index([1, "two", 3, "total"]),
    ],
    ids=lambda index: str(index.dtype),
)
def test_labels_survive_and_still_match_the_data(tmp_path, index):
    frame = pd.DataFrame(X[..., 0].T, columns=index)
    fit = decompose(frame, "nmf", 1, max_iter=2)
    fit.save(tmp_path / "fit.npz")
    loaded = load(tmp_path / "fit.npz")
    assert list(map(str, loaded.factor_table(1).index)) == list(map(str, index))
    np.testing.assert_array_equal(loaded.transform(frame), fit.transform(frame))


def test_a_users_constraint_is_named_when_it_is_needed(path):
    class Capped(Constraint):
        def project(self, block):
            return block.clip(0, 2)

    fit = decompose(X, "ntf", 2, constraints={0: Capped()}, max_iter=3)
    fit.save(path)
    np.testing.assert_array_equal(load(path).transform(X, 1), fit.transform(X, 1))
    with pytest.raises(ValueError, match="Capped"):
        load(path).transform(X, 0)


def test_a_damaged_file_names_itself_or_loads_unharmed(path):
    whole, model = path.read_bytes(), load(path).reconstruct()
    for cut in range(0, len(whole), 97):
        path.write_bytes(whole[:cut])
        with pytest.raises(ValueError, match=path.name):
            load(path)
    for at in range(0, len(whole), 7):
        path.write_bytes(whole[:at] + bytes([whole[at] ^ 0xFF]) + whole[at + 1 :])
        try:
            np.testing.assert_array_equal(load(path).reconstruct(), model)
        except ValueError as error:
            assert path.name in str(error)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"block_0": np.ones((2, 2))}, "damaged"),
        ({"block_0": np.full((4, 2), None)}, "damaged"),
        ({"header": np.frombuffer(b'{"format": "ntdlab.fit", "version": 99}', "u1")}, "upgrade"),
        ({"header": np.ones(3)}, "not a saved fit"),
    ],
)
def test_other_archives_are_refused_and_nothing_is_unpickled(path, changes, cause):
    with np.load(path, allow_pickle=False) as archive:
        arrays = dict(archive)
    assert json.loads(arrays["header"].tobytes())["version"] >= 1
    np.savez(path, **arrays | changes)
    with pytest.raises(ValueError, match=cause):
        load(path)


@pytest.mark.parametrize("failure", [OSError("disk full"), KeyboardInterrupt()], ids=repr)
def test_a_failed_save_leaves_the_earlier_file_and_nothing_else(path, monkeypatch, failure):
    def fail(descriptor):
        raise failure

    before = path.read_bytes()
    monkeypatch.setattr(os, "fsync", fail)
    with pytest.raises(type(failure)):
        decompose(X, "ntf", 1).save(path)
    assert list(path.parent.iterdir()) == [path]
    assert path.read_bytes() == before


@pytest.mark.parametrize("model", ["nsntf", "nsntd", "tt", "triple"])
def test_fits_in_format_1_still_open(model):
    fit = load(DATA / f"format1_{model}.npz")
    assert (fit.model.name, fit.status, fit.n_iter, fit.n_missing) == (model, "max_iter", 5, 1)
    assert list(fit.factor_table("site").index) == ["north", "east", "south", "west"]
    np.testing.assert_allclose(fit.reconstruct(), ref.tensor(model, fit.blocks()))
    error = ref.relative_error(X.flat[1:], fit.reconstruct().flat[1:])
    assert fit.relative_error == pytest.approx(error)
    assert fit.transform(X, "site").shape == (4, 2)
    resumed = decompose(X, model, 2, mask=X > 1, init=fit, max_iter=5, prior=None)
    assert resumed.relative_error < error
