"""Scores policies, exactly or by sampling."""
