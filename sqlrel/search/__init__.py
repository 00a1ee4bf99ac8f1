"""Finds features. `fit.py` has the default fit, from top to bottom."""
