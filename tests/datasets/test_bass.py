import numpy as np
import pytest
import soundfile
from scipy.optimize import nnls
from scipy.signal import find_peaks
from sklearn.decomposition import NMF

from ntdlab import datasets
from ntdlab.datasets import Recording, compose, load_notes, pluck, score_notes, spectrogram
from ntdlab.metrics import congruence

E1, F1 = 41.203, 43.654


def sine(frequency, rate=8000, seconds=2.0):
    return Recording(np.sin(2 * np.pi * frequency * np.arange(seconds * rate) / rate), rate)


@pytest.fixture(scope="module")
def lines():
    return compose()


@pytest.mark.parametrize("rate", [1000, 22050, 48000])
def test_spectrogram_equals_a_windowed_fourier_transform_at_any_rate(rate):
    result = spectrogram(sine(101, rate))
    assert result.dims == ("frequency", "time") and result.shape == (301, 20)
    window = np.hanning(4001)[:-1]
    naive = 2 * np.abs(np.fft.rfft(sine(101).samples[6000:10000] * window)) / window.sum()
    np.testing.assert_allclose(result.sel(time=1.0), naive[:301], atol=5e-3)


def test_the_lowest_semitone_is_resolved():
    peaks = [spectrogram(sine(f)).sum("time").idxmax().item() for f in (E1, F1)]
    assert peaks == [42, 44]
    both = Recording(sine(3 * E1).samples + sine(3 * F1).samples, 8000)
    assert len(find_peaks(spectrogram(both).sel(time=1.0), height=0.5)[0]) == 2


def test_notes_load_from_mixed_rates_channels_and_names(tmp_path):
    files = {"e.WAV": (28, 44100), "Bb1.flac": (34, 48000), "take 3.wav": (69, 22050)}
    for name, (pitch, rate) in files.items():
        samples = np.pad(pluck(pitch, 0.6, rate).samples, (rate // 2, 0)) / 2
        soundfile.write(tmp_path / name, np.column_stack([0 * samples, samples]), rate)
    (tmp_path / "._e.wav").write_text("left by a file manager")
    notes = load_notes(tmp_path)
    assert list(notes) == [28, 34, 69]
    assert [len(n.samples) / n.rate for n in notes.values()] == pytest.approx([0.6] * 3, abs=0.01)
    assert not compose(tmp_path, components=3).synthetic
    with pytest.raises(ValueError, match="there are 3"):
        compose(notes)


def test_bad_folders_are_named(tmp_path):
    with pytest.raises(ValueError, match="no audio file"):
        load_notes(tmp_path)
    for samples, message in [(np.zeros(800), "silent"), (np.zeros(0), "vector of samples")]:
        soundfile.write(tmp_path / "one.wav", samples, 8000)
        with pytest.raises(ValueError, match=message):
            load_notes(tmp_path)
    for name in ("one.wav", "two.wav"):
        soundfile.write(tmp_path / name, pluck(30, 1).samples, 8000)
    with pytest.raises(ValueError, match="both F#1"):
        load_notes(tmp_path)
    (tmp_path / "one.wav").write_text("not sound")
    with pytest.raises(ValueError, match=r"one\.wav is not readable"):
        load_notes(tmp_path)


def test_a_shorter_song_is_missing_after_its_end(tmp_path):
    soundfile.write(tmp_path / "long.flac", sine(100, 16000).samples / 2, 16000)
    soundfile.write(tmp_path / "short.wav", sine(60, 11025, 0.2).samples / 2, 11025)
    stack = datasets.stack_songs(tmp_path)
    assert stack.dims == ("frequency", "time", "song")
    assert stack.song.values.tolist() == ["long", "short"]
    assert stack.count("time").max("frequency").values.tolist() == [20, 2]
    assert stack.sum("time").idxmax("frequency").values.tolist() == [100, 60]


def test_the_truth_describes_the_songs(lines):
    assert lines.synthetic and lines.data.synthetic and "synthetic" in lines.songs[0].name
    assert lines.pitches == tuple(range(28, 39)) and (lines.rhythms.sum(axis=1) == 1).all()
    assert lines.gains.any(axis=0).all() and lines.gains.any(axis=1).all()
    model = np.einsum("fr,tr,sr->fts", *lines.factors)
    assert np.linalg.norm(lines.data - model) < 0.25 * np.linalg.norm(lines.data)
    assert np.array_equal(compose(components=2).data, compose(components=2).data)


@pytest.mark.filterwarnings("ignore:Maximum number of iterations")
def test_a_peer_recovers_real_notes(shared):
    notes = load_notes(shared / "audio" / "bass")
    names = [datasets.note_name(pitch)[:-1].replace("#", "s") for pitch in range(28, 40)]
    assert list(notes) == list(range(28, 40)) and [note.name for note in notes.values()] == names
    real = compose(notes)
    spectra = NMF(11, max_iter=50, random_state=0).fit_transform(real.data.sum("song").values)
    table = score_notes(spectra, real)
    assert table.correct.all() and table.congruence.min() > 0.95


def test_scores_tell_right_wrong_and_absent_notes(lines):
    assert score_notes(lines.spectra[:, ::-1], lines).component.tolist() == list(range(10, -1, -1))
    spectra = lines.spectra[:, :10].copy()
    spectra[:, 0] = spectrogram(pluck(40)).sum("time")
    table = score_notes(spectra, lines)
    assert table.correct.tolist() == [False] + [True] * 9 + [False]
    assert table.heard[0] == "E2" and table.component[10] == -1
    assert not score_notes(0 * spectra, lines).correct.any()


def test_templates_hold_the_notes(lines):
    frequencies = lines.data.frequency.values
    templates = datasets.harmonic_templates(frequencies, lines.pitches, harmonics=6)
    assert templates.shape == (301, 11, 6)
    assert frequencies[templates[:, 0].argmax(axis=0)] == pytest.approx(E1 * np.arange(1, 7), abs=1)
    timbre = nnls(templates.reshape(-1, 6), lines.spectra.ravel())[0]
    assert congruence(templates @ timbre, lines.spectra) > 0.95
    dictionary = datasets.harmonic_dictionary(frequencies)
    assert dictionary.any(axis=0).all()
    assert max(nnls(dictionary, spectrum)[1] for spectrum in lines.spectra.T) < 0.15
