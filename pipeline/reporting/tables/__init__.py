"""A comparison as tables."""
