"""Beyond one machine's memory: a file on disk, a Dask cluster and a GPU."""

import os
import resource
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from importlib.util import find_spec
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter
from typing import Any
from unittest.mock import patch

import numpy as np
import psutil

import ntdlab

from .measuring import Measurement, sweep_seconds
from .race import Plan
from .scoring import reconstruct

LIMIT_BYTES = 10**9
PATIENCE_SECONDS = 900


def planted_slabs(size: int, rank: int) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Yield a Tucker cube in slabs of ten, each clean and then with 5% noise in float32."""
    rng = np.random.default_rng(0)
    core = rng.random((rank,) * 3) * (rng.random((rank,) * 3) < 1 / rank)
    first, *rest = rng.random((3, size, rank)) ** 16
    for rows in np.split(first, size // 10):
        clean = reconstruct(core, [rows, *rest])
        yield clean, (clean * rng.normal(1, 0.05, clean.shape)).astype(np.float32)


class CountedMap(np.memmap):
    """A memory map that counts the cells taken from it."""

    cells = 0

    def __getitem__(self, key: Any) -> Any:
        CountedMap.cells += (block := self.view(np.ndarray)[key]).size
        return block


def out_of_core(plan: Plan) -> Iterator[Measurement]:
    """A float32 cube in a .npy file, fitted by a process that may allocate 1 GB."""
    size, rank = (100, 10) if plan.quick else (1000, 100)
    with TemporaryDirectory(dir=plan.scratch) as folder:
        path, noise, total = Path(folder) / "cube.npy", 0.0, 0.0
        cube = np.lib.format.open_memmap(path, "w+", np.float32, (size,) * 3)
        for n, (clean, noisy) in enumerate(planted_slabs(size, rank)):
            cube[10 * n : 10 * n + 10] = noisy
            noise += np.sum((noisy - clean) ** 2)
            total += np.sum(noisy**2, dtype=float)
        cube.flush()
        with ProcessPoolExecutor(1, get_context("spawn")) as process:
            time, passes, error, status = process.submit(_fit_confined, path, rank).result()
    name = f"{size}^3 to a {rank}^3 core in 1 GB"
    yield Measurement(f"{name}: time", time, "s", note=status)
    yield Measurement(f"{name}: passes over the file", passes)
    yield Measurement(f"{name}: relative error", error)
    yield Measurement(f"{name}: planted noise level", (noise / total) ** 0.5)


def _fit_confined(path: Path, rank: int) -> tuple[float, float, float, str]:
    resource.setrlimit(resource.RLIMIT_DATA, (LIMIT_BYTES, LIMIT_BYTES))
    x = np.load(path, mmap_mode="r").view(CountedMap)
    fit = ntdlab.decompose(x, "ntd", rank, max_seconds=PATIENCE_SECONDS)
    return fit.rows[-1].seconds, CountedMap.cells / x.size, fit.relative_error, fit.status


def cluster(plan: Plan) -> Iterator[Measurement]:
    """Sweeps on two local Dask workers of one thread each, against the same tensor in memory."""
    import dask.array
    from dask.distributed import Client, LocalCluster

    size = 60 if plan.quick else 630
    lazy = dask.array.random.default_rng(0).random((size,) * 3, chunks=(size // 6, -1, -1))
    x, here = lazy.compute(), "127.0.0.1:0"
    in_memory = {model: sweep_seconds(x, model, 20) for model in ("ntf", "ntd")}
    del x
    addresses = {"host": "127.0.0.1", "dashboard_address": here, "worker_dashboard_address": here}
    # Starting workers sets OMP_NUM_THREADS=1 here, which would slow any peer that ran later.
    with (
        patch.dict(os.environ),
        LocalCluster(n_workers=2, threads_per_worker=1, **addresses) as workers,
        Client(workers),
    ):
        x = lazy.persist()
        for model, alone in in_memory.items():
            sent: list[int] = []
            spread = sweep_seconds(x, model, 20, callback=partial(_note_traffic, sent))
            name = f"{model}, {x.nbytes / 1e9:.2g} GB, rank 20"
            yield Measurement(f"{name}: sweep in memory", alone, "s")
            yield Measurement(f"{name}: sweep on Dask", spread, "s")
            yield Measurement(f"{name}: Dask over memory", spread / alone, "times", at_most=1.5)
            yield Measurement(f"{name}: moved per sweep", np.median(np.diff(sent)) / 1e6, "MB")


def _note_traffic(sent: list[int], step: Any) -> None:
    counters = psutil.net_io_counters(pernic=True)
    sent.append(sum(count.bytes_sent for name, count in counters.items() if name[:2] == "lo"))


def gpu(plan: Plan, device: str = "cuda") -> Iterator[Measurement]:
    """How much sooner than TensorLy's HALS on torch, on the same card, ntdlab has its error."""
    size, rank, budget = (50, 5, 8) if plan.quick else (1000, 30, 100)
    name = f"{size}^3 in float32 to a {rank}^3 core"
    if not find_spec("torch"):
        yield Measurement(name, note="skipped: torch is not installed")
        return
    import tensorly
    import torch
    from tensorly.decomposition import non_negative_tucker_hals

    if device == "cuda" and not torch.cuda.is_available():
        yield Measurement(name, note="skipped: torch finds no CUDA device")
        return
    x = torch.cat([torch.as_tensor(slab, device=device) for _, slab in planted_slabs(size, rank)])

    def error(core: Any, factors: Any) -> float:
        core, first, *rest = (torch.as_tensor(b, device=device).double() for b in (core, *factors))
        squares = np.zeros(2)
        for slab, rows in zip(x.split(10), first.split(10), strict=True):
            model = torch.einsum("ia,abc,jb,kc->ijk", rows, core, *rest)
            squares += [float((part**2).sum()) for part in (slab - model, slab.double())]
        return float(squares[0] / squares[1]) ** 0.5

    with tensorly.backend_context("pytorch"):
        peer = partial(non_negative_tucker_hals, x, [rank] * 3, tol=0, random_state=0)
        peer(n_iter_max=1, init="random")
        began = perf_counter()
        blocks = peer(n_iter_max=budget)
        float(blocks.core.sum())  # Waits for the device.
        theirs, goal = perf_counter() - began, error(*blocks)
    ntdlab.decompose(x, "ntd", rank, max_iter=2)
    fit = ntdlab.decompose(x, "ntd", rank, callback=lambda step: step.relative_error <= goal)
    ours, time = error(fit.core, fit.factors), fit.rows[-1].seconds
    card = torch.cuda.get_device_name() if device == "cuda" else device
    yield Measurement(f"{name}: TensorLy", theirs, "s", note=f"error {goal:.4g} on {card}")
    yield Measurement(f"{name}: ntdlab", time, "s", note=f"error {ours:.4g}")
    yield Measurement(f"{name}: sooner", theirs / time * (ours <= goal), "times", at_least=10)
