"""Searches: their trials, their winners, and what later comparisons must know of them."""
