# Kim & Choi's figure 4: faces with salt-and-pepper noise, reconstructed by NMF and NTD.
baseline: nmf
model: ntd
loss: ls
solver: mu
initializer: kim_choi
seeds: 3
density: null  # the main one; null interpolates the density that gives NMF the paper's PSNR
densities: [0.0, 0.05, 0.1, 0.2, 0.3]
# Limits for the paper's updates and the fast solver: at the main density, and at the others.
iterations: {paper: 1000, fast: 1000, missing: 400}
sweep_iterations: {paper: 300, fast: 1000, missing: 120}
faces: [0, 40, 80, 120, 160, 200, 240, 280, 320, 360]
quick:
  seeds: 1
  densities: [0.05, 0.2]
  iterations: {paper: 100, fast: 25, missing: 10}
  sweep_iterations: {paper: 30, fast: 10, missing: 3}
