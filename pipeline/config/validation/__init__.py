"""Accepts a config, or refuses it with the reason."""
