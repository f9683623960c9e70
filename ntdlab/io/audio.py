"""Recordings, and their magnitude spectrograms as matrices and tensors."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from math import prod
from pathlib import Path
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray
from scipy.signal import ShortTimeFFT, resample_poly

from ..checks.extras import import_extra
from ..checks.memory import require_memory
from .formats import AUDIO_SUFFIXES
from .report import listed, note

WINDOW, HOP = 0.5, 0.1
"""The seconds in a frame and between frames, which suit sustained notes down to a bass's."""


@dataclass(frozen=True)
class Recording:
    """One channel of ``samples``, taken ``rate`` times a second."""

    samples: NDArray[np.floating]
    rate: int
    name: str = "recording"
    synthetic: bool = False

    def __post_init__(self) -> None:
        if np.ndim(self.samples) != 1 or np.size(self.samples) == 0:
            raise ValueError(f"{self.name} needs a vector of samples, not {np.shape(self.samples)}")
        if not np.isfinite(self.samples).all():
            raise ValueError(f"{self.name} holds NaN or infinity")

    def resampled(self, rate: int) -> "Recording":
        """Return the same sound at another rate, filtered against aliasing."""
        return replace(self, samples=resample_poly(self.samples, rate, self.rate), rate=rate)


def read_audio(path: str | Path) -> Recording:
    """Read an audio file at its own sample rate, averaging its channels."""
    soundfile = import_extra("soundfile", "audio")
    path = Path(path).expanduser()
    try:
        with path.open("rb") as stream, soundfile.SoundFile(stream) as sound:
            require_memory(4 * sound.frames * (sound.channels + 2), f"Reading {path}")
            samples = sound.read(dtype="float32", always_2d=True)
            if sound.channels > 1:
                note("Averaged the channels of the audio.")
            return Recording(samples.mean(axis=1, dtype=np.float64), sound.samplerate, path.stem)
    except soundfile.LibsndfileError as error:
        raise ValueError(f"{path} is not readable audio: {error.error_string}") from error


def audio_files(folder: str | Path) -> list[Path]:
    """Return a folder's audio files by name, without hidden ones."""
    files = sorted(path for path in Path(folder).expanduser().glob("[!.]*") if path.is_file())
    if not (sounds := [path for path in files if path.suffix.lower() in AUDIO_SUFFIXES]):
        raise ValueError(f"{folder} holds no audio file ({', '.join(AUDIO_SUFFIXES)})")
    if others := [path.name for path in files if path not in sounds]:
        note(f"Read {len(sounds):,} recordings, and left out {listed(others)}.")
    return sounds


def spectrogram(
    recording: Recording | str | Path,
    window: float = WINDOW,
    hop: float = HOP,
    max_frequency: float | None = 600.0,
) -> xr.DataArray:
    """Return the magnitude of the short-time Fourier transform, frequency (Hz) x time (s).

    A Hann window of ``window`` seconds is centred every ``hop`` seconds. Bins are ``1 / window``
    apart: 2 Hz by default, where a bass's two lowest notes differ by 2.45 Hz. The axes do not
    depend on the sample rate, and a sine of amplitude 1 peaks at 1. A ``max_frequency`` of None
    keeps the whole band; one that leaves out most of the sound's power draws a warning.
    """
    sound = recording if isinstance(recording, Recording) else read_audio(recording)
    if whole_band := max_frequency is None:
        max_frequency = sound.rate / 2
    assert max_frequency is not None
    if not (0 < hop <= window < np.inf and 1 / window <= max_frequency < np.inf):
        raise ValueError(
            "need 0 < hop <= window (in seconds) and max_frequency >= 1 / window, "
            f"not hop={hop}, window={window} and max_frequency={max_frequency}"
        )
    rate = 1000 * int(
        np.ceil((2 if whole_band else 2.5) * max_frequency / 1000)
    )  # clear of the filter
    length, step = round(window * rate), max(round(hop * rate), 1)
    frames = int(np.ceil(len(sound.samples) / sound.rate * rate / step))
    require_memory(16 * length * frames, f"The spectrogram of {sound.name}", "Raise hop.")
    stft = ShortTimeFFT.from_window("hann", rate, length, length - step, scale_to="magnitude")
    samples = np.pad(sound.resampled(rate).samples, (0, length))
    kept = stft.f <= max_frequency
    magnitudes = 2 * np.abs(stft.stft(samples, p0=0, p1=frames)[kept])
    # Parseval: a sine of amplitude 1 has power 1/2, and squared magnitudes that sum to 3/2.
    if np.square(magnitudes).sum() / frames / 3 < np.var(sound.samples) / 4 and not whole_band:
        note(
            f"Most of {sound.name} lies above max_frequency={max_frequency:g} Hz, and is left out.",
            warn=len(sound.samples) > window * sound.rate,
        )
    return xr.DataArray(
        magnitudes,
        coords={"frequency": stft.f[kept], "time": np.arange(frames) * step / rate},
        name=sound.name,
        attrs={"synthetic": sound.synthetic},
    )


def stack_songs(
    songs: str | Path | Iterable[Recording | str | Path], **settings: Any
) -> xr.DataArray:
    """Return the spectrograms of a folder, or a list of songs, as frequency x time x song.

    After a shorter song ends, and above a narrower band, its cells are NaN, which a fit treats as
    missing; ``.fillna(0)`` makes them silence. ``settings`` go to `spectrogram`.
    """
    sources = audio_files(songs) if isinstance(songs, str | Path) else songs
    parts = [spectrogram(song, **settings) for song in sources]
    if not parts:
        raise ValueError("songs is empty")
    axes = {dim: max((part[dim].values for part in parts), key=len) for dim in parts[0].dims}
    shape = (*map(len, axes.values()), len(parts))
    require_memory(8 * prod(shape), f"A stack of {len(parts)} songs", "Raise hop.")
    stack = np.full(shape, np.nan)
    for index, part in enumerate(parts):
        stack[: part.shape[0], : part.shape[1], index] = part.values
    return xr.DataArray(
        stack,
        dims=("frequency", "time", "song"),
        coords={**axes, "song": [part.name for part in parts]},
        name="magnitude",
        attrs={"synthetic": any(part.attrs["synthetic"] for part in parts)},
    )
