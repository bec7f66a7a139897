"""Turns steps and episodes into curves."""
