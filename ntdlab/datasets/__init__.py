"""Data with a known answer: faces, a toy tensor, bass lines and sediment grains.

Names load on first use, so the faces do not wait for pandas, xarray or the file readers.
"""

from importlib import import_module
from typing import Any

_MODULES = {
    ".kim_choi": ["Toy", "faces", "salt_and_pepper", "toy"],
    "..io.audio": ["Recording", "read_audio", "spectrogram", "stack_songs"],
    ".pitch": ["estimate_pitch", "harmonic_dictionary", "harmonic_templates", "note_name"],
    ".bass": ["BassLines", "compose", "load_notes", "pluck", "score_notes"],
    ".workbook": ["read_workbook"],
    ".sediment": ["ProportionMatch", "density_tensor", "label_grains", "match_proportions"],
    ".basins": ["Basin", "sundell", "synthetic_basin"],
}
_HOMES = {name: module for module, names in _MODULES.items() for name in names}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name in _HOMES:
        return getattr(import_module(_HOMES[name], __name__), name)
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")


def __dir__() -> list[str]:
    return sorted(__all__)
