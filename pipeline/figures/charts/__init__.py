"""Builds charts from results."""
