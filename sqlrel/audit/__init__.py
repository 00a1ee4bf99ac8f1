"""Looks in the data for what would tell an example its future."""
