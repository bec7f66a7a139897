"""Reads a user's CSV file."""
