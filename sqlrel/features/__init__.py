"""Chooses the paths to search, and computes features and their refinements."""
