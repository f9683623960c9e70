"""Checks of how far a fit and its components can be trusted."""
