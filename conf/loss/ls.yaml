# Least squares.
name: ls
