# Every setting of the `ntdlab` command. experiments/config/schema.py holds their types.
defaults:
  - _self_
  - dataset: orl
  - model: ntd
  - initializer: auto
  - solver: auto
  - loss: ls
  - experiment: null
  - sweep: null
  - override hydra/launcher: joblib
  - override hydra/job_logging: none
  - override hydra/hydra_logging: none

# Arguments of ntdlab.decompose; null leaves the choice to the library.
seed: 0
restarts: 1
max_iter: null
max_seconds: null
tol: null
stop: loss
momentum: null
rotation: auto   # null, or the modes whose factors are sparse, such as [0]
prior: auto      # for missing cells; null gives the plain minimum
allow_negative: false
progress: null
frozen: []       # frozen=[0,core]
l1: {}           # l1.0=0.1 l1.core=0.1
l2: {}
constraints: {}  # constraints.0=simplex, or constraints.0={kind:simplex,axis:1}
penalties: {}    # penalties.0={kind:my_module.MyPenalty,strength:0.1}
scaling: null

# Where to fit; by default in this process
device: null     # a torch device, such as cuda
dask:
  address: null  # a scheduler, such as tcp://HOST:8786
  chunks: null   # auto, or [100,-1,-1]; without an address, on Dask's local scheduler

# Scoring
holdout: 0.0     # the share of cells to hide from the fit and score it on
hide:            # in which shape
  pattern: auto  # like the real gaps; or cells, gaps, block, fibre, slice
  mode: null
selection:       # for model.rank=auto
  method: null
  ranks: null
  share: null
  pattern: null
trust:           # checks of the fit, each with a table and a picture
  mode: null     # the samples' mode, by number or name; by default dataset.sample_mode
  residuals: true
  core_consistency: true
  leverage: false
  split_half: false
  bootstrap: 0   # how many resamples
  consensus: 0   # how many starts
  new_samples: null  # a file of new samples, to score as outliers
metrics: {}      # metrics.NAME=module.function, called with (fit, data)
best_by: null    # the metric that picks a sweep's best job
maximize: null   # whether more of it is better; null knows the built-in metrics, and else says no

# Output
name: null
project: ntdlab  # the MLflow experiment
pictures: null   # null: yes, except in a figure's fits and in large sweeps
checkpoint_seconds: 180.0

# Other things to do
quick: false
redraw: null
repeat: null
resume: true

hydra:
  output_subdir: null
  sweep:
    subdir: .
