"""Bass lines whose notes, rhythms and songs are known, and a score for recovering them."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd
import xarray as xr
from numpy.typing import ArrayLike, NDArray

from ..io.audio import Recording, audio_files, read_audio, spectrogram, stack_songs
from ..metrics import congruence_matrix, match_components
from .pitch import BASS_OCTAVE, NAMES, estimate_pitch, fundamental, note_name

_RATE = 8000
_NOTE_FILE = re.compile(r"([a-g])([s#]|b)?\d?")


def pluck(pitch: int = 28, seconds: float = 3.0, rate: int = _RATE) -> Recording:
    """Return a synthetic plucked bass note: decaying partials of a slightly stiff string.

    Plucked at a fifth of its length, partial k has amplitude ``sin(k pi / 5) / k^1.5``. The higher
    ones die sooner, as on a real string, so the spectrogram is near rank 1 but not exactly so.
    """
    k = np.arange(1, 25)[:, None]
    partials = fundamental(pitch) * k * np.sqrt(1 + 5e-5 * k**2)
    amplitudes = np.sin(k * np.pi / 5) / k**1.5 * (partials < rate / 2)
    time = np.arange(round(seconds * rate)) / rate
    waves = amplitudes * np.exp(-(0.8 + 0.15 * k) * time) * np.sin(2 * np.pi * partials * time)
    samples = 0.5 * waves.sum(axis=0) * -np.expm1(-time / 0.005)
    return Recording(samples, rate, f"synthetic {note_name(pitch)}", synthetic=True)


def load_notes(folder: str | Path) -> dict[int, Recording]:
    """Read a folder with one note in each WAV or FLAC file; return them by MIDI number.

    The pitch is measured from the sound. A file named after its note (``E``, ``F#``, ``Fs1``,
    ``Bb``) gets that note, in the octave that is heard. Silence before a note is cut.
    """
    notes: dict[int, Recording] = {}
    for path in audio_files(folder):
        sound = read_audio(path)
        level = np.abs(sound.samples - np.median(sound.samples))
        if not level.any():
            raise ValueError(f"{path} is silent")
        sound = replace(sound, samples=sound.samples[np.argmax(level > 0.05 * level.max()) :])
        heard = spectrogram(sound, max_frequency=3200)
        pitch = int(estimate_pitch(heard.sum("time"), heard.frequency))
        if named := _NOTE_FILE.fullmatch(path.stem.lower()):
            step = NAMES.index(named[1].upper()) + {None: 0, "b": -1}.get(named[2], 1)
            pitch += (step - pitch + 6) % 12 - 6
        if pitch in notes:
            raise ValueError(
                f"{notes[pitch].name} and {sound.name} in {folder} are both {note_name(pitch)}: "
                "keep one file for each note"
            )
        notes[pitch] = sound
    return dict(sorted(notes.items()))


@dataclass(frozen=True)
class BassLines:
    """Songs made of R components, each one note played in one rhythm.

    ``data`` is frequency x time x song, the spectrograms of the audio in ``songs``. Component r
    plays ``pitches[r]`` on the beats where ``rhythms[:, r]`` is true, at ``gains[song, r]``.
    ``spectra`` and ``envelopes`` are the best rank-1 factors of its spectrogram when played alone.
    """

    data: xr.DataArray
    songs: tuple[Recording, ...]
    pitches: tuple[int, ...]
    rhythms: NDArray[np.bool_]
    spectra: NDArray[np.float64]
    envelopes: NDArray[np.float64]
    gains: NDArray[np.float64]
    synthetic: bool

    @property
    def factors(self) -> list[NDArray[np.float64]]:
        """The true CP factors of ``data``, to hold against a fit's."""
        return [self.spectra, self.envelopes, self.gains]


def compose(
    notes: Mapping[int, Recording] | str | Path | None = None,
    songs: int = 6,
    components: int = 11,
    beat: float = 0.8,
    seed: int = 0,
    **settings: float,
) -> BassLines:
    """Sequence songs from the lowest ``components`` notes of a folder or mapping, or from `pluck`.

    CP shares each envelope between the songs, so a note keeps one rhythm: three beats of ``beat``
    seconds, which no other note has. Each song plays about two thirds of the notes, each at its own
    loudness, and rests in place of the others. ``settings`` go to `spectrogram`.
    """
    if songs < 1 or components < 1 or not 0.1 <= beat <= 10:
        raise ValueError("need at least one song and one component, and a beat of 0.1 to 10 s")
    if notes is None:
        notes = {BASS_OCTAVE[0] + r: pluck(BASS_OCTAVE[0] + r, beat) for r in range(components)}
    elif isinstance(notes, str | Path):
        notes = load_notes(notes)
    if len(notes) < components:
        raise ValueError(f"{components} components need as many notes, but there are {len(notes)}")
    pitches = tuple(sorted(notes)[:components])
    synthetic = any(notes[pitch].synthetic for pitch in pitches)

    rng = np.random.default_rng(seed)
    rhythms = rng.permutation(np.tile(np.eye(components, dtype=bool), (3, 1)))
    played = rng.random((songs, components)) < 2 / 3
    cycle = np.arange(max(songs, components))
    played[cycle % songs, cycle % components] = True  # no silent song, no unused note
    gains = played * rng.uniform(0.5, 1, played.shape)

    solos = [np.kron(rhythms[:, r], _one_beat(notes[p], beat)) for r, p in enumerate(pitches)]
    label = "synthetic song" if synthetic else "song"
    mixes = tuple(
        Recording(mix, _RATE, f"{label} {number}", synthetic)
        for number, mix in enumerate(gains @ np.stack(solos), 1)
    )
    alone = [_rank_one(spectrogram(Recording(solo, _RATE), **settings).values) for solo in solos]
    spectra, envelopes = (np.column_stack(vectors) for vectors in zip(*alone, strict=True))
    data = stack_songs(mixes, **settings)
    return BassLines(data, mixes, pitches, rhythms, spectra, envelopes, gains, synthetic)


def score_notes(spectra: ArrayLike, truth: BassLines) -> pd.DataFrame:
    """Score recovered ``spectra`` (frequency x rank), with a row for each true note.

    ``component`` is the column matched to the note and ``congruence`` their cosine. ``heard`` is
    the pitch named from that column alone, and ``correct`` says whether it is the note's, octave
    included. A note left without a column has component -1 and congruence 0.
    """
    spectra = np.asarray(spectra)
    found, columns = match_components(truth.spectra, spectra)
    pitches = estimate_pitch(spectra[:, columns], truth.data.frequency)
    table = pd.DataFrame(
        {"note": map(note_name, truth.pitches), "component": -1, "heard": "", "congruence": 0.0}
    )
    table.loc[found, "component"] = columns
    table.loc[found, "heard"] = [note_name(pitch) if pitch >= 0 else "" for pitch in pitches]
    table.loc[found, "congruence"] = congruence_matrix(truth.spectra, spectra)[found, columns]
    return table.assign(correct=table.heard == table.note)


def _one_beat(note: Recording, beat: float) -> NDArray[np.float64]:
    """Return the note cut or padded to a beat, damped over its last 50 ms, with a peak of 1."""
    length = round(beat * _RATE)
    samples = np.pad(note.resampled(_RATE).samples, (0, length))[:length]
    if not samples.any():
        raise ValueError(f"{note.name} is silent for its first {beat} s")
    return samples * np.minimum(np.arange(length)[::-1] / (0.05 * _RATE), 1) / np.abs(samples).max()


def _rank_one(matrix: NDArray[np.float64]) -> tuple[NDArray[np.float64], NDArray[np.float64]]:
    # The leading singular vectors of a nonnegative matrix have one sign throughout.
    sounding = matrix[:, matrix.any(axis=0)]
    spectrum = np.abs(np.linalg.svd(sounding, full_matrices=False)[0][:, 0])
    return spectrum, spectrum @ matrix
