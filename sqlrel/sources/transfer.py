"""Copies the tables that a task needs from SQLite, a server or a warehouse into DuckDB."""

from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, closing
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import pyarrow as pa
from sqlglot import exp

from sqlrel import progress
from sqlrel.engines.duckdb import Session
from sqlrel.errors import SqlrelError, resolve_name, warn
from sqlrel.findings import Finding, Severity
from sqlrel.schema.file import SchemaFile, TableSettings
from sqlrel.schema.tables import Cleaning, Column, Link, Schema, Table, Type
from sqlrel.sources.address import Address
from sqlrel.sources.drivers import explaining, open_connection
from sqlrel.sources.limits import check_size, check_table_names
from sqlrel.sources.lineage import mentioned_tables, with_origins
from sqlrel.sources.mysql import MysqlReader
from sqlrel.sources.narrowing import described_tables, narrowed, without_ignored, without_unreadable
from sqlrel.sources.postgres import PostgresReader
from sqlrel.sources.reach import implying_columns, starting_tables, tables_to_copy
from sqlrel.sources.reader import Catalog, Hints, Reader, retyped
from sqlrel.sources.reshaping.stored_names import StoredNames
from sqlrel.sources.sampling import Sampler, with_samples
from sqlrel.sources.sqlite import SqliteReader
from sqlrel.sources.warehouses import reader_for
from sqlrel.sources.warehouses.base import OpenReader
from sqlrel.sql import nodes

_READERS: dict[str, type[Reader]] = {"sqlite": SqliteReader, "postgres": PostgresReader, "mysql": MysqlReader}

Guard = Callable[[Table], AbstractContextManager[None]]


Copied = tuple[Schema, SchemaFile, dict[str, Finding]]

MAX_ROWS = 20_000_000


@dataclass(frozen=True)
class OpenConnection:
    """A DB-API or ADBC connection that the user has opened, and keeps."""

    connection: Any = field(repr=False)
    dialect: str | None
    max_rows: int = MAX_ROWS


def copy_database(
    session: Session, place: Address | OpenConnection, settings: SchemaFile, starts: Sequence[str], also: Sequence[str]
) -> Copied:
    """Copies what `starts` can reach (with none, every ordinary table), and what `also` can.

    Returns the schema of the copy, the schema file without what it says of anything else, and findings by table.
    """
    if isinstance(place, Address):
        with open_connection(place) as connection:
            reader = _READERS[place.dialect](connection)
            return _Copy(session, reader, str(place), partial(explaining, place), settings).run(starts, also)
    reader = opened = reader_for(place.connection, place.dialect)
    named = [*starts, *also, *settings.tables, *(k.to for each in settings.tables.values() for k in each.links or ())]
    opened.namespaces = sorted({name.partition(".")[0] for name in named if "." in name})
    return _Copy(session, reader, str(reader), opened.explaining, settings, place.max_rows).run(starts, also)


@dataclass
class _Copy:
    session: Session
    reader: Reader
    place: str
    explaining: Callable[[str, str], AbstractContextManager[None]]  # a driver's errors, with a context and a remedy
    settings: SchemaFile
    max_rows: int = MAX_ROWS

    def _reading(self, table: Table) -> AbstractContextManager[None]:
        remedy = "To do without it, set skip = true on it in the schema file."
        return self.explaining(f"Cannot read {table.name!r} from {self.place}", remedy)

    def run(self, starts: Sequence[str], also: Sequence[str]) -> Copied:
        reader = self.reader
        with self.explaining(f"Cannot read {self.place}", ""):
            progress.report("Reading the schema")
            reader.begin()
            catalog = reader.catalog()
            if not catalog.schema.tables:
                raise SqlrelError(
                    f"{self.place} has no table that can be read. Check its name, and the right to SELECT."
                )
            names = StoredNames(catalog.schema)
            settings, starts, also = names.in_settings(self.settings), names.tables(starts), names.tables(also)
            described = described_tables(settings, catalog)
            chosen = _choose(reader, catalog, described, _tables_of(list(starts), catalog, settings), list(also))
            found = without_ignored(chosen, described, settings) if catalog.is_large else chosen
            for table in () if catalog.is_large else found.tables:
                with self._reading(table):
                    reader.touch(table)  # a snapshot does not hide a later TRUNCATE or ALTER
            schema = without_unreadable(_settle(reader, found, described, self._reading), described)
            schema, findings = self._copy_rows(schema, described, starts)
        for finding in findings.values():
            warn(finding)
        left_out = {*catalog.schema.table_names, *catalog.broken} - set(schema.table_names)
        settings = names.restored(narrowed(settings, catalog, chosen, schema), self.settings, schema)
        return replace(schema, left_out=tuple(sorted(left_out))), settings, findings

    def _copy_rows(
        self, schema: Schema, described: Mapping[str, TableSettings], starts: Sequence[str]
    ) -> tuple[Schema, dict[str, Finding]]:
        reader, sizes, plan, conditions, findings = self.reader, dict[str, int](), None, {}, {}
        if isinstance(reader, OpenReader):
            for done, table in enumerate(schema.tables):
                progress.report("Counting rows", done, len(schema.tables))
                with self._reading(table):
                    sizes[table.name] = int(reader.summarise(table, {"n": nodes.count_rows()})["n"])
            if sum(sizes.values()) > self.max_rows:
                sampler = _sampler(reader, schema, described, sizes)
                plan = sampler.plan(*self._entity(schema, starts), self.max_rows)
                conditions = {name: sampler.condition(plan, name) for name in plan.tables}
        for table in schema.tables:
            with self._reading(table):
                total = None if table.name in conditions else sizes.get(table.name)
                n_rows = copy_table(self.session, table, reader.copy(table, conditions.get(table.name)), total)
                if reader.hides_rows(table):
                    findings[table.name] = _hidden_rows(table, n_rows)
        return with_samples(self.session, schema, plan) if plan else schema, findings

    def _entity(self, schema: Schema, starts: Sequence[str]) -> tuple[str | None, list[tuple[str, str]]]:
        """The first table named and, if it is only implied, the columns that imply it."""
        if not starts:
            return None, []
        holders = implying_columns(schema, starts[0], self.settings)
        return starts[0] if holders else schema.table(starts[0]).name, holders


def _sampler(
    reader: OpenReader, schema: Schema, described: Mapping[str, TableSettings], sizes: Mapping[str, int]
) -> Sampler:
    """With the schema file's keys and links. A link there may point at a key that is only guessed."""
    keys = {name: entry.key for name, entry in described.items() if entry.key is not None}
    tables = tuple(replace(each, key=_present(each, keys.get(each.name, each.key))) for each in schema.tables)
    guess = Sampler(reader, Schema(tables), sizes).key
    return Sampler(reader, Schema(tables, (*schema.links, *_stated_links(schema, described, guess))), sizes)


def _hidden_rows(table: Table, n_rows: int) -> Finding:
    evidence = (
        f"Row-level security applies to {table.name!r}, so rows may be missing: this role sees {n_rows:,} of them. "
        "Features count only those, and a view that reads more rows gives other scores."
    )
    advice = "To read all rows, connect as a role with BYPASSRLS, or one that a policy allows to see them."
    return Finding("row_security", Severity.WARNING, evidence, advice=advice)


def _tables_of(starts: list[str], catalog: Catalog, settings: SchemaFile) -> list[str]:
    """An implied entity stands for the tables that have its column. Views count only if they are named."""
    named = {name.casefold() for name in (*starts, *settings.tables)}
    unnamed = {name for name in catalog.views | catalog.remote if name.casefold() not in named}
    readable = catalog.schema.keeping(set(catalog.schema.table_names) - unnamed)
    return [table for name in starts for table in starting_tables(readable, name, settings)]


def _choose(
    reader: Reader, catalog: Catalog, described: Mapping[str, TableSettings], starts: list[str], also: list[str]
) -> Schema:
    known = [*catalog.schema.table_names, *catalog.broken]
    starts, also = (
        [resolve_name(name, known, "The database has no table") for name in names] for names in (starts, also)
    )
    named = {*starts, *also, *(name for name, settings in described.items() if not settings.skip)}
    for name in sorted(named):
        if name in catalog.broken:
            raise SqlrelError(f"Cannot read {name!r}: {catalog.broken[name]}. Repair it in the database.")
        if name in described and described[name].skip:
            raise SqlrelError(f"Table {name!r} is needed, but the schema file has skip = true on it. Remove that.")
    linked = {
        catalog.schema.table(link.to).name for name in named & set(described) for link in described[name].links or ()
    }
    definitions = _definitions(reader, catalog, (named | linked) & catalog.views)
    catalog = replace(catalog, schema=with_origins(catalog.schema, definitions, reader.dialect))
    names = tables_to_copy(catalog, described, starts) | (tables_to_copy(catalog, described, also) if also else set())
    chosen = catalog.schema.keeping(names)
    check_size({table.name: len(table.columns) for table in chosen.tables})
    check_table_names(chosen.tables)
    remedy = "Grant SHOW VIEW." if reader.dialect == "mysql" else "Connect as a role that may see it."
    for name in sorted(name for name, text in definitions.items() if text is None):
        warn(
            f"The definition of the view {name!r} cannot be read, so if it holds the target, the columns of all "
            f"other tables are hidden. {remedy}"
        )
    return chosen


def _definitions(reader: Reader, catalog: Catalog, views: set[str]) -> dict[str, str | None]:
    """The SQL of these views, and of those that they read."""
    found: dict[str, str | None] = {}
    while views:
        found.update({name: reader.definition(catalog.schema.table(name)) for name in views})
        behind = {table.name for name in views for table in mentioned_tables(catalog.schema, found[name] or "")}
        views = (behind & catalog.views) - set(found)
    return found


def _settle(reader: Reader, schema: Schema, described: Mapping[str, TableSettings], reading: Guard) -> Schema:
    links = [*schema.links, *_stated_links(schema, described)]
    joining: dict[str, set[str]] = defaultdict(set)
    for link in links:
        joining[link.table].update(link.columns)
        joining[link.to].update(link.to_columns)
    hints = {t.name: _hints(t, described.get(t.name, TableSettings()), joining[t.name]) for t in schema.tables}
    settled = {}
    for done, table in enumerate(schema.tables):
        progress.report("Checking column types", done, len(schema.tables))
        with reading(table):
            settled[table.name] = reader.settle(table, hints[table.name])
    for link in links:
        pairs = zip(link.columns, map(settled[link.to].column, link.to_columns), strict=True)
        if unlike := {name: parent for name, parent in pairs if _differ(settled[link.table].column(name), parent)}:
            hints[link.table] = replace(hints[link.table], parents={**hints[link.table].parents, **unlike})
            with reading(table := schema.table(link.table)):
                settled[table.name] = reader.settle(table, hints[table.name])
    return replace(schema, tables=tuple(_with_times_of_day(t, described.get(t.name)) for t in settled.values()))


def _with_times_of_day(table: Table, settings: TableSettings | None) -> Table:
    """A TIME column is kept, as text, where it is a part of the table's time."""
    parts = settings.time if settings and isinstance(settings.time, tuple) else ()
    for column in map(table.column, _present(table, parts)):
        if column.type is Type.OTHER and column.storage and column.storage.declared.startswith("time"):
            table = table.with_column(retyped(column, Type.TEXT, Cleaning.TEXT))
    return table


def _differ(one: Column, other: Column) -> bool:
    families = {(column.type.is_number, column.type.is_moment) for column in (one, other)}
    return len(families) > 1 and Type.OTHER not in (one.type, other.type)


def _present(table: Table, names: Iterable[str]) -> tuple[str, ...]:
    """The stored spelling of those names that exist. The others are reported when the schema file is merged."""
    spellings = {name.casefold(): name for name in table.column_names}
    return tuple(spellings[name.casefold()] for name in names if name.casefold() in spellings)


def _stated_links(
    schema: Schema, described: Mapping[str, TableSettings], guess_key: Callable[[str], str | None] = lambda _: None
) -> Iterable[Link]:
    tables = {table.name.casefold(): table for table in schema.tables}
    for table in schema.tables:
        for entry in described.get(table.name, TableSettings()).links or ():
            if parent := tables.get(entry.to.casefold()):
                key = described.get(parent.name, TableSettings()).key or parent.key
                key = key or tuple(filter(None, [guess_key(parent.name)]))
                columns, to_columns = _present(table, entry.columns), _present(parent, entry.to_columns or key)
                if len(columns) == len(to_columns):
                    yield Link(table.name, columns, parent.name, to_columns)


def _hints(table: Table, settings: TableSettings, linking: set[str]) -> Hints:
    return Hints(
        joining=frozenset({*linking, *_present(table, settings.key or table.key)}),
        numeric=frozenset(_present(table, settings.numeric)),
        text=frozenset(_present(table, settings.text)),
        ignored=frozenset(_present(table, settings.ignore)),
    )


def copy_table(session: Session, table: Table, arriving: Generator[pa.Table, None, None], total: int | None) -> int:
    """Returns the number of rows."""
    context = f"Cannot copy table {table.name!r}"
    if table.namespace:
        session.run(exp.Create(this=exp.Table(db=nodes.name(table.namespace)), kind="SCHEMA", exists=True), context)
    columns = [exp.ColumnDef(this=nodes.name(column.name), kind=_duckdb_type(column)) for column in table.columns]
    session.run(exp.Create(this=exp.Schema(this=nodes.stored(table), expressions=columns), kind="TABLE"), context)
    stage, n_rows = f"Copying {table.name}", 0
    progress.report(stage, 0, total)
    with closing(arriving) as batches:
        for batch in batches:
            name = session.register(batch)
            rows = nodes.select(nodes.columns_of("b", batch.column_names), nodes.relation(name, "b"))
            session.run(exp.Insert(this=nodes.stored(table), expression=rows), context)
            session.unregister(name)
            n_rows += batch.num_rows
            progress.report(stage, n_rows, total)
    return n_rows


def _duckdb_type(column: Column) -> exp.DataType:
    is_wide = column.storage and column.storage.wide
    return exp.DataType(this=exp.DType.INT128 if is_wide else nodes.SQL_TYPES.get(column.type, exp.DType.TEXT))
