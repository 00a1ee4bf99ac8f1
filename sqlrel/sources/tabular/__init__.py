"""Copies delimited text, JSON Lines, Parquet files and workbooks into DuckDB, as typed tables."""

from sqlrel.sources.tabular.listing import copy_files, is_tabular
from sqlrel.sources.tabular.unread import Unread

__all__ = ["Unread", "copy_files", "is_tabular"]
