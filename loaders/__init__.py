"""A loader per public data set: `python -m loaders.NAME RAW_DIR OUT.duckdb`, or `load(raw, out)` from Python."""
