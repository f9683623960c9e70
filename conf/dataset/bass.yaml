# Bass lines, frequency x time x song: synthetic, or sequenced from the notes in dataset.path.
_target_: ntdlab.experiments.datasets.Bass
name: bass
sample_mode: 2
ranks: {matrix: 6, cp: 11, tucker: [11, 11, 6]}
