# Kim & Choi's figure 1: error traces of NMF and NTD from a random start and from the paper's.
name: fig1
seeds: 3
iterations: 500
quick: {seeds: 1, iterations: 200}
