"""Finds the tables and columns that a database holds in other shapes: in dated shards, structs, arrays and JSON."""
