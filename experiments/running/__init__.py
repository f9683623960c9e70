"""Tracked fits, alone or as the children of a sweep's or a figure's parent run."""
