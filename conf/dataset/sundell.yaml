# The basin of Sundell et al. (2022): downloaded once, or read from dataset.path.
_target_: ntdlab.experiments.datasets.Sundell
name: sundell
sample_mode: 0
ranks: {matrix: 3, cp: 3, tucker: [3, null, null]}
