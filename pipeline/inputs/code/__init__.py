"""Identifies a user's modules and objects by their content."""
