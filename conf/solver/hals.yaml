# Hierarchical alternating least squares.
name: hals
