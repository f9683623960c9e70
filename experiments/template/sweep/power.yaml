# @package _global_
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      dataset: peaks
      model: ntf
      max_iter: 100
      metrics.worst_cell: method.worst_cell
      solver: mu,damped
      solver.power: 0.5,1.4
      seed: 0,1,2
