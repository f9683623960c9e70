dataset:
  _target_: ntdlab.experiments.datasets.Toy
  name: toy
  sample_mode: 2
  ranks:
    matrix: 3
    cp: 3
    tucker:
    - 3
    - 3
    - 3
    train:
    - 3
    - 3
  seed: 0
  noise_density: 0.0
  peak: 1.0
  mask: null
  clean: null
  missing_values: []
  absent: zero
  image_shape: null
  noise: 0.3
model:
  name: nsntf
  rank: 3
  theta: 0.8
  unfold: false
  core_rank: null
  structure: {}
initializer:
  name: auto
  path: null
solver:
  name: auto
loss:
  name: ls
  beta: null
seed: 0
restarts: 1
max_iter: 20
max_seconds: null
tol: null
stop: loss
momentum: null
allow_negative: false
progress: null
frozen: []
l1: {}
l2: {}
constraints: {}
scaling: null
device: null
dask:
  address: null
  chunks: null
holdout: 0.0
selection:
  method: null
  ranks: null
  share: null
best_by: null
name: null
project: ntdlab
pictures: false
checkpoint_seconds: 180.0
quick: false
redraw: null
repeat: null
resume: true
experiment: {}
