"""The databases that views are created in, and what must be asked of each."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import duckdb

from sqlrel.engines import spark
from sqlrel.engines.duckdb import Connection, Engine, borrowed_engine
from sqlrel.errors import SqlrelError
from sqlrel.export.queries import DIALECTS
from sqlrel.schema.tables import Table
from sqlrel.sources.address import Address, find_address
from sqlrel.sources.drivers import explaining, open_connection
from sqlrel.sources.tabular import is_tabular
from sqlrel.sql import nodes
from sqlrel.sql.dialect import Dialect
from sqlrel.sql.printing import printed

Rows = list[tuple[Any, ...]]


class Target(ABC):
    dialect: Dialect
    checks_views = False  # whether a view that cannot run is refused, in a transaction that undoes the rest
    _DEFINITION: str
    _SCHEMA = "SELECT 1 FROM information_schema.schemata WHERE schema_name = {schema}"

    def __init__(self, connection: Any, place: Address | str) -> None:
        self.connection, self.place = connection, place

    def __str__(self) -> str:
        return str(self.place)

    @abstractmethod
    def run(self, sql: str, context: str) -> Rows: ...

    def definition(self, name: str, schema: str | None) -> str | None:
        """The SQL of the view of that name; '' for any other object, and None if there is nothing."""
        rows = self._ask(self._DEFINITION, name, schema)
        return rows[0][0] or "" if rows else None

    def has_schema(self, schema: str) -> bool:
        return bool(self._ask(self._SCHEMA, "", schema))

    def can_replace(self, name: str, schema: str | None, columns: Sequence[str]) -> bool:
        return False

    def is_temporary(self, table: Table) -> bool:
        return False

    @contextmanager
    def transaction(self) -> Iterator[None]:
        # After a failure the connection is closed, which rolls back.
        self.run("BEGIN", f"Cannot write to {self}")
        yield
        self.run("COMMIT", f"Cannot write to {self}")

    def _ask(self, question: str, name: str, schema: str | None) -> Rows:
        values = {"name": name, "schema": schema}
        spelled = {
            key: (text and self.dialect.string(text)) or self.dialect.text(nodes.literal(text))
            for key, text in values.items()
        }
        return self.run(question.format(**spelled), f"Cannot read what is in {self}")


class DuckdbTarget(Target):
    dialect = DIALECTS["duckdb"]
    checks_views = True
    _HERE = "database_name = current_database() AND lower(schema_name) = lower(coalesce({schema}, current_schema()))"
    _DEFINITION = f"""
        SELECT sql FROM duckdb_views() WHERE {_HERE} AND lower(view_name) = lower({{name}}) UNION ALL
        SELECT '' FROM duckdb_tables() WHERE {_HERE} AND lower(table_name) = lower({{name}})"""
    _SCHEMA = f"SELECT 1 FROM duckdb_schemas() WHERE {_HERE}"

    def run(self, sql: str, context: str) -> Rows:
        with _explaining(context):
            return self.connection.execute(sql).fetchall()


class _DriverTarget(Target):
    place: Address

    def run(self, sql: str, context: str) -> Rows:
        with explaining(self.place, context), closing(self.connection.cursor()) as cursor:
            cursor.execute(sql)
            return list(cursor.fetchall()) if cursor.description else []


class SqliteTarget(_DriverTarget):
    dialect = DIALECTS["sqlite"]
    _DEFINITION = "SELECT iif(type = 'view', sql, '') FROM sqlite_master WHERE name = {name} COLLATE NOCASE"


class PostgresTarget(_DriverTarget):
    dialect = DIALECTS["postgres"]
    checks_views = True
    _NAMED = """pg_class c JOIN pg_namespace n
        ON n.oid = c.relnamespace AND n.nspname = coalesce({schema}, current_schema()) AND c.relname = {name}"""
    _DEFINITION = f"SELECT CASE c.relkind WHEN 'v' THEN pg_get_viewdef(c.oid) END FROM {_NAMED}"

    def __init__(self, connection: Any, place: Address | str) -> None:
        super().__init__(connection, place)
        self.run("SET jit = off; SET lock_timeout = '30s'", f"Cannot use {self}")

    def can_replace(self, name: str, schema: str | None, columns: Sequence[str]) -> bool:
        question = f"SELECT attname FROM {self._NAMED} JOIN pg_attribute ON attrelid = c.oid ORDER BY attnum"
        present = [column for (column,) in self._ask(question, name, schema)]
        # With none there is nothing to drop, and DROP could find a namesake further along the search path.
        return present == list(columns[: len(present)])


class MysqlTarget(_DriverTarget):
    dialect = DIALECTS["mysql"]
    _DEFINITION = """
        SELECT (SELECT view_definition FROM information_schema.views
                WHERE table_schema = coalesce({schema}, database()) AND table_name = {name})
        FROM information_schema.tables
        WHERE table_schema = coalesce({schema}, database()) AND table_name = {name}"""


class SparkTarget(Target):
    dialect = DIALECTS["spark"]

    def run(self, sql: str, context: str) -> Rows:
        with spark.explaining(context):
            return [tuple(row) for row in self.connection.sql(sql).collect()]

    def definition(self, name: str, schema: str | None) -> str | None:
        relation = nodes.relation(name, namespace=schema)
        if not self.connection.catalog.tableExists(self.dialect.text(relation)):
            return None
        context = f"Cannot read what is in {self}"
        if self.connection.catalog.getTable(self.dialect.text(relation)).isTemporary:
            return self.run(f"EXPLAIN EXTENDED TABLE {printed(self.dialect, relation)}", context)[0][0]
        described = self.run(f"DESCRIBE EXTENDED {printed(self.dialect, relation)}", context)
        return next((text for label, text, _ in described if label == "View Text"), "")

    def has_schema(self, schema: str) -> bool:
        return self.connection.catalog.databaseExists(self.dialect.text(nodes.name(schema)))

    def is_temporary(self, table: Table) -> bool:
        catalog, name = self.connection.catalog, self.dialect.text(nodes.stored(table))
        return catalog.tableExists(name) and catalog.getTable(name).isTemporary

    @contextmanager
    def transaction(self) -> Iterator[None]:
        yield


_DRIVER_TARGETS: dict[str, type[Target]] = {"sqlite": SqliteTarget, "postgres": PostgresTarget, "mysql": MysqlTarget}


def dialect_of(place: object) -> Dialect:
    if address := _address(place):
        return DIALECTS[address.dialect]
    return DIALECTS["spark" if spark.is_spark(place) else "duckdb"]


@contextmanager
def open_target(place: object) -> Iterator[Target]:
    if address := _address(place):
        with open_connection(address, writable=True) as connection:
            yield _DRIVER_TARGETS[address.dialect](connection, address)
    elif spark.is_spark(place):
        yield SparkTarget(place, "the Spark session")
    elif isinstance(place, Connection | Engine):
        with (place if isinstance(place, Engine) else borrowed_engine(place)).session() as session:
            yield DuckdbTarget(session.connection, "the DuckDB connection")
    else:
        path = _duckdb_file(place)
        with _explaining(f"Cannot open {path} for writing"):
            connection = duckdb.connect(path)
        with connection:
            yield DuckdbTarget(connection, str(path))


def located(place: object) -> object:
    """A URL as its address, and a DuckDB file as its full path."""
    return _address(place) or (Path(place).expanduser().resolve() if isinstance(place, str | os.PathLike) else place)


def _address(place: object) -> Address | None:
    return place if isinstance(place, Address) else find_address(place)


def _duckdb_file(place: object) -> Path:
    choices = "Give a database URL, a DuckDB or SQLite file, an open DuckDB connection or a Spark session."
    if not isinstance(place, str | os.PathLike):
        raise SqlrelError(f"Cannot create views in a {type(place).__name__}. {choices}")
    path = Path(place).expanduser()
    if not path.exists():
        raise SqlrelError(f"There is no file {place}. The views go in the database that holds the tables.")
    if is_tabular(path):
        raise SqlrelError(f"{place} cannot hold views, as it is not a database. {choices}")
    return path


@contextmanager
def _explaining(context: str) -> Iterator[None]:
    try:
        yield
    except duckdb.Error as error:
        raise SqlrelError(f"{context}: {str(error).strip().splitlines()[0][:300]}") from None
