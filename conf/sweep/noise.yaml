# @package _global_
# How well NMF and NTD clean faces hit by salt-and-pepper noise.
hydra:
  mode: MULTIRUN
  sweeper:
    params:
      dataset: orl
      best_by: psnr
      dataset.noise_density: 0,0.05,0.1,0.2,0.3
      model: nmf,ntd
      seed: 0,1
