# Uniform random blocks.
name: random
