# @package _global_
# Every initializer with every solver, each given the same time.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      dataset: orl
      model: ntd
      max_seconds: 3
      initializer: random,kim_choi,nndsvd
      solver: mu,hals,bcd
      seed: 0,1,2
