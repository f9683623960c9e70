"""Hiding cells from a fit, and scoring it on them."""
