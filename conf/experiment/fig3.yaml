# Kim & Choi's figure 3: a sparse toy signal, as NTF and nsNTF recover it.
name: fig3
seeds: 20
iterations: 1000
theta: 0.8
noise: 0.3
quick: {seeds: 3, iterations: 300}
