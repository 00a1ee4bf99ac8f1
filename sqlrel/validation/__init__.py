"""Judges a model: held-out scores and signs of a leak."""
