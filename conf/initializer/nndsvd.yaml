# Nonnegative parts of the leading singular vectors.
name: nndsvd
