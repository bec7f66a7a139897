"""A comparison as sentences."""
