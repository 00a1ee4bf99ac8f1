"""What a copy asks of each kind of database."""

import re
from abc import ABC, abstractmethod
from collections.abc import Generator, Iterable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import Any

import pyarrow as pa
from sqlglot import ErrorLevel, exp

from sqlrel.schema.tables import Cleaning, Column, Link, Schema, Table, Type
from sqlrel.sources.cleaning import cleaned
from sqlrel.sql import nodes
from sqlrel.sql.dialect import all_dialects
from sqlrel.sql.layouts import stored_rows

_CELLS_PER_BATCH = 200_000
INT64_MAX = 2**63 - 1


@dataclass(frozen=True)
class Catalog:
    """All that a database declares, known before any row is read."""

    schema: Schema
    views: frozenset[str]
    remote: frozenset[str]  # tables that, like views, are never read on a guess
    broken: Mapping[str, str] = field(default_factory=dict)  # what cannot be read, and why
    is_large: bool = False  # a table is not copied on the chance that its values reveal a link


@dataclass(frozen=True)
class Hints:
    """What the schema file and the links say of one table's columns."""

    joining: frozenset[str] = frozenset()
    numeric: frozenset[str] = frozenset()
    text: frozenset[str] = frozenset()
    ignored: frozenset[str] = frozenset()
    parents: Mapping[str, Column] = field(default_factory=dict)  # for a link column, the settled one that it points at


class Reader(ABC):
    dialect: str

    def __init__(self, connection: Any) -> None:
        self.connection = connection
        self.sql = all_dialects(cleaned)[self.dialect]

    @abstractmethod
    def begin(self) -> None:
        """Starts the read-only transaction in which all else happens."""

    @abstractmethod
    def catalog(self) -> Catalog: ...

    @abstractmethod
    def definition(self, view: Table) -> str | None:
        """The view's SQL, or None where that is kept from us."""

    @abstractmethod
    def settle(self, table: Table, hints: Hints) -> Table:
        """The table with the final type and cleaning of each column, which may take a look at the values."""

    @abstractmethod
    def batches(self, query: exp.Select) -> Generator[pa.Table, None, None]:
        """The query's rows, a bounded number at a time, as values or text that DuckDB can cast."""

    def copy(self, table: Table, where: nodes.Node | None = None) -> Generator[pa.Table, None, None]:
        """The rows of the table, which the condition knows as `t`."""
        values = {column.name: self.value(column) for column in table.columns}
        return self.batches(nodes.select(values, nodes.stored(table, "t"), where=where))

    def value(self, column: Column) -> nodes.Node:
        """Structs, arrays and maps are copied as JSON text."""
        stored = nodes.column("t", column.name)
        return self.sql.json_text(self.sql.as_json(stored)) if column.type is Type.OTHER else cleaned(column, stored)

    def hides_rows(self, table: Table) -> bool:
        """Whether a policy keeps some of the table's rows from this role, or may."""
        return False

    def text(self, query: exp.Query) -> str:
        return query.sql(self.dialect, unsupported_level=ErrorLevel.RAISE)

    def rows(self, query: exp.Query | str) -> list[tuple[Any, ...]]:
        with closing(self.connection.cursor()) as cursor:
            cursor.execute(query if isinstance(query, str) else self.text(query))
            return list(cursor.fetchall()) if cursor.description else []

    def touch(self, table: Table) -> None:
        """Opens and locks the table, and reads no row."""
        self.rows(nodes.select({"n": nodes.literal(1)}, nodes.stored(table), limit=0))

    def summarise(self, table: Table, aggregates: Mapping[str, nodes.Node]) -> dict[str, Any]:
        """Each aggregate over the table, which they know as `t`, in one pass."""
        if not aggregates:
            return {}
        named = {f"c{i}": aggregate for i, aggregate in enumerate(aggregates.values())}
        [row] = self.rows(nodes.select(named, stored_rows(self.sql, table, "t")))
        return dict(zip(aggregates, row, strict=True))


def fetch_batches(cursor: Any, query: exp.Select, kind: pa.DataType | None) -> Generator[pa.Table, None, None]:
    names = query.named_selects
    while rows := cursor.fetchmany(_CELLS_PER_BATCH // len(names)):
        yield pa.table([pa.array(values, kind) for values in zip(*rows, strict=True)], names=names)


def is_nested(column: Column) -> bool:
    """Whether it is of a type that the database can give as JSON."""
    if column.type is not Type.OTHER or not column.storage:
        return False
    declared, dialect = column.storage.declared, column.storage.dialect
    if dialect == "trino" and re.search(
        r"\b(with time zone|varbinary|uuid|ipaddress|time|interval day)[,()]", declared
    ):
        return False
    is_array = dialect == "postgres" and declared.endswith("[]") and not declared.startswith("bytea")
    return is_array or bool(re.match(r"(jsonb?|composite|struct|row|tuple|array|map|object|variant)\b", declared))


def retyped(column: Column, kind: Type, cleaning: Cleaning | None, wide: bool = False) -> Column:
    assert column.storage
    return replace(column, type=kind, storage=replace(column.storage, cleaning=cleaning, wide=wide))


def full_name(namespace: str | None, table: str) -> str:
    return f"{namespace}.{table}" if namespace else table


def assemble(
    columns: Iterable[tuple[str | None, str, Column]], keys: Mapping[str, Sequence[str]], links: Iterable[Link]
) -> Schema:
    """A schema from (namespace, table, column) rows, without keys and links on what is missing or hidden from us."""
    grouped: dict[tuple[str | None, str], list[Column]] = {}
    for namespace, name, column in columns:
        grouped.setdefault((namespace, name), []).append(column)
    for found in grouped.values():
        names = {column.name for column in found}
        found[:] = [replace(c, generated_from=tuple(n for n in c.generated_from if n in names)) for c in found]
    tables = {full_name(*at): Table(full_name(*at), tuple(found), namespace=at[0]) for at, found in grouped.items()}

    def has(name: str, wanted: Sequence[str]) -> bool:
        return name in tables and set(wanted) <= set(tables[name].column_names)

    keyed = {name: replace(tables[name], key=tuple(key)) for name, key in keys.items() if has(name, key)}
    whole = (link for link in links if has(link.table, link.columns) and has(link.to, link.to_columns))
    return Schema(tuple({**tables, **keyed}.values()), tuple(whole))
