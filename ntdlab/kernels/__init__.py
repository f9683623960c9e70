"""Loops compiled by Numba. Importing any of them loads Numba, so callers do so on first use."""
