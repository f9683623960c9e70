# One Slurm array task per job: ntdlab -m hydra/launcher=slurm hydra.launcher.partition=NAME ...
defaults:
  - submitit_slurm
  - _self_

timeout_min: 60
cpus_per_task: 4
mem_gb: 8
array_parallelism: 64
max_num_timeout: 3  # how often a job is requeued at its time limit, to carry on from its fit
