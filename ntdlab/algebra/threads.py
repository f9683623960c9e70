"""One thread pool for the loops that the BLAS does not parallelise.

It has as many threads as the BLAS, so ``OMP_NUM_THREADS``, threadpoolctl and joblib's caps govern
both. Work is dealt out in fixed shares, which makes a result depend on the thread count alone.
"""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from contextvars import copy_context
from functools import cache
from typing import Any, TypeVar

Item = TypeVar("Item")
Result = TypeVar("Result")

_lock = threading.Lock()
_borrowers = 0
_borrowed = 0
_limit: Any = None


@cache
def _blas() -> Any:
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().select(user_api="blas")


@cache
def _pool() -> ThreadPoolExecutor:
    return ThreadPoolExecutor(os.cpu_count(), thread_name_prefix="ntdlab")


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_pool.cache_clear)


def thread_count() -> int:
    """Return how many threads the user allows the BLAS."""
    counts = (library.num_threads for library in _blas().lib_controllers)
    return _borrowed or max(counts, default=1)


@contextmanager
def borrow_blas_threads() -> Iterator[None]:
    """Hold the BLAS to one thread, so that it does not fight this pool for the cores."""
    global _borrowers, _borrowed, _limit
    with _lock:
        if not _borrowers:
            _borrowed = thread_count()
            _limit = _blas().limit(limits=1)
        _borrowers += 1
    try:
        yield
    finally:
        with _lock:
            _borrowers -= 1
            if not _borrowers:
                _limit.restore_original_limits()
                _borrowed = 0


def in_shares(
    function: Callable[[Sequence[Item]], Result], items: Sequence[Item], parallel: bool = True
) -> list[Result]:
    """Call ``function`` on one contiguous share of ``items`` per thread; results keep order."""
    count = min(thread_count(), len(items)) if parallel and len(items) > 1 else 1
    if count == 1:
        return [function(items)]
    first, *rest = (
        items[len(items) * n // count : len(items) * (n + 1) // count] for n in range(count)
    )
    with borrow_blas_threads():
        futures = [_pool().submit(copy_context().run, function, share) for share in rest]
        return [function(first), *(future.result() for future in futures)]


def slices(size: int, step: int) -> list[slice]:
    """Cut ``range(size)`` into the fewest equal slices of at most ``step``."""
    count = -(-size // max(step, 1))
    return [slice(size * n // count, size * (n + 1) // count) for n in range(count)]
