"""Where a command's data is fitted: here, on Dask, or on a torch device."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ntdlab.checks.extras import import_extra
from ntdlab.storage.containers import is_on_disk
from ntdlab.storage.labels import Labelled, unlabel
from ntdlab.storage.sparse_input import is_sparse

from ..config.schema import Config
from ..datasets import File

CONNECT_SECONDS = 10


@contextmanager
def placed(x: Any, config: Config) -> Iterator[Any]:
    """Yield ``x`` where the settings want it, with any cluster connected meanwhile."""
    on_dask = config.dask.address is not None or config.dask.chunks is not None
    if not (on_dask or config.device):
        yield x
        return
    if on_dask and config.device:
        raise ValueError("choose either device or dask, not both")
    array, modes = unlabel(x)
    if is_sparse(array):
        raise ValueError("device and dask are for dense data; sparse data is fitted in memory")
    with ExitStack() as stack:
        if config.dask.address is not None:
            client = import_extra("distributed", "dask").Client
            stack.enter_context(client(config.dask.address, timeout=CONNECT_SECONDS))
        array = _chunked(array, config) if on_dask else _on_device(array, str(config.device))
        yield Labelled(array, modes) if modes else array


def _chunked(array: Any, config: Config) -> Any:
    dask_array = import_extra("dask.array", "dask")
    chunks = "auto" if config.dask.chunks is None else config.dask.chunks
    chunks = tuple(chunks) if isinstance(chunks, list) else chunks
    if not is_on_disk(array) or not isinstance(config.dataset, File):
        return dask_array.from_array(array, chunks)
    # Each worker opens the file itself, so that no chunk passes through this process.
    dataset = replace(config.dataset, path=str(Path(config.dataset.path).absolute()), lazy=True)
    chunks = dask_array.core.normalize_chunks(chunks, array.shape, dtype=array.dtype)
    meta = np.empty((0,) * len(array.shape), array.dtype)
    return dask_array.map_blocks(
        partial(_read_chunk, dataset, len(array.shape)), chunks=chunks, meta=meta
    )


def _read_chunk(dataset: File, order: int, block_info: Any = None) -> np.ndarray:
    box = tuple(slice(*ends) for ends in block_info[None]["array-location"])
    bare = replace(dataset, mask=None, clean=None, missing_values=[])
    return np.array(unlabel(bare.prepare(unfold=order == 2).x)[0][box])


def _on_device(array: Any, device: str) -> Any:
    torch = import_extra("torch", "gpu")
    try:
        torch.empty(0, device=device)
    except (AssertionError, RuntimeError) as error:
        raise ValueError(f"torch cannot use device={device}: {error}") from None
    return torch.asarray(np.ascontiguousarray(array), device=device, copy=True)
