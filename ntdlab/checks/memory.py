"""Refuse work that cannot fit in memory, before it starts."""

from collections.abc import Iterator
from pathlib import Path, PurePosixPath

_ALWAYS_FITS = 1 << 27
_CGROUP_FILES = {
    "": ("sys/fs/cgroup", "memory.max", "anon"),
    "memory": ("sys/fs/cgroup/memory", "memory.limit_in_bytes", "total_rss"),
}
"""For versions 2 and 1 of cgroups: the mount, the limit's file, and the field of the use."""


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
    """Return the bytes that this process may still take, within its own and its cgroups' limits."""
    import psutil

    process = psutil.Process()
    used, room = process.memory_info(), [psutil.virtual_memory().available]
    if hasattr(process, "rlimit"):
        for kind, taken in ((psutil.RLIMIT_AS, used.vms), (psutil.RLIMIT_DATA, used.data)):
            if (limit := process.rlimit(kind)[0]) != psutil.RLIM_INFINITY:
                room.append(limit - taken)
    return max(min([*room, *room_in_cgroups()]), 0)


def room_in_cgroups(root: Path = Path("/")) -> Iterator[int]:
    """Yield what is left of the limit of this process's cgroup, and of each one above it.

    Only anonymous memory counts as used: the kernel drops cached pages of files when it must.
    """
    listing = root / "proc/self/cgroup"
    for line in listing.read_text().splitlines() if listing.exists() else []:
        _, controllers, path = line.split(":", 2)
        if controllers not in _CGROUP_FILES:
            continue
        mount, limit_file, field = _CGROUP_FILES[controllers]
        own = PurePosixPath(path.lstrip("/"))
        for folder in (root / mount / part for part in (own, *own.parents)):
            file = folder / limit_file
            if file.exists() and (limit := file.read_text().strip()).isdigit():
                stats = folder / "memory.stat"
                lines = stats.read_text().splitlines() if stats.exists() else []
                yield int(limit) - int(dict(map(str.split, lines)).get(field, 0))
