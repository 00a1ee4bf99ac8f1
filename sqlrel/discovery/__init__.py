"""Guesses keys, links, time columns and kinds of columns from names and data."""
