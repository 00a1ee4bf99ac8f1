"""The largest source that sqlrel takes on. The checks come before any row is read."""

from collections.abc import Mapping

from sqlrel.errors import SqlrelError

MAX_TABLES = 5_000
MAX_COLUMNS = 5_000


def check_size(widths: Mapping[str, int]) -> None:
    """`widths` gives each table's number of columns."""
    if len(widths) > MAX_TABLES:
        raise SqlrelError(
            f"The source has {len(widths):,} tables to read, and the limit is {MAX_TABLES:,}. Set skip = true on some "
            "in the schema file. From SQLite or a server, table= (--table) copies only what that table can reach."
        )
    for name, width in widths.items():
        if width > MAX_COLUMNS:
            raise SqlrelError(
                f"Table {name!r} has {width:,} columns, and the limit is {MAX_COLUMNS:,}. "
                "Split it, or set skip = true on it in the schema file."
            )
