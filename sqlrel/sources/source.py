"""Tells what kind of source the user gave, and opens it."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from sqlrel.engines import base, spark
from sqlrel.engines.duckdb import Connection, Engine, Session, borrowed_engine, file_engine, memory_engine
from sqlrel.errors import SqlrelError, suggest
from sqlrel.files.outputs import keep_inputs
from sqlrel.findings import Finding
from sqlrel.schema.file import SchemaFile
from sqlrel.schema.tables import Schema
from sqlrel.sources.address import Address, find_address
from sqlrel.sources.catalog import read_catalog
from sqlrel.sources.frames import copy_frames
from sqlrel.sources.limits import check_size
from sqlrel.sources.spark_catalog import read_spark_catalog
from sqlrel.sources.tabular import Unread, copy_files, is_tabular
from sqlrel.sources.tabular.unread import advice_for
from sqlrel.sources.transfer import OpenConnection, copy_database


@dataclass(frozen=True)
class Source:
    engine: base.Engine
    declared: Schema
    settings: SchemaFile  # the schema file, as far as it speaks of what was brought in
    file: Path | None = None  # a DuckDB file that another process can open for itself
    address: Address | None = None  # the SQLite file or the server that was copied
    unread: tuple[Unread, ...] = ()  # what a folder holds besides its tables
    findings: Mapping[str, Finding] = field(default_factory=dict)  # by table: what was warned of while copying it
    opened: OpenConnection | None = None  # the user's connection that was copied from
    are_files: bool = False  # whether the tables were files or frames, so that no database holds them

    @property
    def dialect(self) -> str:
        """The SQL that runs where the data is kept. Files and frames count as DuckDB's."""
        place = self.address or self.opened
        return str(place.dialect) if place else self.engine.dialect.name


def open_source(
    source: object, limits: Mapping[str, str], settings: SchemaFile, starts: Sequence[str], also: Sequence[str] = ()
) -> Source:
    """From SQLite or a server, only the tables that `starts` (with none, all tables) and `also` reach are copied."""
    if spark.is_spark(source):
        return _on_spark(spark.Engine(source, limits), settings, [*starts, *also])
    if address := source if isinstance(source, Address) else find_address(source):
        with memory_engine(limits) as engine, engine.session() as session:
            declared, settings, findings = copy_database(session, address, settings, starts, also)
            return Source(engine, declared, settings, address=address, findings=findings)
    if isinstance(source, OpenConnection):
        with memory_engine(limits) as engine, engine.session() as session:
            declared, settings, findings = copy_database(session, source, settings, starts, also)
            return Source(engine, declared, settings, findings=findings, opened=source)
    if isinstance(source, Connection):
        if limits:
            raise SqlrelError("threads and memory_limit of an open connection are its owner's: SET them on it.")
        return _described(borrowed_engine(source), settings)
    if isinstance(source, Mapping):
        return _copied(lambda session: copy_frames(session, source), limits, settings)
    if not isinstance(source, str | os.PathLike):
        raise SqlrelError(
            f"Cannot connect to a {type(source).__name__}. Give a path, a database URL as text, "
            'an open connection, a Spark session, or frames by name: {"customer": frame}.'
        )
    path = _existing(Path(source))
    if is_tabular(path):
        copied = _copied(lambda session: copy_files(session, path, settings), limits, settings)
        keep_inputs(copied.engine, path)
        return copied
    try:
        return _described(file_engine(path.resolve(), limits), settings, path.resolve())
    except SqlrelError as error:
        if "not a valid DuckDB" not in str(error) or path.suffix.lower() in (".duckdb", ".db"):
            raise
        raise SqlrelError(f"{path} is neither a database nor a kind of file that is read. {advice_for(path)}") from None


def _existing(given: Path) -> Path:
    path = given.expanduser()
    try:
        if path.exists():
            return path
        beside = [entry.name for entry in path.parent.iterdir()] if path.parent.is_dir() else []
    except OSError as error:
        raise SqlrelError(f"Cannot read {given}: {error.strerror}.") from None
    hint = suggest(path.name, beside)
    raise SqlrelError(f"There is no file or folder {given}; {hint if hint.startswith('did') else 'check the path.'}")


def _copied(
    copy: Callable[[Session], tuple[Unread, ...] | None], limits: Mapping[str, str], settings: SchemaFile
) -> Source:
    with memory_engine(limits) as engine:
        with engine.session() as session:
            unread = copy(session)
        return replace(_described(engine, settings), unread=unread or (), are_files=True)


def _described(engine: Engine, settings: SchemaFile, file: Path | None = None) -> Source:
    with engine.session() as session:
        declared = read_catalog(session)
    return _checked(Source(engine, declared, settings, file))


def _on_spark(engine: spark.Engine, settings: SchemaFile, named: Sequence[str]) -> Source:
    parents = [link.to for entry in settings.tables.values() for link in entry.links or ()]
    with engine.session() as session:
        stored = [name for name in (*named, *settings.tables, *parents) if name.casefold() not in settings.implied]
        declared = read_spark_catalog(session, stored, settings.skipped)
    return _checked(Source(engine, declared, settings))


def _checked(source: Source) -> Source:
    declared, skipped = source.declared, source.settings.skipped
    check_size({table.name: len(table.columns) for table in declared.tables if table.name.casefold() not in skipped})
    return source
