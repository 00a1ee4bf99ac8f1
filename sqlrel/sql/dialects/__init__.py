"""The engines other than DuckDB, each as a list of differences."""
