"""Runners that execute blocks of replicates: Numba, Python and TensorFlow."""
