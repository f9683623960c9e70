# @package _global_
# Which rank and which theta? Each job is scored on cells that it did not see.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      dataset: toy
      model: nsntf
      holdout: 0.1
      model.rank: 2,3,4,5
      model.theta: 0,0.3,0.6
      seed: 0,1,2
