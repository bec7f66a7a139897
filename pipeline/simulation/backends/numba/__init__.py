"""Compiles agents, environments and the loop with Numba."""
