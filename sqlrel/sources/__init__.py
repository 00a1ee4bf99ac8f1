"""Brings relations in, with the keys and links that they declare."""
