"""Draws of many numbers at once."""

from pipeline.core.arrays import Floats, Random


def fill_normals(values: Floats, rng: Random) -> None:
    """Fill `values` [item] with the numbers that successive `rng.standard_normal()` would give."""
    rng.standard_normal(out=values)
