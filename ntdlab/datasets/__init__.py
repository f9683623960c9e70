"""Data with a known answer: faces, a toy tensor, bass lines and sediment grains.

Pandas, xarray, SciPy and the file readers load on first use, so this import costs only NumPy.
"""

from .kim_choi import Toy, faces, salt_and_pepper, toy

__all__ = ["Toy", "faces", "salt_and_pepper", "toy"]
