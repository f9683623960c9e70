# @package _global_
# What smoothing buys in sparseness, and what it costs in error.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      dataset: toy
      model: nsntf
      holdout: 0.1
      model.theta: 0,0.2,0.4,0.6,0.8
      seed: range(5)
