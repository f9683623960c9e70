# Any beta divergence: 2 is least squares, 1 is KL, 0 is Itakura-Saito.
name: beta
beta: 1.5
