"""ntdlab beside its peers, and its own costs. docs/performance.md gives the method."""
