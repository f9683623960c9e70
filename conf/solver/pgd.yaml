# Projected gradient on all blocks at once.
name: pgd
