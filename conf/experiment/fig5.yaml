# Kim & Choi's figure 5: the basis images that NMF and NTD learn from noisy faces.
baseline: nmf
model: ntd
loss: ls
solver: mu
initializer: kim_choi
seeds: 3
density: 0.124  # figure 4's main density, which takes a sweep to find
iterations: 1000
quick: {seeds: 1, iterations: 100}
