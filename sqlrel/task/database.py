"""`connect` and the database that it returns."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import Any, NamedTuple

from sqlrel.discovery.asked import examine_entity
from sqlrel.discovery.decisions import Discovery
from sqlrel.discovery.discover import discover, examine_identifiers
from sqlrel.engines import spark
from sqlrel.engines.base import Session
from sqlrel.engines.duckdb import Connection, Engine, file_engine
from sqlrel.errors import SqlrelError, warn
from sqlrel.files import PathLike
from sqlrel.notebook import database_html
from sqlrel.schema.file import SchemaFile, leaving_out, read_schema_file
from sqlrel.schema.merge import merge_tables
from sqlrel.schema.samples import sample_finding
from sqlrel.schema.tables import Schema, Table
from sqlrel.sources.integrity import check_keys
from sqlrel.sources.reshaping.items import with_items_linked
from sqlrel.sources.reshaping.tables import Reshaped, reshaped, warn_of_unused
from sqlrel.sources.snapshot import Snapshots
from sqlrel.sources.source import Source, open_source
from sqlrel.sources.spark_catalog import describe
from sqlrel.sources.transfer import MAX_ROWS, OpenConnection
from sqlrel.surface import Surface
from sqlrel.task.derived import with_derived

_INTERNAL = "engine settings dialect discovery findings unread opened address file include find without check_keys"


class _Checked(NamedTuple):
    """What the checks of keys have found in one version of the data."""

    version: object
    schemas: dict[Schema, Schema]
    counts: dict[str, int]  # a task, its fit and its model have different schemas, but ask much the same


class Database(
    Surface,
    internal=_INTERNAL,
):
    """A source and its schema. Make one with `connect`."""

    def __init__(self, source: Source, settings: SchemaFile, limits: Mapping[str, str], starts: Sequence[str]) -> None:
        self.settings = settings
        self._limits = limits
        self._starts = starts
        self._added: tuple[str, ...] = ()
        self.dialect = source.dialect
        self._snapshots = Snapshots()
        self._adopt(source)

    def _adopt(self, source: Source) -> None:
        self.engine, self.file, self.address = source.engine, source.file, source.address
        self.opened, self._declared, self._are_files = source.opened, source.declared, source.are_files
        self.unread, self.findings = source.unread, source.findings
        self._reshape(source.settings)
        self._checked: _Checked | None = None
        if sampled := self._sampled():
            warn(finding := sample_finding(self.schema))
            self.findings = {
                **self.findings,
                next((n for n in sampled if n not in self.findings), sampled[0]): finding,
            }

    def _reshape(self, settings: SchemaFile, unless: Reshaped | None = None) -> None:
        with self.engine.session() as session:
            named = (*self._starts, *self._added)
            self._reshaped = reshaped(session, self._declared, settings, named, self._are_files)
        if self._reshaped != unless:
            self._discover(settings)
            warn_of_unused(self._reshaped, self.schema, settings)

    def _discover(self, settings: SchemaFile) -> None:
        with self.engine.session() as session:
            merged = merge_tables(self._reshaped.schema, settings, partial(with_derived, session))
            guesses = discover(session, merged, settings)
            self._guesses = replace(guesses, schema=with_items_linked(session, guesses.schema, settings))
        self.schema, self._applied_settings = self._guesses.schema, settings
        self._examined: Discovery | None = None

    def without(self, table: str | None, columns: Sequence[str], tables: Sequence[str]) -> "Database":
        """The same data, as if its schema had ignored these columns and skipped these tables."""
        if (settings := leaving_out(self.settings, table, columns, tables)) == self.settings:
            return self
        other = object.__new__(Database)
        vars(other).update(vars(self), settings=settings, _snapshots=Snapshots())
        # What was not copied needs no leaving out.
        columns = [each for each in columns if not self.schema.is_left_out(each.rpartition(".")[0])]
        tables = [each for each in tables if not self.schema.is_left_out(each)]
        other._discover(leaving_out(self._applied_settings, table, columns, tables))
        return other

    def _sampled(self) -> list[str]:
        return [table.name for table in self.schema.tables if table.sample]

    @property
    def discovery(self) -> Discovery:
        """What a new task starts from. A model brings its own schema, so scoring never waits for this."""
        if self._examined is None:
            with self.engine.session() as session:
                self._examined = examine_identifiers(session, self._guesses, self._applied_settings)
        return self._examined

    def include(self, names: Iterable[str]) -> None:
        """Brings in those of these tables and views that `connect` did not copy. Call it before looking one up."""
        names = list(names)
        if closed := [name for name in names if name not in self._added and self._reshaped.may_open(name)]:
            self._added = (*self._added, *closed)
            self._reshape(self._applied_settings, unless=self._reshaped)
        if isinstance(self.engine, spark.Engine):  # tables of other databases, and those made since `connect`
            known = {name.casefold() for name in (*self.schema.table_names, *self.settings.tables)}
            if missing := [name for name in names if name.casefold() not in known and self.find(name)]:
                self._reopen(self.engine.owner, missing)
        elif (place := self.address or self.opened) and (
            missing := [name for name in names if self.schema.is_left_out(name)]
        ):
            self._reopen(place, missing)  # all is copied again, so that all tables still come from one moment
            warn(
                f"The database was copied again, as it is now, to include {', '.join(map(repr, missing))}. "
                f"To copy it once, pass table={missing[0] if len(missing) == 1 else missing!r} to connect."
            )

    def _reopen(self, source: object, missing: list[str]) -> None:
        added = (*self._added, *missing)
        reopened = open_source(source, self._limits, self.settings, self._starts, added)
        # Tasks and models that exist already count on the rows that they had.
        if {each.name for each in reopened.declared.tables if each.sample} & set(self.schema.table_names) - set(
            self._sampled()
        ):
            raise SqlrelError(
                f"With {', '.join(map(repr, missing))}, the tables are too large to copy whole. Connect again, with "
                f"table={[*self._starts, *added]!r}."
            )
        self._added = added
        self._adopt(reopened)

    def find(self, name: str) -> Table | None:
        """A table to score, which needs no key or link."""
        if isinstance(self.engine, spark.Engine):
            with self.engine.session() as session:
                entry = describe(session, name)
            if entry:
                return entry.table
        else:
            self.include([name])
        return self.schema.table(name) if name.casefold() in map(str.casefold, self.schema.table_names) else None

    def check_keys(self, schema: Schema) -> Schema:
        """`check_keys`, run again only if the data may have changed."""
        version, checked = self.engine.version(), self._checked
        if not checked or checked.version != version:
            checked = self._checked = _Checked(version, {}, {})
        if schema not in checked.schemas:
            with self.engine.session() as session:
                checked.schemas[schema] = check_keys(session, self._with_asked_entity(session, schema), checked.counts)
        return checked.schemas[schema]

    def _with_asked_entity(self, session: Session, schema: Schema) -> Schema:
        """Discovery has not seen an entity that only a question names. A model's own is no longer static."""
        for table in schema.tables:
            if table.implied_by and table.static and table.name not in self.schema.table_names:
                return examine_entity(session, schema, self.settings, table.name)
        return schema

    def __deepcopy__(self, memo: dict[int, Any]) -> "Database":
        return self

    def __copy__(self) -> "Database":
        return self

    def __getstate__(self) -> dict[str, Any]:
        if not isinstance(self.engine, Engine):
            raise SqlrelError(
                "A task on Spark cannot be pickled, as its session lives in this process. Leave n_jobs at 1, or run "
                'it under joblib.parallel_config("threading"). To keep a model, use model.save().'
            )
        # What is kept is listed, so that the address and its password can never slip in.
        kept = ("schema", "settings", "_limits", "_starts", "_added", "dialect", "unread", "findings")
        found = {
            name: getattr(self, name)
            for name in (*kept, "_declared", "_reshaped", "_guesses", "_examined", "_applied_settings")
        }
        stored = Schema(tuple({each.name: each for table in self.schema.tables for each in table.holders}.values()))
        file = self.file or self._snapshots.take(self.engine, stored)
        return {"file": file, **found}

    def __setstate__(self, state: dict[str, Any]) -> None:
        file: Path = state["file"]
        if not file.exists():
            raise SqlrelError(
                f"The pickled database {file} is gone. A pickle holds only a location or a temporary snapshot; "
                "to keep a model, use model.save() and sqlrel.load()."
            )
        vars(self).update(state)
        self.engine, self.address, self.opened = file_engine(file, self._limits), None, None
        self._snapshots, self._checked = Snapshots(), None
        self._reshaped = replace(self._reshaped, closed=frozenset())  # a snapshot has only what was in use

    def __repr__(self) -> str:
        return f"<sqlrel database: {len(self.schema.tables)} tables, {len(self.schema.links)} links>"

    def _repr_html_(self) -> str:
        return database_html(self.discovery)


def connect(
    source: Any,
    schema: PathLike | Mapping[str, Any] | None = None,
    *,
    dialect: str | None = None,
    max_rows: int | None = None,
    table: str | Sequence[str] | None = None,
    threads: int | None = None,
    memory_limit: str | None = None,
) -> Database:
    """Opens a database for reading.

    `source` is a DuckDB or SQLite file, a PostgreSQL or MySQL URL, a folder of Parquet or CSV files, a workbook, an
    open DuckDB connection, a Spark session, or a dict of pandas, Polars or Arrow frames. `schema` is the path of a
    schema file, or a dict with the same sections.

    `table` names the table or view of examples, or several; it defaults to the schema file's. From SQLite or a server,
    only what it can reach is then copied. `threads` and `memory_limit` (such as "4GB") bound the work in this process.

    `source` may also be a DB-API or ADBC connection to the engine that `dialect` names. If its tables have more than
    `max_rows` rows, by default 20 million, a sample of the entities is copied, with all their rows.
    """
    if hasattr(source, "cursor") and not isinstance(source, Connection):
        if max_rows is not None and (isinstance(max_rows, bool) or not isinstance(max_rows, Integral) or max_rows < 1):
            raise SqlrelError(f"max_rows must be a whole number of at least 1, not {max_rows!r}.")
        source = OpenConnection(source, dialect, int(max_rows or MAX_ROWS))
    elif max_rows is not None or not (dialect is None or (dialect == "duckdb" and isinstance(source, Connection))):
        raise SqlrelError("dialect and max_rows are for an open connection to a warehouse. Leave them out.")
    return open_database(source, read_schema_file(schema), table, threads, memory_limit)


def open_database(
    source: Any, settings: SchemaFile, table: str | Sequence[str] | None, threads: int | None, memory_limit: str | None
) -> Database:
    if threads is not None and not (isinstance(threads, Integral) and threads >= 1):
        raise SqlrelError(f"threads must be a whole number of at least 1, not {threads!r}.")
    limits = {name: str(value) for name, value in (("threads", threads), ("memory_limit", memory_limit)) if value}
    starts = _table_names(settings.task.table if table is None else table)
    return Database(open_source(source, limits, settings, starts), settings, limits, starts)


def _table_names(table: object) -> tuple[str, ...]:
    names = () if table is None else tuple(table) if isinstance(table, list | tuple) else (table,)
    if not all(isinstance(name, str) for name in names):
        raise SqlrelError(f"table must be a table's name or a list of names, not a {type(table).__name__}.")
    return names
