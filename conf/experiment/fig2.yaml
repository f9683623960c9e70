# Kim & Choi's figure 2: nsNTD's basis images and sparseness at theta 0, 0.5 and 0.8.
name: fig2
seeds: 3
iterations: 2000
shown: 10  # basis images for each theta
quick: {seeds: 1, iterations: 400}
