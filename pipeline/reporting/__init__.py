"""Verdict text, figures, HTML, CSV and LaTeX, from finished statistics."""
