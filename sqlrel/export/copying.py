"""Copies what a model reads from a warehouse, so that Python can score the same rows."""

from collections import defaultdict
from typing import Any

import duckdb
import pyarrow as pa

from sqlrel import progress
from sqlrel.errors import SqlrelError
from sqlrel.export.scoring import Scorer
from sqlrel.export.targets import OpenedTarget
from sqlrel.schema.tables import Column, Table, Type
from sqlrel.sql import nodes
from sqlrel.sql.dialect import DUCKDB, Dialect
from sqlrel.sql.nodes import Node
from sqlrel.sql.printing import printed

MAX_ROWS = 20_000_000  # in one table
_BATCH = 50_000
_ARROW = {
    Type.INTEGER: pa.int64(),
    Type.REAL: pa.float64(),
    Type.BOOLEAN: pa.bool_(),
    Type.TEXT: pa.string(),
    Type.DATE: pa.date32(),
    Type.TIMESTAMP: pa.timestamp("us"),
    Type.ZONED: pa.timestamp("us", "UTC"),
}


def copy_tables(target: OpenedTarget, scorer: Scorer, scored: Table, home: str | None) -> duckdb.DuckDBPyConnection:
    copy = duckdb.connect()
    for (namespace, name), wanted in _columns_read(scorer, scored).items():
        source = nodes.relation(name, "t", namespace or home)
        copy.register("arriving", _rows(target, source, list(wanted.values())))
        if namespace:
            copy.execute(f"CREATE SCHEMA IF NOT EXISTS {DUCKDB.quoted(namespace)}")
        copy.execute(f"CREATE TABLE {DUCKDB.quoted(name, namespace)} AS FROM temp.main.arriving")
        copy.unregister("arriving")
    return copy


def _columns_read(scorer: Scorer, scored: Table) -> dict[tuple[str | None, str], dict[str, Column]]:
    """By stored table. A scored table may be identified by any of its columns."""
    schema, found = scorer.model.problem.schema, defaultdict[tuple[str | None, str], dict[str, Column]](dict)
    read = [(schema.table(table), name) for table, name in sorted(scorer.reads.stored)]
    for table, name in [*read, *((scored, name) for name in scored.column_names)]:
        for source in table.sources:
            for column in source.columns if table.implied_by else [table.column(name)]:
                found[source.namespace, source.stored_name] |= {each.name: each for each in column.stored}
    return found


def _rows(target: OpenedTarget, source: Node, wanted: list[Column]) -> pa.Table:
    dialect, context = target.dialect, f"Cannot read {source.name!r} in {target}"
    [(n_rows,)] = target.run(printed(dialect, nodes.select({"n": nodes.count_rows()}, source)), context)
    if int(n_rows) > MAX_ROWS:
        raise SqlrelError(
            f"To verify the SQL, Python would copy {int(n_rows):,} rows of {source.name!r}, and it takes at most "
            f"{MAX_ROWS:,}. Verify on a smaller copy of the tables (source_schema=), and then give verify=False."
        )
    with target.cursor(printed(dialect, nodes.limited(nodes.everything(source), 1)), context) as cursor:
        cursor.fetchall()
        held = {each[0].casefold() for each in cursor.description or ()} or {each.name.casefold() for each in wanted}
    columns = [column for column in wanted if column.name.casefold() in held and column.type in _ARROW]
    query = nodes.select({f"c{i}": _plain(dialect, column) for i, column in enumerate(columns)}, source)
    schema, batches = pa.schema((column.name, _ARROW[column.type]) for column in columns), []
    with target.cursor(printed(dialect, query), context) as cursor:
        while rows := cursor.fetchmany(_BATCH):
            batches.append(pa.record_batch(list(map(_array, zip(*rows, strict=True), columns)), schema=schema))
            progress.report(f"Copying {source.name}", min(len(batches) * _BATCH, int(n_rows)), int(n_rows))
    return pa.Table.from_batches(batches, schema)


def _plain(dialect: Dialect, column: Column) -> Node:
    """A number or text, which every driver returns alike."""
    value = dialect.read(nodes.column("t", column.name), column)
    return dialect.micros(value, column.type) if column.type.is_moment else dialect.category(value, column)


def _array(values: tuple[Any, ...], column: Column) -> pa.Array:
    if column.type in (Type.TEXT, Type.BOOLEAN):
        return pa.array(values, pa.string()).cast(_ARROW[column.type])
    if column.type is Type.REAL:
        return pa.array([None if each is None else float(each) for each in values], pa.float64())
    whole = pa.array([None if each is None else int(each) for each in values], pa.int64())
    return whole.cast(pa.timestamp("us")).cast(_ARROW[column.type]) if column.type.is_moment else whole
