"""The databases that views are created in, and what must be asked of each."""

import os
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import closing, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import duckdb
from sqlglot import exp

from sqlrel.engines import spark
from sqlrel.engines.duckdb import Connection, Engine, borrowed_engine
from sqlrel.errors import SqlrelError
from sqlrel.export.dialects import DIALECTS, dialect_named
from sqlrel.schema.tables import SCORED_AT, Table
from sqlrel.sources.address import Address, find_address
from sqlrel.sources.drivers import explaining, open_connection
from sqlrel.sources.tabular import is_tabular
from sqlrel.sql import nodes
from sqlrel.sql.dialect import MARK, Dialect
from sqlrel.sql.dialects.objects import SCORED_ON
from sqlrel.sql.dialects.warehouse import Warehouse
from sqlrel.sql.printing import printed

Rows = list[tuple[Any, ...]]


@dataclass(frozen=True)
class Opened:
    """A DB-API or ADBC connection that the user has opened, and keeps."""

    connection: Any
    dialect: Dialect


class Target(ABC):
    def __init__(self, connection: Any, place: Address | str, dialect: Dialect) -> None:
        self.connection, self.place, self.dialect = connection, place, dialect

    def __str__(self) -> str:
        return str(self.place)

    @abstractmethod
    def run(self, sql: str, context: str) -> Rows: ...

    def owners(self, schema: str | None, names: Sequence[str], refresher: str | None = None) -> Rows:
        """Those of the names that are taken, each with whether sqlrel made the object, and whether it has scores."""
        return self._ask(self.dialect.owners(schema, names, refresher))

    def is_ours(self, schema: str | None, name: str) -> bool:
        return any(is_ours for _, is_ours, _ in self.owners(schema, [name]))

    def has_scores(self, schema: str | None, name: str) -> bool:
        return any(has_scores for _, _, has_scores in self.owners(schema, [name]))

    def additions(self, schema: str | None, names: Sequence[str]) -> Rows:
        """What the user added to these objects and replacing them would drop, each with the SQL that restores it."""
        query = self.dialect.additions(schema, names)
        return self._ask(query) if query else []

    def has_schema(self, schema: str) -> bool:
        return bool(self._ask(self.dialect.finds_schema(schema)))

    def home(self) -> str | None:
        """The current schema, if a view elsewhere must name it."""
        return self._ask(self.dialect.current_schema)[0][0] if self.dialect.current_schema else None

    def is_temporary(self, table: Table) -> bool:
        return False

    @contextmanager
    def transaction(self) -> Iterator[None]:
        # After a failure the connection is closed, which rolls back.
        for statement in self.dialect.begin:
            self.run(statement, f"Cannot write to {self}")
        yield
        self.run("COMMIT", f"Cannot write to {self}")

    def _ask(self, question: str) -> Rows:
        return self.run(question, f"Cannot read what is in {self}")


class DuckdbTarget(Target):
    def run(self, sql: str, context: str) -> Rows:
        with _explaining(context):
            return self.connection.execute(sql).fetchall()


class DriverTarget(Target):
    place: Address

    def run(self, sql: str, context: str) -> Rows:
        with explaining(self.place, context), closing(self.connection.cursor()) as cursor:
            cursor.execute(sql)
            return list(cursor.fetchall()) if cursor.description else []


class OpenedTarget(Target):
    def run(self, sql: str, context: str) -> Rows:
        with self.cursor(sql, context) as cursor:
            return list(map(tuple, cursor.fetchall())) if cursor.description else []

    @contextmanager
    def cursor(self, sql: str, context: str) -> Iterator[Any]:
        try:
            with closing(self.connection.cursor()) as cursor:
                cursor.execute(sql)
                yield cursor
        except SqlrelError:
            raise
        except Exception as error:  # drivers share no class of errors
            raise SqlrelError(f"{context}: {' '.join(str(error).split())[:400]}") from error

    @contextmanager
    def transaction(self) -> Iterator[None]:
        yield
        self.connection.commit()


class SparkTarget(Target):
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


def with_dialect(place: object, name: str | None) -> object:
    """The place, with the engine that the user says it is."""
    is_known = isinstance(place, str | os.PathLike | Address | Connection | Engine) or spark.is_spark(place)
    if is_known and name is not None and dialect_of(place) is not dialect_named(name):
        raise SqlrelError(f"That is a {dialect_of(place).title} database. Leave out dialect={name!r}.")
    if is_known or not hasattr(place, "cursor"):
        return place
    if name is None or not isinstance(dialect_named(name), Warehouse):
        names = ", ".join(repr(name) for name, each in DIALECTS.items() if isinstance(each, Warehouse))
        raise SqlrelError(
            f"An open connection needs dialect= one of {names}. For another engine, give its URL or file."
        )
    return Opened(place, DIALECTS[name])


def dialect_of(place: object) -> Dialect:
    if isinstance(place, Opened):
        return place.dialect
    if address := _address(place):
        return DIALECTS[address.dialect]
    return DIALECTS["spark" if spark.is_spark(place) else "duckdb"]


@contextmanager
def open_target(place: object) -> Iterator[Target]:
    dialect = dialect_of(place)
    if isinstance(place, Opened):
        yield OpenedTarget(place.connection, dialect.title, dialect)
    elif address := _address(place):
        with open_connection(address, writable=True) as connection:
            yield DriverTarget(connection, address, dialect)
    elif spark.is_spark(place):
        yield SparkTarget(place, "the Spark session", dialect)
    elif isinstance(place, Connection | Engine):
        with (place if isinstance(place, Engine) else borrowed_engine(place)).session() as session:
            yield DuckdbTarget(session.connection, "the DuckDB connection", dialect)
    else:
        path = _duckdb_file(place)
        with _explaining(f"Cannot open {path} for writing"):
            connection = duckdb.connect(path)
        with connection:
            yield DuckdbTarget(connection, str(path), dialect)


def located(place: object) -> object:
    """A URL as its address, and a DuckDB file as its full path."""
    return _address(place) or (Path(place).expanduser().resolve() if isinstance(place, str | os.PathLike) else place)


def _address(place: object) -> Address | None:
    return place if isinstance(place, Address) else find_address(place)


def _duckdb_file(place: object) -> Path:
    choices = "Give a database URL, a DuckDB or SQLite file, an open connection or a Spark session."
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
