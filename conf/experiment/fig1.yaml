# Kim & Choi's figure 1: error traces of NMF and NTD from a random start and from the paper's.
models: [nmf, ntd]
loss: ls
solver: mu
seeds: 3
limits: {random: 2000, kim_choi: 1000}  # iterations after each start; half settles the checks
quick: {seeds: 1, limits: {random: 200, kim_choi: 50}}
