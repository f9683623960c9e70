# Kim & Choi's 10 x 10 x 10 tensor of rank 3, plus half-normal noise.
_target_: ntdlab.experiments.datasets.Toy
name: toy
sample_mode: 2
ranks: {matrix: 3, cp: 3, tucker: [3, 3, 3], train: [3, 3]}
noise: 0.3
