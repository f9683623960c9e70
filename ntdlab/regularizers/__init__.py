"""Constraints and penalties."""
