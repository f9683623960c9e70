# The slides' "Uniqueness & Scaling": fits of equal loss, and the sparsest one among them.
noises: [0.01, 0.03, 0.1, 0.3]
seeds: 6
loss: ls
solver: auto
quick: {noises: [0.01], seeds: 2}
