# Kim & Choi's figure 3: a sparse toy signal, as NTF and nsNTF recover it.
baseline: ntf
model: nsntf
loss: ls
solver: mu
initializer: kim_choi
seeds: 20
iterations: 1000
theta: 0.8
noise: 0.3
quick: {seeds: 3, iterations: 300}
