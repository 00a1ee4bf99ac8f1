"""The databases that views are created in, and what must be asked of each."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import duckdb
from sqlglot import exp

from sqlrel.engines import spark
from sqlrel.engines.duckdb import Connection, Engine, borrowed_engine
from sqlrel.errors import SqlrelError
from sqlrel.export.ownership import SCORED_ON, additions_query, owners_query, text_literal
from sqlrel.export.queries import DIALECTS
from sqlrel.export.views import View
from sqlrel.schema.tables import SCORED_AT, Table
from sqlrel.sources.address import Address, find_address
from sqlrel.sources.drivers import explaining, open_connection
from sqlrel.sources.tabular import is_tabular
from sqlrel.sql import nodes
from sqlrel.sql.dialect import MARK, Dialect
from sqlrel.sql.printing import printed

Rows = list[tuple[Any, ...]]


class Target(ABC):
    dialect: Dialect
    checks_views = False  # whether a view that cannot run is refused, in a transaction that undoes the rest
    _SCHEMA = "SELECT 1 FROM information_schema.schemata WHERE schema_name = {schema}"

    def __init__(self, connection: Any, place: Address | str) -> None:
        self.connection, self.place = connection, place

    def __str__(self) -> str:
        return str(self.place)

    @abstractmethod
    def run(self, sql: str, context: str) -> Rows: ...

    def owners(self, schema: str | None, names: Sequence[str], refresher: str | None = None) -> Rows:
        """Those of the names that are taken, each with whether sqlrel made the object, and whether it has scores."""
        return self._ask(owners_query(self.dialect, schema, names, refresher))

    def is_ours(self, schema: str | None, name: str) -> bool:
        return any(is_ours for _, is_ours, _ in self.owners(schema, [name]))

    def has_scores(self, schema: str | None, name: str) -> bool:
        return any(has_scores for _, _, has_scores in self.owners(schema, [name]))

    def additions(self, schema: str | None, names: Sequence[str]) -> Rows:
        """What the user added to these objects and replacing them would drop, each with the SQL that restores it."""
        query = additions_query(self.dialect, schema, names)
        return self._ask(query) if query else []

    def has_schema(self, schema: str) -> bool:
        return bool(self._ask(self._SCHEMA.format(schema=text_literal(self.dialect, schema))))

    def home(self) -> str | None:
        """The current schema, if a view elsewhere must name it."""
        return None

    def replace_view(self, view: View, temporary: bool) -> None:
        for statement in view.statements(temporary):
            self.run(statement, f"Cannot create the view {str(view)!r} in {self}")

    def is_temporary(self, table: Table) -> bool:
        return False

    @contextmanager
    def transaction(self) -> Iterator[None]:
        # After a failure the connection is closed, which rolls back.
        self.run("BEGIN", f"Cannot write to {self}")
        yield
        self.run("COMMIT", f"Cannot write to {self}")

    def _ask(self, question: str) -> Rows:
        return self.run(question, f"Cannot read what is in {self}")


class DuckdbTarget(Target):
    dialect = DIALECTS["duckdb"]
    checks_views = True
    _SCHEMA = """
        SELECT 1 FROM duckdb_schemas()
        WHERE database_name = current_database() AND lower(schema_name) = lower({schema})"""

    def home(self) -> str | None:
        return self._ask("SELECT current_schema()")[0][0]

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


class PostgresTarget(_DriverTarget):
    dialect = DIALECTS["postgres"]
    checks_views = True
    _SCHEMA = "SELECT 1 FROM pg_namespace WHERE nspname = {schema}"

    @contextmanager
    def transaction(self) -> Iterator[None]:
        with super().transaction():
            # Behind a pooler, a setting of the session would pass to the next client.
            self.run("SET LOCAL jit = off; SET LOCAL lock_timeout = '30s'", f"Cannot use {self}")
            yield


class MysqlTarget(_DriverTarget):
    dialect = DIALECTS["mysql"]


class SparkTarget(Target):
    dialect = DIALECTS["spark"]

    def run(self, sql: str, context: str) -> Rows:
        with spark.explaining(context):
            return [tuple(row) for row in self.connection.sql(sql).collect()]

    def owners(self, schema: str | None, names: Sequence[str], refresher: str | None = None) -> Rows:
        relations = {name: nodes.relation(name, namespace=schema) for name in names}
        exists = self.connection.catalog.tableExists
        return [(name, *self._marks(each)) for name, each in relations.items() if exists(self.dialect.text(each))]

    def _marks(self, relation: exp.Table) -> tuple[bool, bool]:
        if self.connection.catalog.getTable(self.dialect.text(relation)).isTemporary:
            return MARK in self._ask(f"EXPLAIN EXTENDED TABLE {printed(self.dialect, relation)}")[0][0], False
        details = {label: text for label, text, _ in self._ask(f"DESCRIBE EXTENDED {printed(self.dialect, relation)}")}
        if "View Text" in details:
            return MARK in details["View Text"], False
        has_scores = SCORED_AT in details
        return has_scores and SCORED_ON not in details and MARK in details.get("Table Properties", ""), has_scores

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
