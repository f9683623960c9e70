# The I-divergence, for counts.
name: kl
