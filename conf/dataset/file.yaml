# Your own file. Any option of ntdlab.read may follow: dataset.variable=X.
_target_: ntdlab.experiments.datasets.File
name: file
path: ???
sample_mode: 0
