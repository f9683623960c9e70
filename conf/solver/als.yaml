# Alternating least squares, each block solved fully.
name: als
