"""Passes over the data: contractions of each kind of storage with a network's arrays."""
