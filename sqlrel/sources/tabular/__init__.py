"""Copies delimited text, Parquet files and workbooks into DuckDB, as typed tables."""

from sqlrel.sources.tabular.listing import copy_files, is_tabular

__all__ = ["copy_files", "is_tabular"]
