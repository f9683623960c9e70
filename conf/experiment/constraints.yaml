# A fit for each kind of data on the slides, with and without its constraints.
faces_rank: 40
digits_rank: 24
loss: ls
solver: auto
max_iter: 500
quick: {faces_rank: 4, digits_rank: 4, max_iter: 10}
