"""The command line on Dask and on a torch device gives the fit that it gives in memory."""

import h5py
import numpy as np
import pytest
import xarray as xr
from distributed import LocalCluster

import ntdlab

WORDS = "dataset=file model=ntd model.rank=2 solver=mu max_iter=3 pictures=false"


@pytest.fixture
def x(rng, lab):
    x = rng.random((8, 6, 5))
    np.save("x.npy", x)
    with h5py.File("x.h5", "w") as file:
        file["x"] = x
    labelled = xr.DataArray(x, {"site": list("abcdefgh")}, ["site", "b", "c"], "level")
    labelled.to_series().to_csv("x.csv")
    return x


def check(x, lab, words):
    lab(f"{WORDS} {words}")
    fit, expected = lab.runs()[-1].fit, ntdlab.decompose(x, "ntd", 2, solver="mu", max_iter=3)
    np.testing.assert_allclose(fit.reconstruct(), expected.reconstruct())
    return fit


def test_dask_keeps_the_labels(x, lab):
    table = "dataset.path=x.csv dataset.index=[site,b,c] dataset.value=level"
    fit = check(x, lab, f"{table} dask.chunks=[3,-1,2]")
    assert list(fit.factor_table("site").index) == list("abcdefgh")


def test_the_workers_of_a_cluster_read_their_own_chunks(x, lab):
    local = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": "127.0.0.1:0"}
    with LocalCluster(n_workers=1, threads_per_worker=1, **local) as cluster:
        words = f"dataset.lazy=true dask.address={cluster.scheduler_address} dask.chunks=4"
        for name in ("x.npy", "x.h5"):
            check(x, lab, f"dataset.path={name} {words}")
        assert cluster.scheduler.n_tasks > 0


def test_a_lazy_cube_is_unfolded_for_dask(x, lab):
    lab(f"{WORDS.replace('ntd', 'nmf')} dataset.path=x.npy dataset.lazy=true dask.chunks=auto")
    expected = ntdlab.decompose(x.reshape(8, -1).T, "nmf", 2, solver="mu", max_iter=3)
    np.testing.assert_allclose(lab.runs()[-1].fit.reconstruct(), expected.reconstruct())


def test_a_torch_device(x, lab):
    pytest.importorskip("torch")
    check(x, lab, "dataset.path=x.npy device=cpu")


def test_a_device_that_is_not_there_is_named(x, lab):
    assert "torch" in lab(f"{WORDS} dataset.path=x.npy device=abacus", status=1)
