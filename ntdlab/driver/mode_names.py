"""Turning the mode names in the arguments of `decompose` into the numbers of blocks."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from ..checks.modes import block_key
from ..models.scaling import Scaling
from ..storage.labels import Mode


def numbered(argument: Any, modes: Sequence[Mode]) -> Any:
    """Return a mapping by block, or a `Scaling`, with numbers for names; anything else as it is."""
    if isinstance(argument, Scaling):
        return replace(argument, carrier=block_key(argument.carrier, modes))
    if not isinstance(argument, dict):  # TensorLy's tensors claim to be mappings
        return argument
    by_number = {block_key(key, modes): value for key, value in argument.items()}
    if len(by_number) < len(argument):
        raise ValueError(f"a mode is given by both its name and its number in {list(argument)}")
    return by_number


def numbered_keys(keys: Any, modes: Sequence[Mode]) -> list[Any]:
    """Return one block or several as a list, with numbers for names."""
    is_one = isinstance(keys, str) or not hasattr(keys, "__iter__")
    return [block_key(key, modes) for key in ([keys] if is_one else keys)]
