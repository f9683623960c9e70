# How often each method of select_rank finds a planted rank, against the noise.
name: rank_recovery
shape: [20, 18, 16]
noise: [0.0, 0.05, 0.2, 0.5, 1.0]  # the norm of the noise over that of the signal
seeds: 20
quick: {seeds: 2, noise: [0.05, 0.5]}
