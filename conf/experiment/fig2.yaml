# Kim & Choi's figure 2: nsNTD's basis images and sparseness as the smoothing grows.
model: nsntd
loss: ls
solver: mu
initializer: kim_choi
thetas: [0, 0.5, 0.8]
seeds: 3
iterations: 2000
short_iterations: 200  # for the other readings
shown: 10  # basis images for each theta
quick: {seeds: 1, iterations: 100, short_iterations: 20}
