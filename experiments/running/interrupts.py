"""Ctrl-C, SIGTERM and a time limit: each stops the command, but only once its work is on disk."""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

TIME_LIMIT = getattr(signal, "SIGUSR2", None)
"""What submitit has Slurm send shortly before a task's time is up. Windows has none."""
SIGNALS = tuple(filter(None, (signal.SIGINT, signal.SIGTERM, TIME_LIMIT)))


class Interrupted(KeyboardInterrupt):
    """Raised for any of the signals; ``args[0]`` is its number."""


def interrupt(number: int, frame: Any = None) -> None:
    """The command's ordinary signal handler."""
    raise Interrupted(number)


@contextmanager
def handled_by(handler: Callable[[int, Any], None]) -> Iterator[None]:
    """Give the signals to ``handler`` for the length of the block."""
    before = [signal.signal(number, handler) for number in SIGNALS]
    try:
        yield
    finally:
        for number, previous in zip(SIGNALS, before, strict=True):
            signal.signal(number, previous)


@contextmanager
def deferred() -> Iterator[list[int]]:
    """Note signals in the yielded list, and deliver each kind after the block.

    A second Ctrl-C is not deferred. A second SIGTERM is, because wrappers such as make and
    timeout send it to the process and again to its group.
    """
    received: list[int] = []

    def note(number: int, frame: Any) -> None:
        if received and number == signal.SIGINT:
            interrupt(number)
        received.append(number)

    with handled_by(note):
        yield received
    for number in dict.fromkeys(received):
        signal.raise_signal(number)
