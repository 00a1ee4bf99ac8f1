"""Refuses a source that is too large, or whose names DuckDB cannot hold. The checks come before any row is read."""

from collections.abc import Iterable, Mapping

from sqlrel.errors import SqlrelError
from sqlrel.schema.tables import Table

MAX_TABLES = 5_000
MAX_COLUMNS = 5_000
# DuckDB would take a schema of such a name for one of its own databases.
_RESERVED_NAMESPACES = ("temp", "system", "memory")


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


def check_table_names(tables: Iterable[Table]) -> None:
    """Refuses tables that DuckDB could not tell apart."""
    seen: dict[tuple[str, str], str] = {}
    for table in tables:
        namespace = (table.namespace or "main").lower()
        if namespace in _RESERVED_NAMESPACES:
            raise SqlrelError(
                f"Table {table.name!r} cannot be copied, as DuckDB reserves the name {namespace!r}. "
                "Set skip = true on it in the schema file, and read it through a view if you need it."
            )
        twin = seen.setdefault((namespace, table.stored_name.lower()), table.name)
        if twin != table.name:
            raise SqlrelError(
                f"DuckDB cannot tell the tables {twin!r} and {table.name!r} apart. "
                "Rename one, or set skip = true on it in the schema file."
            )
