# The spectrogram of an audio file, or of a folder of them. dataset.max_frequency narrows its band.
_target_: ntdlab.experiments.datasets.Audio
name: audio
sample_mode: -1
path: ???
