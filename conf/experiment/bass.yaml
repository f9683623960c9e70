# Bass lines as notes, envelopes and songs. The sound is synthetic unless you give files.
module: ntdlab.experiments.figures.bass  # so that experiment.name=mine names the outputs
notes: null  # a folder with one note in each WAV or FLAC file, to sequence songs from
songs: null  # or a folder of whole songs, whose notes are unknown and so are not scored
rank: 11
lowest: 28   # for whole songs: the MIDI number from which the templates rise by semitones
harmonics: 10
restarts: 3
loss: ls
solver: auto
max_iter: 2000
spectrogram: {window: 0.5, hop: 0.1, max_frequency: 600}
quick: {restarts: 1, max_iter: 30}
