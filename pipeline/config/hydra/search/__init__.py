"""Reads a search from Hydra's overrides."""
