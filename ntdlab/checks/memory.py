"""Refuse work that cannot fit in memory, before it starts."""

from pathlib import Path

_ALWAYS_FITS = 1 << 27
_CONTAINER_LIMITS = ("/sys/fs/cgroup/memory.max", "/sys/fs/cgroup/memory/memory.limit_in_bytes")


class TooLargeError(MemoryError, ValueError):
    """The job needs more memory than the machine has free."""


def require_memory(needed: float, job: str, advice: str = "") -> None:
    """Raise `TooLargeError`, naming ``job`` and its size, unless ``needed`` bytes are free."""
    if needed > _ALWAYS_FITS and needed > (free := available_memory()):
        raise TooLargeError(
            f"{job} needs about {needed / 1e9:,.1f} GB of memory, "
            f"but {free / 1e9:,.1f} GB is available. {advice}".strip()
        )


def available_memory() -> int:
    """Return the bytes that this process may still take, within any container limit."""
    import psutil

    free = psutil.virtual_memory().available
    for path in map(Path, _CONTAINER_LIMITS):
        if path.exists() and (limit := path.read_text().strip()).isdigit():
            free = min(free, int(limit) - psutil.Process().memory_info().rss)
    return free
