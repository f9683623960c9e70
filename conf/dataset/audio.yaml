# The spectrogram of a WAV or FLAC file, or of a folder of them.
_target_: ntdlab.experiments.datasets.Audio
name: audio
sample_mode: -1
path: ???
