# The 400 eye-aligned ORL faces, 48 x 48 x 400, at Kim & Choi's ranks.
_target_: ntdlab.experiments.datasets.Faces
name: orl
sample_mode: 2
ranks: {matrix: 30, cp: 30, tucker: [24, 24, 30], train: [24, 30]}
image_shape: [48, 48]
noise_density: 0.0
