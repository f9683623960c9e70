# A search: ntdlab -m hydra/sweeper=optuna 'model.theta=interval(0,1)' 'model.rank=range(2,9)' ...
sampler: tpe   # or random
n_trials: 20
n_jobs: 2      # trials asked for at a time, which run side by side
seed: 0        # of the sampler
params: null   # the search space, where a file holds it
