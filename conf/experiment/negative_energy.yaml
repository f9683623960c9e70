# Kim & Choi's section 3.2: the negative part of each block's least-squares solution.
baseline: nmf
model: ntd
loss: ls
solver: mu
initializer: kim_choi
seeds: 3
iterations: [0, 100]  # after the start; the claims judge the first
quick: {seeds: 1, iterations: [0]}
