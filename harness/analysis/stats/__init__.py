"""Scores, confidence intervals and comparisons of times."""
