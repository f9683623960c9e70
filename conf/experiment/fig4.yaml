# Kim & Choi's figure 4: faces with salt-and-pepper noise, reconstructed by NMF and NTD.
name: fig4
seeds: 3
# The main density is interpolated between these, to give NMF the paper's PSNR.
densities: [0.0, 0.05, 0.1, 0.2, 0.3]
# Limits for the paper's updates and for the fast solver: at the main density, and at the others.
iterations: {paper: 1000, fast: 400}
sweep_iterations: {paper: 300, fast: 120}
faces: [0, 40, 80, 120, 160, 200, 240, 280, 320, 360]
quick:
  seeds: 1
  densities: [0.05, 0.2]
  iterations: {paper: 100, fast: 25}
  sweep_iterations: {paper: 30, fast: 10}
