# The beta divergence at 0, for power spectrograms.
name: itakura-saito
beta: 0.0
