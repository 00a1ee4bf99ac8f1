"""The queries that only a search sends."""
