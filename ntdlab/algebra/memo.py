"""Reuse of results while the arrays that they came from are still the same objects."""

from collections.abc import Callable, Hashable, Sequence
from operator import is_
from typing import Any, TypeVar

T = TypeVar("T")


class Memo:
    """Holds the latest result in each slot.

    An update makes a new array and never edits the old one, so identity says whether a result is
    current. That is the whole dimension tree: a sweep asks for what it needs, and whatever depends
    only on blocks that have not moved is still here.
    """

    def __init__(self) -> None:
        self._slots: dict[Hashable, tuple[Sequence[Any], Any]] = {}

    def __call__(
        self,
        slot: Hashable,
        sources: Sequence[Any],
        compute: Callable[[], T],
        check: int | None = None,
    ) -> T:
        """Return the slot's result, computed anew unless its first ``check`` sources are these."""
        slots = self._slots
        if slot not in slots or not _same(slots[slot][0][:check], sources[:check]):
            slots.pop(slot, None)  # free a large result before making its successor
            slots[slot] = (sources, compute())
        return slots[slot][1]

    def has(self, slot: Hashable, sources: Sequence[Any]) -> bool:
        """Whether the slot holds the result for these sources."""
        return slot in self._slots and _same(self._slots[slot][0], sources)

    def clear(self, slot: Hashable) -> None:
        """Forget the result in this slot."""
        self._slots.pop(slot, None)


def _same(old: Sequence[Any], new: Sequence[Any]) -> bool:
    return len(old) == len(new) and all(map(is_, old, new))
