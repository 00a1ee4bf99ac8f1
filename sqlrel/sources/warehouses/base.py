"""What is the same for every DB-API or ADBC connection. It sends only queries, and sets nothing."""

import re
from abc import abstractmethod
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, contextmanager
from typing import Any, ClassVar

import pyarrow as pa
from sqlglot import exp

from sqlrel.errors import SqlrelError
from sqlrel.schema.tables import Column, Storage, Table, Type
from sqlrel.sources.cleaning import between
from sqlrel.sources.generated import by_table, with_generated
from sqlrel.sources.reader import INT64_MAX, Catalog, Hints, Reader, assemble, fetch_batches, full_name, retyped
from sqlrel.sql import nodes
from sqlrel.sql.layouts import stored_rows
from sqlrel.sql.nodes import Node
from sqlrel.sql.printing import printed

N_BUCKETS = 2**20
_MOMENTS = {Type.DATE: pa.date32(), Type.TIMESTAMP: pa.timestamp("us"), Type.ZONED: pa.timestamp("us", "UTC")}


class OpenReader(Reader):
    """A query for the catalog has `{schema}` where the schema's name goes, as text, or `{path}` as a name."""

    default_schema: str | None  # a query for it
    tables: str  # a query for each one's name, whether it is a view, whether it is safe to read, and its SQL
    columns: str  # a query for each one's table, name, type, and the SQL that generates it, in their order
    types: ClassVar[dict[str, Type]]  # by a pattern of the declared type, in lower case
    long_integers: str  # a pattern of the types whose values may not fit in 64 bits

    def __init__(self, connection: Any) -> None:
        super().__init__(connection)
        self.namespaces: Sequence[str] = ()  # those to list, besides the default
        self.home: str | None = None  # the schema of tables with a bare name, if it is not the default

    def __str__(self) -> str:
        return self.sql.title

    @abstractmethod
    def bucket(self, text: Node) -> Node:
        """A hash from 0 to N_BUCKETS - 1, which is the same on every run."""

    def is_among(self, value: Node, query: exp.Select) -> Node:
        return exp.In(this=nodes.operand(value), query=exp.Subquery(this=query))

    def begin(self) -> None:
        """Transactions are the connection's owner's."""

    @contextmanager
    def explaining(self, context: str, remedy: str = "") -> Iterator[None]:
        try:
            yield
        except SqlrelError:
            raise
        except Exception as error:  # drivers share no class of errors
            said = " ".join(str(error).split())[:400].rstrip(".") or type(error).__name__
            raise SqlrelError(f"{context}: {said}. {remedy}".strip()) from error

    def text(self, query: exp.Query) -> str:
        query = query.copy()
        for table in [each for each in query.find_all(exp.Table) if _is_bare(each)] if self.home else ():
            table.set("db", nodes.name(self.home or ""))
        return printed(self.sql, query)

    def catalog(self) -> Catalog:
        default = self.rows(self.default_schema)[0][0] if self.default_schema else None
        if not default and not self.namespaces:
            raise SqlrelError(f'{self} has no default schema here. Name it with the table: table="shop.customer".')
        columns, generated, views, remote, self._definitions = [], [], set(), set(), dict[str, str | None]()
        for stored in dict.fromkeys(filter(None, (default, *map(self.sql.catalog_name, self.namespaces)))):
            namespace = None if stored == default else stored
            place = {"schema": self.sql.text_literal(stored), "path": self.sql.quoted(stored)}
            for table, is_view, is_safe, text in self.rows(self.tables.format(**place)):
                name = full_name(namespace, table)
                views |= {name} if is_view else set()
                remote |= set() if is_safe else {name}
                self._definitions[name] = text or None
            for table, name, declared, text in self.rows(self.columns.format(**place)):
                columns.append((namespace, table, self._column(name, declared.lower())))
                generated += [(full_name(namespace, table), name, text)] * bool(text)
        schema = with_generated(assemble(columns, {}, ()), by_table(generated), self.dialect)
        self.sql = self.sql.learned_from(schema)
        return Catalog(schema, frozenset(views), frozenset(remote), is_large=True)

    def _column(self, name: str, declared: str) -> Column:
        bare = self.bare_type(declared)
        kind = next((kind for pattern, kind in self.types.items() if re.fullmatch(pattern, bare)), Type.OTHER)
        is_long = kind is Type.INTEGER and bool(re.fullmatch(self.long_integers, bare))
        return Column(name, kind, storage=Storage(self.dialect, bare, wide=is_long))

    def bare_type(self, declared: str) -> str:
        return declared

    def definition(self, view: Table) -> str | None:
        return self._definitions[view.name]

    def settle(self, table: Table, hints: Hints) -> Table:
        long = [column for column in table.columns if column.storage and column.storage.wide]
        fits = {each.name: between(nodes.column("t", each.name), -INT64_MAX, INT64_MAX) for each in long}
        counts = {name: exp.Count(this=nodes.when(nodes.negate(test), nodes.literal(1))) for name, test in fits.items()}
        for name, n_longer in self.summarise(table, counts).items():
            table = table.with_column(retyped(table.column(name), Type.INTEGER, None, wide=bool(n_longer)))
        return table

    def value(self, column: Column) -> Node:
        """A number or text, which every driver returns alike, whatever the session's zone and formats."""
        if column.type is Type.OTHER:
            return super().value(column)
        read = self.sql.read(nodes.column("t", column.name), column)
        if column.type.is_moment:
            return nodes.cast(self.sql.micros(read, column.type), exp.DType.BIGINT)
        if column.type is Type.INTEGER:
            return nodes.cast(read, exp.DType.TEXT if column.storage and column.storage.wide else exp.DType.BIGINT)
        return nodes.double(read) if column.type is Type.REAL else self.sql.category(read, column)

    def copy(self, table: Table, where: Node | None = None) -> Generator[pa.Table, None, None]:
        values = {f"c{i}": self.value(column) for i, column in enumerate(table.columns)}
        source = stored_rows(self.sql, table, "t", table.column_names)
        with closing(self.batches(nodes.select(values, source, where=where))) as batches:
            for batch in batches:
                yield pa.table(list(map(_restored, batch.columns, table.columns)), list(values))

    def batches(self, query: exp.Select) -> Generator[pa.Table, None, None]:
        with closing(self.connection.cursor()) as cursor:
            cursor.execute(self.text(query))
            if hasattr(cursor, "fetch_record_batch"):  # ADBC
                yield from (pa.Table.from_batches([batch]) for batch in cursor.fetch_record_batch())
            else:
                yield from fetch_batches(cursor, query, None)


def _is_bare(table: exp.Table) -> bool:
    return isinstance(table.this, exp.Identifier) and not table.db


def _restored(values: pa.ChunkedArray, column: Column) -> pa.ChunkedArray:
    if column.type.is_moment:
        return values.cast(pa.int64()).cast(pa.timestamp("us")).cast(_MOMENTS[column.type])
    return values if column.type.is_number else values.cast(pa.large_string())


def low_bits(number: Node) -> Node:
    return exp.Paren(this=exp.BitwiseAnd(this=number, expression=nodes.literal(N_BUCKETS - 1)))
