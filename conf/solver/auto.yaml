# The fastest solver that suits the problem.
name: auto
