"""Audio files as magnitude spectrograms, over their whole band unless told otherwise."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ntdlab.io.audio import HOP, WINDOW, spectrogram, stack_songs


def read_sound(
    path: Path, window: float = WINDOW, hop: float = HOP, max_frequency: float | None = None
) -> Any:
    """Read a recording as frequency x time."""
    return spectrogram(path, window, hop, max_frequency)


def read_sounds(paths: Sequence[Path], max_frequency: float | None = None, **frames: float) -> Any:
    """Read several recordings as frequency x time x song."""
    return stack_songs(paths, max_frequency=max_frequency, **frames)
