"""Reads MySQL and MariaDB. The URL's database is the default; the server's others are further namespaces."""

from collections import defaultdict
from collections.abc import Generator
from importlib import import_module

import pyarrow as pa
from sqlglot import exp

from sqlrel.schema.tables import Cleaning, Column, Link, Storage, Table, Type
from sqlrel.sources.cleaning import between
from sqlrel.sources.generated import by_table, with_generated
from sqlrel.sources.reader import INT64_MAX, Catalog, Hints, Reader, assemble, fetch_batches, full_name, retyped
from sqlrel.sql import nodes

_TYPES: dict[str, tuple[Type, Cleaning | None]] = {
    **dict.fromkeys(("tinyint", "smallint", "mediumint", "int", "bigint"), (Type.INTEGER, None)),
    **dict.fromkeys(("bit", "year"), (Type.INTEGER, Cleaning.PLUS_ZERO)),
    **dict.fromkeys(("double", "decimal"), (Type.REAL, None)),
    **dict.fromkeys(("char", "varchar", "tinytext", "text", "mediumtext", "longtext"), (Type.TEXT, None)),
    **dict.fromkeys(("enum", "set", "uuid", "inet4", "inet6"), (Type.TEXT, Cleaning.TEXT)),
    "float": (Type.REAL, Cleaning.DOUBLE),
    "date": (Type.DATE, Cleaning.CALENDAR),
    "datetime": (Type.TIMESTAMP, Cleaning.CALENDAR),
    "timestamp": (Type.ZONED, Cleaning.CALENDAR),
}

# A server's defaults could pad CHAR columns, change how strings are quoted, or silently cut results short.
_BEGIN = (
    "SET SESSION sql_mode = '', time_zone = '+00:00', sql_select_limit = 18446744073709551615, "
    "net_write_timeout = 600, lock_wait_timeout = 30",
    "SET SESSION TRANSACTION ISOLATION LEVEL REPEATABLE READ",
    "START TRANSACTION WITH CONSISTENT SNAPSHOT, READ ONLY",
)

_OURS = "table_schema NOT IN ('information_schema', 'performance_schema', 'mysql', 'sys')"
_RELATIONS = f"SELECT table_schema, table_name, table_type FROM information_schema.tables WHERE {_OURS}"
_COLUMNS = f"""
    SELECT table_schema, table_name, column_name, data_type, column_type, numeric_precision, numeric_scale
    FROM information_schema.columns WHERE {_OURS} AND privileges LIKE '%select%' ORDER BY ordinal_position"""
_GENERATED = f"""
    SELECT table_schema, table_name, column_name, generation_expression
    FROM information_schema.columns WHERE {_OURS} AND generation_expression <> ''"""
_CONSTRAINTS = f"""
    SELECT table_schema, table_name, constraint_name, column_name,
           referenced_table_schema, referenced_table_name, referenced_column_name
    FROM information_schema.key_column_usage WHERE {_OURS} ORDER BY ordinal_position"""


class MysqlReader(Reader):
    dialect = "mysql"

    def begin(self) -> None:
        for statement in _BEGIN:
            self.rows(statement)
        [(self._default,)] = self.rows("SELECT database()")

    def _namespace(self, database: str) -> str | None:
        return None if database == self._default else database

    def _name(self, database: str, table: str) -> str:
        return full_name(self._namespace(database), table)

    def catalog(self) -> Catalog:
        kinds = {self._name(database, table): kind for database, table, kind in self.rows(_RELATIONS)}
        keys, references = defaultdict(list), defaultdict(list)
        for database, table, constraint, column, parent_database, parent, parent_column in self.rows(_CONSTRAINTS):
            name = self._name(database, table)
            if parent:
                references[name, constraint, self._name(parent_database, parent)].append((column, parent_column))
            elif constraint == "PRIMARY":
                keys[name].append(column)
        links = (
            Link(name, tuple(own for own, _ in pairs), parent, tuple(other for _, other in pairs))
            for (name, _, parent), pairs in references.items()
        )
        columns = (
            (self._namespace(database), table, _column(*described))
            for database, table, *described in self.rows(_COLUMNS)
            if kinds.get(self._name(database, table)) != "SEQUENCE"
        )
        generated = by_table(
            (self._name(database, table), column, text.replace("\\'", "'"))  # MySQL lists it with its quotes escaped
            for database, table, column, text in self.rows(_GENERATED)
        )
        schema = with_generated(assemble(columns, keys, links), generated, self.dialect)
        views = frozenset(name for name, kind in kinds.items() if kind == "VIEW")
        elsewhere = frozenset(table.name for table in schema.tables if table.namespace)
        broken = dict.fromkeys(views - set(schema.table_names), "the server lists no columns for this view")
        return Catalog(schema, views, elsewhere, broken)

    def definition(self, view: Table) -> str | None:
        at = {"table_schema": view.namespace or self._default, "table_name": view.stored_name}
        query = nodes.select(
            nodes.columns_of("v", ["view_definition"]),
            nodes.relation("views", "v", "information_schema"),
            where=nodes.all_of(nodes.binary(nodes.column("v", c), "=", nodes.literal(text)) for c, text in at.items()),
        )
        return self.rows(query)[0][0] or None  # it is empty without the SHOW VIEW right

    def settle(self, table: Table, hints: Hints) -> Table:
        # TINYINT(1) is MySQL's BOOLEAN, yet it may hold 2; and an unsigned or decimal integer may exceed 64 bits.
        flags = {column.name for column in table.columns if column.type is Type.BOOLEAN}
        long = {column.name for column in table.columns if column.storage and column.storage.wide}
        bounds = {**dict.fromkeys(flags, (0, 1)), **dict.fromkeys(long, (-INT64_MAX, INT64_MAX))}
        tests = {name: between(nodes.column("t", name), *bounds[name]) for name in sorted(bounds)}
        exceeds = self.summarise(table, {name: exp.Max(this=nodes.negate(test)) for name, test in tests.items()})
        for column in table.columns:
            assert column.storage
            if column.name in long:
                settled = retyped(column, Type.INTEGER, column.storage.cleaning, wide=bool(exceeds[column.name]))
            elif column.name in flags and exceeds[column.name]:
                settled = retyped(column, Type.INTEGER, None)
            elif column.name in hints.joining and column.storage.declared.startswith(("binary", "varbinary")):
                settled = retyped(column, Type.TEXT, Cleaning.HEX)
            else:
                continue
            table = table.with_column(settled)
        return table

    def batches(self, query: exp.Select) -> Generator[pa.Table, None, None]:
        # Values stay text, which DuckDB parses much faster than the driver does.
        decoders, self.connection.decoders = self.connection.decoders, {}
        cursor = self.connection.cursor(import_module("pymysql.cursors").SSCursor)
        try:
            cursor.execute(self.text(query))
            yield from fetch_batches(cursor, query, pa.large_string())
        except BaseException:
            # The driver would otherwise read all the remaining rows before it lets go.
            if cursor._result:
                cursor._result.unbuffered_active = cursor._result.has_next = False
            raise
        finally:
            self.connection.decoders = decoders


def _column(name: str, family: str, declared: str, precision: int | None, scale: int | None) -> Column:
    kind, cleaning = _TYPES.get(family, (Type.OTHER, None))
    if family in ("enum", "set"):
        declared = family  # the full type lists the values
    if declared in ("tinyint(1)", "tinyint(1) unsigned", "bit(1)"):
        kind = Type.BOOLEAN
    elif family == "decimal" and scale == 0 and (precision or 0) <= 38:
        kind = Type.INTEGER
    unsigned = (family == "bigint" and "unsigned" in declared) or declared == "bit(64)"
    may_be_wide = unsigned or (family == "decimal" and kind is Type.INTEGER and (precision or 0) > 18)
    return Column(name, kind, storage=Storage("mysql", declared, cleaning, may_be_wide))
