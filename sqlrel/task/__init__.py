"""A database, and what to predict in it."""
