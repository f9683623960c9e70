# @package _global_
# Held-out error, stability over restarts and core consistency against rank.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      dataset: toy
      model: ntf
      holdout: 0.1
      restarts: 5
      model.rank: range(1,8)
      seed: 0,1,2
