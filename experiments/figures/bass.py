"""Bass lines: a note and a line at rank 1, songs as notes and rhythms, and harmonic structure."""

from typing import Any

import numpy as np
import pandas as pd
import xarray as xr
from matplotlib.axes import Axes
from matplotlib.colors import PowerNorm
from matplotlib.figure import Figure

from ntdlab import datasets, metrics
from ntdlab.io.audio import audio_files
from ntdlab.plots import PALETTE, figure, plain

from ..running.study import Stored, Study
from .claims import Claim, Tables
from .paper import WIDTH, method, named

TITLE = "Richardson: bass lines"

MODELS = {
    "free": "Free spectra",
    "templates": "Harmonic templates",
    "dictionary": "Harmonic dictionary",
}


def run(study: Study) -> dict[str, Any]:
    """Fit one sound at rank 1, then the songs with free and with harmonic spectra."""
    settings = study.settings
    note, songs, lines = _sounds(settings)
    origin = "synthetic plucked bass" if songs.synthetic else "recorded sound"
    solving = f"{method(settings)} restarts={settings.restarts} max_iter={settings.max_iter}"
    single, note_arrays = _rank_one(study, "note", note)
    line, line_arrays = _rank_one(study, "line", songs.isel(song=0))

    pitches = lines.pitches if lines else range(settings.lowest, settings.lowest + settings.rank)
    harmonics = songs.frequency, pitches, settings.harmonics
    structures = {
        "templates": datasets.harmonic_templates(*harmonics),
        "dictionary": datasets.harmonic_dictionary(*harmonics),
    }
    command = f"{study.dataset('songs', songs)} model=ntf model.rank={settings.rank} {solving}"
    fits, notes, found = [], [], dict[str, Any]()
    for model in MODELS:
        words = f"{command} {named(MODELS[model], pictures=True)}"
        if model in structures:
            path = study.keep(model, structures[model])
            words += f" model.structure.0={{kind:{model},path:{path}}}"
        fit = study.fit(words).fit
        names, order = _heard(fit.factors[0], songs.frequency)
        factors = [factor[:, order] for factor in fit.factors]
        fits.append(
            {
                "model": model,
                "relative_error": fit.relative_error,
                "spectrum_parameters": fit.learned[0].size,
                "factor_match": metrics.congruence(lines.factors, factors) if lines else np.nan,
            }
        )
        heard = pd.DataFrame({"component": range(len(order)), "heard": np.take(names, order)})
        if lines:
            heard = heard.merge(datasets.score_notes(factors[0], lines).drop(columns="heard"))
        notes.append(heard.assign(model=model))
        peaks = [np.where(factor.any(axis=0), factor.max(axis=0), 1) for factor in factors[:2]]
        found[f"{model}_spectra"] = factors[0] / peaks[0]
        if model == "free":
            found["envelopes"] = factors[1] / peaks[1]
            gains = factors[2] * fit.core[order] * peaks[0] * peaks[1]
            columns = [f"{n} {name}" for n, name in enumerate(heard.heard)]
            found["songs"] = pd.DataFrame(gains, songs.song.to_index(), columns).reset_index()
    return {
        "note": pd.DataFrame([single | {"origin": origin, "sound": note.name}]),
        "line": pd.DataFrame([line | {"sound": str(songs.song.values[0])}]),
        "fits": pd.DataFrame(fits),
        "notes": pd.concat(notes),
        **note_arrays,
        **line_arrays,
        "frequencies": songs.frequency.values,
        "times": songs.time.values,
        **found,
    }


def _rank_one(study: Study, key: str, sound: xr.DataArray) -> tuple[dict, dict[str, np.ndarray]]:
    """Fit one spectrogram at rank 1; return its scores, and the arrays that are drawn."""
    command = f"{study.dataset(key, sound)} model=nmf model.rank=1 {method(study.settings)}"
    fit = study.fit(f"{command} {named(f'One {key} at rank 1', pictures=True)}").fit
    spectrum, envelope = (factor[:, 0] for factor in fit.normalized(carrier=1).factors)
    arrays = {"data": sound.values, "spectrum": spectrum, "envelope": envelope, "times": sound.time}
    scores = score_rank_one(sound, spectrum, envelope) | {"relative_error": fit.relative_error}
    return scores, {f"{key}_{name}": np.asarray(array) for name, array in arrays.items()}


def score_rank_one(sound: xr.DataArray, spectrum: np.ndarray, envelope: np.ndarray) -> dict:
    """Correlate two factors with a sound's magnitude by frequency, and with its loudness."""
    power = sound.values**2
    return {
        "heard": _heard(spectrum[:, None], sound.frequency)[0][0],
        "least_possible": np.sqrt(1 - np.linalg.norm(sound, 2) ** 2 / power.sum()),
        "spectrum_correlation": np.corrcoef(spectrum, np.sqrt(power.sum(axis=1)))[0, 1],
        "envelope_correlation": np.corrcoef(envelope, np.sqrt(power.sum(axis=0)))[0, 1],
    }


def _sounds(settings: Any) -> tuple[xr.DataArray, xr.DataArray, Any]:
    """Return the spectrograms of one sound and of the songs, and the songs' truth if known."""
    options = dict(settings.spectrogram)
    if settings.songs is not None:
        if settings.notes is not None:
            raise ValueError("give experiment.notes or experiment.songs, not both")
        first = datasets.spectrogram(audio_files(settings.songs)[0], **options)
        return first, datasets.stack_songs(settings.songs, **options), None
    notes = None if settings.notes is None else datasets.load_notes(settings.notes)
    lines = datasets.compose(notes, components=settings.rank, **options)
    lowest = datasets.pluck() if notes is None else notes[min(notes)]
    return datasets.spectrogram(lowest, **options), lines.data, lines


def _heard(spectra: np.ndarray, frequencies: Any) -> tuple[list[str], np.ndarray]:
    """Return the note heard in each column, and the columns in order of pitch."""
    pitches = datasets.estimate_pitch(spectra, frequencies)
    names = [datasets.note_name(pitch) if pitch >= 0 else "silent" for pitch in pitches]
    return names, np.argsort(pitches, kind="stable")


def draw(stored: Stored) -> dict[str, Figure]:
    """Draw the single note, the songs' factors, and the spectra of the three models."""
    pictures = {
        "": _draw_songs(stored),
        **{key: _draw_rank_one(stored, key) for key in ("note", "line")},
    }
    pictures["harmonics"] = figure(WIDTH, 3.4)
    axes = pictures["harmonics"].subplots(1, 3, sharex=True)
    for ax, fit in zip(axes, stored["fits"].itertuples(), strict=True):
        _ridges(ax, stored["frequencies"], stored[f"{fit.model}_spectra"], "frequency (Hz)")
        _name_notes(ax, stored["notes"], fit.model)
        scores = f"error {fit.relative_error:.3f}"
        ax.set_title(f"{MODELS[fit.model]}\n{scores}")
    return pictures


def caption(stored: Stored) -> dict[str, str]:
    subjects = {
        "": "The songs as notes, envelopes and loudness",
        "note": f"One note, {stored['note'].sound[0]}, as a spectrum times an envelope",
        "line": f"A whole bass line, {stored['line'].sound[0]}, as a spectrum times an envelope",
        "harmonics": "The notes' spectra: free, as a sum of templates, and from a dictionary",
    }
    return {
        key: f"{text}. The sound is {stored['note'].origin[0]}." for key, text in subjects.items()
    }


def _draw_rank_one(stored: Stored, sound: str) -> Figure:
    picture, (scores,) = figure(WIDTH, 3.2), stored[sound].itertuples()
    layout: Any = [[".", ".", "envelope"], ["data", "spectrum", "model"]]
    axes = picture.subplot_mosaic(layout, width_ratios=[3, 1, 3], height_ratios=[1, 3])
    times, frequencies = stored[f"{sound}_times"], stored["frequencies"]
    spectrum, envelope = stored[f"{sound}_spectrum"], stored[f"{sound}_envelope"]
    shades = PowerNorm(0.5, 0, stored[f"{sound}_data"].max())
    for key, values in (("data", stored[f"{sound}_data"]), ("model", np.outer(spectrum, envelope))):
        mesh = axes[key].pcolormesh(times, frequencies, values, norm=shades, rasterized=True)
        axes[key].set_xlabel("time (s)")
    picture.colorbar(mesh, ax=axes["model"], label="magnitude")
    axes["data"].set(title="Spectrogram", ylabel="frequency (Hz)")
    axes["model"].set_title(f"Rank 1, error {scores.relative_error:.3f}")
    axes["spectrum"].plot(spectrum, frequencies, linewidth=1)
    axes["spectrum"].set(title="Spectrum", ylim=axes["model"].get_ylim())
    axes["envelope"].plot(times, envelope)
    axes["envelope"].set(title="Envelope", xlim=axes["model"].get_xlim(), ylim=(0, None))
    return picture


def _draw_songs(stored: Stored) -> Figure:
    picture, songs = figure(WIDTH, 3.8), stored["songs"].set_index("song")
    spectra, envelopes, gains = picture.subplots(1, 3, sharey=True, width_ratios=[3, 4, 1.6])
    _ridges(spectra, stored["frequencies"], stored["free_spectra"], "frequency (Hz)")
    _ridges(envelopes, stored["times"], stored["envelopes"], "time (s)")
    _name_notes(spectra, stored["notes"], "free")
    edges = np.arange(len(songs) + 1), np.arange(songs.shape[1] + 1)
    mesh = gains.pcolormesh(*edges, songs.T, vmin=0, edgecolors="white")
    names = [plain(name.removeprefix("synthetic "), 14) for name in songs.index]
    gains.set_xticks(edges[0][:-1] + 0.5, names, rotation=90)
    picture.colorbar(mesh, ax=gains, label="peak magnitude")
    for ax, title in ((spectra, "Notes"), (envelopes, "Envelopes"), (gains, "Songs")):
        ax.set_title(title)
    return picture


def _ridges(ax: Axes, axis: np.ndarray, columns: np.ndarray, label: str) -> None:
    for level, column in enumerate(columns.T):
        colour = PALETTE[level % 2]
        ax.fill_between(axis, level, level + 0.9 * column, color=colour, linewidth=0.6, alpha=0.85)
    ax.set(xlabel=label, xlim=axis[[0, -1]], ylim=(-0.1, columns.shape[1]))


def _name_notes(ax: Axes, notes: pd.DataFrame, model: str) -> None:
    own = notes[notes.model == model]
    names = own.heard
    if "note" in own:
        names = names.where(own.correct, names + " (is " + own.note + ")")
    ax.set_yticks(own.component + 0.4, names)
    ax.set_ylabel("note heard")


def claims(tables: Tables) -> list[Claim]:
    """Score the fits against the notes that were played; whole songs have no known notes."""
    if "correct" not in tables["notes"]:
        return []
    (line,) = tables["line"].itertuples()
    (note,), fits = tables["note"].itertuples(), tables["fits"].set_index("model")
    notes = dict(list(tables["notes"].groupby("model")))
    sound = f"The slides' recordings are not available, so this is {note.origin}."

    def scores(model: str) -> str:
        fit, own = fits.loc[model], notes[model]
        return (
            f"{model}: {own.correct.sum()} of {len(own)} notes named, least congruence "
            f"{own.congruence.min():.3f}, factor match {fit.factor_match:.3f}, error "
            f"{fit.relative_error:.3f}, {fit.spectrum_parameters:,.0f} parameters in the spectra"
        )

    def recovered(model: str) -> dict[str, bool]:
        checks = {f"{model}: factor match of 0.9 or more": bool(fits.factor_match[model] >= 0.9)}
        if model != "templates":  # A template is given its note, so naming that is no test.
            checks[f"{model}: every note is named correctly"] = bool(notes[model].correct.all())
        return checks

    return [
        Claim(
            "One note's spectrogram is a spectrum times an envelope",
            "The slides show a whole line; this is the case that rank 1 suits best.",
            f"{note.sound}: heard as {note.heard}, error {note.relative_error:.3f}; the SVD's "
            f"bound is {note.least_possible:.3f}",
            sound,
            {
                "rank 1 holds 90% of the energy": note.relative_error**2 <= 0.1,
                "the spectrum gives the note played": note.heard in notes["free"].note.values[:1],
            },
            "addition",
        ),
        Claim(
            "Rank 1 splits a whole bass line into its Fourier transform and its envelope",
            "A picture at rank 1.",
            f"{line.sound}: the factors correlate at {line.spectrum_correlation:.3f} with its "
            f"magnitude by frequency, and at {line.envelope_correlation:.3f} with its loudness; "
            f"error {line.relative_error:.3f}, where the SVD's bound is {line.least_possible:.3f}",
            f"{sound} The line has several notes, which one spectrum cannot tell apart.",
            {
                "the spectrum correlates at 0.9 or more": line.spectrum_correlation >= 0.9,
                "the envelope correlates at 0.9 or more": line.envelope_correlation >= 0.9,
                "rank 1 holds 90% of the energy": line.relative_error**2 <= 0.1,
            },
            "illustration",
        ),
        Claim(
            "CP separates several bass lines into notes, envelopes and songs",
            "A picture at rank 11.",
            scores("free"),
            f"{sound} CP shares each envelope between the songs, so we compose them from "
            "components of one note and one rhythm each. Unrelated songs need a higher rank.",
            recovered("free"),
            "illustration",
        ),
        Claim(
            "A CP factor can itself be factorised, through fixed templates",
            "A formula, proposed as a future direction.",
            "\n".join(map(scores, MODELS)),
            "The templates: Gaussian peaks at the harmonics of the notes played, which are thus "
            "given. They share one timbre; the dictionary lets each component mix the peaks.",
            recovered("templates") | recovered("dictionary"),
            "addition",
        ),
    ]
