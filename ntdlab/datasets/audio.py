"""Recordings, and their magnitude spectrograms as matrices and tensors."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import xarray as xr
from numpy.typing import NDArray
from scipy.signal import ShortTimeFFT, resample_poly

from ..checks.memory import require_memory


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
    """Read a WAV or FLAC file at its own sample rate, averaging its channels."""
    import soundfile

    path = Path(path).expanduser()
    try:
        with path.open("rb") as stream, soundfile.SoundFile(stream) as sound:
            require_memory(4 * sound.frames * (sound.channels + 2), f"Reading {path}")
            samples = sound.read(dtype="float32", always_2d=True)
            return Recording(samples.mean(axis=1, dtype=np.float64), sound.samplerate, path.stem)
    except soundfile.LibsndfileError as error:
        raise ValueError(f"{path} is not readable audio: {error.error_string}") from error


def audio_files(folder: str | Path) -> list[Path]:
    """Return a folder's WAV and FLAC files by name, without hidden ones."""
    files = sorted(
        path
        for path in Path(folder).expanduser().iterdir()
        if path.suffix.lower() in (".wav", ".flac") and not path.name.startswith(".")
    )
    if not files:
        raise ValueError(f"{folder} holds no WAV or FLAC file")
    return files


def spectrogram(
    recording: Recording | str | Path,
    window: float = 0.5,
    hop: float = 0.1,
    max_frequency: float = 600.0,
) -> xr.DataArray:
    """Return the magnitude of the short-time Fourier transform, frequency (Hz) x time (s).

    A Hann window of ``window`` seconds is centred every ``hop`` seconds. Bins are ``1 / window``
    apart: 2 Hz by default, where a bass's two lowest notes differ by 2.45 Hz. The axes do not
    depend on the sample rate, and a sine of amplitude 1 peaks at 1.
    """
    sound = recording if isinstance(recording, Recording) else read_audio(recording)
    if not (0 < hop <= window < np.inf and 1 / window <= max_frequency < np.inf):
        raise ValueError(
            "need 0 < hop <= window (in seconds) and max_frequency >= 1 / window, "
            f"not hop={hop}, window={window} and max_frequency={max_frequency}"
        )
    rate = 1000 * int(np.ceil(2.5 * max_frequency / 1000))  # clear of the filter's edge
    length, step = round(window * rate), max(round(hop * rate), 1)
    frames = int(np.ceil(len(sound.samples) / sound.rate * rate / step))
    require_memory(12 * length * frames, f"The spectrogram of {sound.name}", "Raise hop.")
    stft = ShortTimeFFT.from_window("hann", rate, length, length - step, scale_to="magnitude")
    samples = np.pad(sound.resampled(rate).samples, (0, length))
    kept = stft.f <= max_frequency
    return xr.DataArray(
        2 * np.abs(stft.stft(samples, p0=0, p1=frames))[kept],
        coords={"frequency": stft.f[kept], "time": np.arange(frames) * step / rate},
        name=sound.name,
        attrs={"synthetic": sound.synthetic},
    )


def stack_songs(
    songs: str | Path | Iterable[Recording | str | Path], **settings: float
) -> xr.DataArray:
    """Return the spectrograms of a folder, or a list of songs, as frequency x time x song.

    After a shorter song ends its cells are NaN, which a fit treats as missing; ``.fillna(0)``
    makes them silence. ``settings`` go to `spectrogram`.
    """
    sources = audio_files(songs) if isinstance(songs, str | Path) else songs
    parts = [spectrogram(song, **settings) for song in sources]
    if not parts:
        raise ValueError("songs is empty")
    longest = max(parts, key=lambda part: part.size)
    require_memory(8 * longest.size * len(parts), f"A stack of {len(parts)} songs", "Raise hop.")
    stack = np.full((*longest.shape, len(parts)), np.nan)
    for index, part in enumerate(parts):
        stack[:, : part.shape[1], index] = part.values
    return xr.DataArray(
        stack,
        dims=("frequency", "time", "song"),
        coords={**longest.coords, "song": [part.name for part in parts]},
        name="magnitude",
        attrs={"synthetic": any(part.attrs["synthetic"] for part in parts)},
    )
