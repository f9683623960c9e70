"""Files, Dask and other array libraries give the in-memory result."""

import os
import signal
import tracemalloc

import array_api_strict
import dask.array
import h5py
import numpy as np
import pytest
import reference as ref
import zarr
from distributed import Client, LocalCluster
from threadpoolctl import threadpool_limits

from ntdlab import decompose


def mapped(x, folder):
    np.save(path := folder / f"{x.dtype}.npy", np.asfortranarray(x))
    return np.load(path, mmap_mode="r")


def hdf5(x, folder):
    file = h5py.File(folder / f"{x.dtype}.h5", "w")
    return file.create_dataset("x", data=x, chunks=True)


def zarr_array(x, folder):
    return zarr.create_array(folder / f"{x.dtype}.zarr", data=x, chunks=(20, *x.shape[1:]))


def chunked(x, folder=None):
    return dask.array.from_array(x, [(2, 0, x.shape[0] - 2), (1, x.shape[1] - 1), -1][: x.ndim])


def on_device(x, folder=None):
    return array_api_strict.asarray(x, device=array_api_strict.Device("device1"))


def assert_same(stored, x, model, rank, masks=(None, None), rtol=1e-8, **settings):
    settings = {"solver": "mu", "max_iter": 2, "tol": 0, **settings}
    fit = decompose(stored, model, rank, mask=masks[0], **settings)
    expected = decompose(x, model, rank, mask=masks[1], **{**settings, "callback": None})
    ref.assert_blocks(fit, expected.blocks(), rtol)
    np.testing.assert_allclose(fit.history.loss, expected.history.loss, rtol=100 * rtol)
    assert (fit.n_missing, fit.factors[0].dtype) == (expected.n_missing, expected.factors[0].dtype)


@pytest.mark.parametrize("store", [chunked, on_device])
@pytest.mark.parametrize(("loss", "missing"), [("ls", 0), ("kl", 0.1)])
@pytest.mark.parametrize("model", ref.EIGHT)
def test_every_model_in_chunks_and_on_a_device(rng, model, loss, missing, store):
    x, rank = ref.noisy(model, rng)
    x[rng.random(x.shape) < missing] = np.nan
    assert_same(store(x), x, model, rank, loss=loss, init=ref.draw(model, rng))


@pytest.mark.parametrize("store", [mapped, hdf5, zarr_array, chunked, on_device])
def test_weights_units_whole_modes_and_the_default_solver(rng, tmp_path, store):
    x = 1e30 * ref.noisy("ntd", rng)[0]
    stored, weights = store(x, tmp_path), rng.integers(0, 5, x.shape)
    assert_same(stored, x, "ntd", (2, None, 2), solver="auto", init="nndsvd")
    assert_same(stored, x, "ntf", 2, (weights, weights), solver="auto")
    assert_same(stored, x, "ntf", 2, (store(weights, tmp_path), weights), loss="kl")
    single = x.astype(np.float32)
    assert_same(store(single, tmp_path), single, "ntd", 2, rtol=1e-4, loss="is")


@pytest.mark.parametrize("chunks", [-1, (1, -1, -1), (-1, -1, 2), (4, 4, 3)], ids=str)
def test_any_chunking_even_with_a_chunk_that_is_all_missing(rng, chunks):
    x, rank = ref.noisy("nsntd", rng)
    x[:4, :4, :3] = np.nan
    assert_same(dask.array.from_array(x, chunks), x, "nsntd", rank)


@pytest.mark.parametrize("store", [mapped, hdf5, chunked, on_device])
@pytest.mark.parametrize(("value", "cause"), [(np.inf, "infinity"), (-0.1, "negative")])
def test_the_checks_reach_the_last_cell(rng, tmp_path, store, value, cause):
    x = rng.random((6, 5, 4))
    x[-1, -1, -1] = value
    with pytest.raises(ValueError, match=cause):
        decompose(store(x, tmp_path), "ntf", 2, loss="kl")


@pytest.fixture(scope="module")
def large():
    """192 MB, which is several slabs."""
    rng = np.random.default_rng(0)
    return (rng.random((400, 3)) @ rng.random((3, 300 * 200))).reshape(400, 300, 200)


@pytest.mark.parametrize(
    ("store", "model", "loss"),
    [
        (mapped, "ntf", "ls"),
        (hdf5, "ntd", "ls"),
        (hdf5, "tt", "ls"),
        pytest.param(zarr_array, "nsntd", "kl", marks=pytest.mark.slow),
    ],
)
def test_a_large_file_is_streamed(large, tmp_path, monkeypatch, store, model, loss):
    monkeypatch.setattr("ntdlab.storage.dense.SLAB_BYTES", 1 << 23)
    stored, settings = store(large, tmp_path), {"loss": loss, "solver": "mu", "max_iter": 1}
    expected = decompose(large, model, 3, **settings)
    tracemalloc.start()
    fit = decompose(stored, model, 3, **settings)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    ref.assert_blocks(fit, expected.blocks())
    assert peak < 0.5 * large.nbytes


@pytest.mark.parametrize("solver", ["mu", "hals", "bcd"])
@pytest.mark.parametrize(
    ("model", "shape"), [("nmf", (9, 8)), ("nsntf", (5, 4, 3, 4, 3)), ("ntd", (5, 4, 3, 4))]
)
def test_a_least_squares_sweep_reads_the_data_twice(rng, tmp_path, model, shape, solver):
    cells = []

    class Counting(h5py.Dataset):
        def __getitem__(self, box):
            cells.append((slab := super().__getitem__(box)).size)
            return slab

    stored, passes = Counting(hdf5(rng.random(shape), tmp_path).id), []
    settings = {"solver": solver, "init": "random", "max_iter": 11, "tol": 0}
    decompose(stored, model, 2, callback=lambda _: passes.append(sum(cells)), **settings)
    assert 0 < passes[-1] - passes[-11] <= 2 * 10 * stored.size


@pytest.mark.parametrize("loss", ["ls", "kl"])
def test_threads_do_not_change_the_result(rng, loss):
    x, fits = np.where(rng.random((70, 60, 50)) < 0.1, np.nan, rng.random((70, 60, 50))), []
    for count in (1, 3):
        with threadpool_limits(count):
            fits.append(decompose(x, "ntd", 4, loss=loss, max_iter=2))
    ref.assert_blocks(fits[1], fits[0].blocks())


def test_a_cluster_gives_the_same_iterates_and_survives_losing_a_worker(rng):
    x, rank = ref.noisy("nsntd", rng)
    gaps = np.where(rng.random(x.shape) < 0.1, np.nan, x)
    local = {"host": "127.0.0.1", "scheduler_port": 0, "dashboard_address": "127.0.0.1:0"}
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, processes=True, **local) as cluster,
        Client(cluster) as client,
    ):
        workers = client.run(os.getpid)
        assert_same(chunked(gaps), gaps, "ntf", 2, loss="kl")

        def kill_a_worker(step):
            if step.iteration == 2:
                held = client.has_what()
                os.kill(workers.pop(max(held, key=lambda name: len(held[name]))), signal.SIGKILL)

        assert_same(chunked(x), x, "nsntd", rank, max_iter=4, callback=kill_a_worker)
        assert len(workers) == 1
