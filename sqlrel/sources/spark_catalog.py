"""Reads the tables and views of a Spark session. Spark declares no keys or links."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

from sqlrel.engines.spark import Session
from sqlrel.errors import SqlrelError, warn
from sqlrel.schema.tables import Column, Schema, Storage, Table, Type
from sqlrel.sources.limits import check_size
from sqlrel.sources.lineage import with_origins
from sqlrel.sources.reader import full_name
from sqlrel.sql import nodes
from sqlrel.sql.dialect import MARK

_TYPES = {
    **dict.fromkeys(("byte", "short", "integer", "long"), Type.INTEGER),
    **dict.fromkeys(("float", "double", "decimal"), Type.REAL),
    **dict.fromkeys(("string", "varchar", "char"), Type.TEXT),
    "boolean": Type.BOOLEAN,
    "date": Type.DATE,
    "timestamp_ntz": Type.TIMESTAMP,
    "timestamp": Type.ZONED,
}


@dataclass(frozen=True)
class Entry:
    table: Table
    reads: str | None  # a view's query or, for one made from a data frame, the names of the tables behind it
    is_view: bool
    is_ours: bool


def read_spark_catalog(session: Session, named: Iterable[str], skipped: Collection[str]) -> Schema:
    """The current database, the temporary views, and those of `named` that are in other databases.

    What sqlrel made is left out unless it is named: as a feature, a table of scores would leak the target.
    """
    listed = session.call(lambda spark: spark.sql("SHOW TABLES").collect(), "Cannot list the tables in Spark")
    here, wanted = {row.tableName.casefold(): row.tableName for row in listed}, {n.casefold(): n for n in named}
    check_size({name: 0 for name in here if name not in skipped})
    # A skipped table is never opened, as it may be broken or forbidden.
    tables, views = [Table(here[name], ()) for name in here if name in skipped], {}
    for folded, name in {**wanted, **here}.items():
        if folded in skipped and folded in here:
            continue
        try:
            entry = describe(session, name, is_whole_name=folded in here)
        except SqlrelError as error:
            if folded in wanted:
                raise
            warn(f"{error} It is left out; skip = true in the schema file does that in silence.")
            continue
        if entry and (folded in wanted or not entry.is_ours):
            tables.append(entry.table)
            views.update({entry.table.name: entry.reads} if entry.reads else {})
    return with_origins(Schema(tuple(tables)), views, "spark")


def describe(session: Session, name: str, is_whole_name: bool = False) -> Entry | None:
    """None if there is no such table. A dot in the name ends that of a database, unless it `is_whole_name`."""
    namespace, _, stored = ("", "", name) if is_whole_name else name.rpartition(".")
    return session.call(partial(_describe, namespace or None, stored), f"Cannot read table {name!r}")


def _describe(namespace: str | None, name: str, spark: Any) -> Entry | None:
    quoted = Session.dialect.text(nodes.relation(name, namespace=namespace))
    if not spark.catalog.tableExists(quoted):
        return None
    frame = spark.table(quoted)
    columns = tuple(map(_column, frame.schema))
    table = Table(full_name(namespace, name), columns, namespace=namespace)
    temporary = spark._jsparkSession.sessionState().catalog().getRawTempView(name)
    if not namespace and temporary.isDefined():
        text = temporary.get().tableMeta().viewText()
        reads = text.get() if text.isDefined() else _relations_behind(frame)
        return Entry(table, reads, is_view=True, is_ours=MARK in reads)
    details = {label: text for label, text, _ in spark.sql(f"DESCRIBE EXTENDED {quoted}").collect()}
    text = details.get("View Text")
    return Entry(table, text, text is not None, MARK in (text or details.get("Table Properties", "")))


def _relations_behind(frame: Any) -> str:
    """The first name in the plan is the view's own."""
    plan = frame._jdf.queryExecution().analyzed().toString()
    return "; ".join(re.findall(r"SubqueryAlias (.+)", plan)[1:])


def _column(field: Any) -> Column:
    # Spark shows CHAR(n) as a string, and notes the declared type beside it.
    declared = field.metadata.get("__CHAR_VARCHAR_TYPE_STRING", field.dataType.simpleString())
    storage = Storage("spark", declared) if declared.startswith("char(") else None
    return Column(field.name, _type_of(field.dataType), storage=storage)


def _type_of(kind: Any) -> Type:
    if kind.typeName() == "decimal" and not kind.scale:  # how warehouses store whole numbers
        return Type.INTEGER
    return _TYPES.get(kind.typeName(), Type.OTHER)
