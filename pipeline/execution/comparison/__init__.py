"""Loads stored runs as the panels and settings of a comparison."""
