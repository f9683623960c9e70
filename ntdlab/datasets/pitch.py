"""Pitches as MIDI numbers: their names, their harmonics, and the pitch of a spectrum."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

BASS_OCTAVE = range(28, 40)  # E1, a bass guitar's lowest string, to D#2
NAMES = ("C", "C#", "D", "D#", "E", "F", "F#", "G", "G#", "A", "A#", "B")


def fundamental(pitch: ArrayLike) -> NDArray[np.float64]:
    """Return ``440 * 2^((pitch - 69) / 12)``, in Hz."""
    return 440 * 2 ** ((np.asarray(pitch, dtype=np.float64) - 69) / 12)


def note_name(pitch: int) -> str:
    """Return the name of a MIDI number: 28 is ``"E1"``."""
    return f"{NAMES[pitch % 12]}{pitch // 12 - 1}"


def estimate_pitch(
    spectra: ArrayLike, frequencies: ArrayLike, candidates: Sequence[int] = range(21, 85)
) -> NDArray[np.int64]:
    """Return the MIDI number that best explains each column of ``spectra``; -1 for a zero column.

    A candidate f0 scores ``sum_f sqrt(spectrum(f)) cos(2 pi f / f0) sqrt(f0 / f)`` over
    ``f > f0 / 4``. Energy between its harmonics counts against the octave above, and the falling
    weight against the octave below.
    """
    spectra, frequencies = np.asarray(spectra, np.float64), np.asarray(frequencies, np.float64)
    if spectra.shape[:1] != frequencies.shape:
        raise ValueError(f"spectra {spectra.shape} need a row per frequency {frequencies.shape}")
    harmonic = frequencies / fundamental(candidates)[:, None]
    comb = np.cos(2 * np.pi * harmonic) * (harmonic > 0.25) / np.sqrt(harmonic.clip(0.25))
    best = np.asarray(candidates)[(comb @ np.sqrt(np.abs(spectra))).argmax(axis=0)]
    return np.where(spectra.any(axis=0), best, -1)


def harmonic_templates(
    frequencies: ArrayLike, pitches: Sequence[int] = BASS_OCTAVE, harmonics: int = 10
) -> NDArray[np.float64]:
    """Return T, frequency x note x harmonic, for the model ``B[j, r] = sum_k T[j, r, k] b[k]``.

    ``T[:, r, k]`` is a Gaussian peak of height 1 at ``k + 1`` times the fundamental of
    ``pitches[r]``. Its deviation is one bin, widened by 0.5% of its frequency for a string's
    stiffness and tuning. The timbre ``b`` is shared by all notes.
    """
    frequencies = np.asarray(frequencies, np.float64)
    if frequencies.ndim != 1 or len(frequencies) < 2 or (np.diff(frequencies) <= 0).any():
        raise ValueError("frequencies must be a spectrogram's ascending frequency axis")
    if harmonics < 1 or len(pitches) == 0:
        raise ValueError("templates need at least one pitch and one harmonic")
    centres = fundamental(pitches)[:, None] * np.arange(1, harmonics + 1)
    widths = np.hypot(np.diff(frequencies).mean(), 0.005 * centres)
    distance = np.abs(frequencies[:, None, None] - centres) / widths
    return np.where(distance < 6, np.exp(-0.5 * distance**2), 0)


def harmonic_dictionary(
    frequencies: ArrayLike, pitches: Sequence[int] = BASS_OCTAVE, harmonics: int = 10
) -> NDArray[np.float64]:
    """Return D, frequency x atoms, for the model ``B = D C``, in which each note has its timbre.

    The atoms are the peaks of `harmonic_templates`, note by note, less those beyond the axis.
    """
    templates = harmonic_templates(frequencies, pitches, harmonics)
    atoms = templates.reshape(len(templates), -1)
    return atoms[:, atoms.max(axis=0) > 0.5]
