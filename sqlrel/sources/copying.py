"""Makes the DuckDB tables that a source is copied into."""

from collections.abc import Iterable

import pyarrow as pa
from sqlglot import exp

from sqlrel.engines.duckdb import Session
from sqlrel.errors import SqlrelError
from sqlrel.schema.tables import Column, Table
from sqlrel.sql import nodes

# DuckDB would take a schema of such a name for one of its own databases.
_RESERVED_NAMESPACES = ("temp", "system", "memory")


def copy_rows(session: Session, name: str, rows: pa.Table | pa.RecordBatchReader, context: str) -> None:
    query = exp.select(exp.Star()).from_(nodes.relation(session.register(rows)))
    session.run(exp.Create(this=nodes.relation(name), kind="TABLE", expression=query), context)


def create_table(session: Session, table: Table) -> None:
    context = f"Cannot copy table {table.name!r}"
    if table.namespace:
        session.run(exp.Create(this=exp.Table(db=nodes.name(table.namespace)), kind="SCHEMA", exists=True), context)
    columns = [exp.ColumnDef(this=nodes.name(column.name), kind=_duckdb_type(column)) for column in table.columns]
    session.run(exp.Create(this=exp.Schema(this=nodes.stored(table), expressions=columns), kind="TABLE"), context)


def _duckdb_type(column: Column) -> exp.DataType:
    return exp.DataType(
        this=exp.DType.INT128 if column.storage and column.storage.wide else nodes.SQL_TYPES[column.type]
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
