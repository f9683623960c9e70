"""Block updates. Each is called as ``update(problem, blocks, key)``, and returns the new block."""
