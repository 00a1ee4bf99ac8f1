"""Compiles features to SQL, in the cheapest form that gives their values."""
