"""Saves a database's tables to a temporary file, for another process to open."""

from pathlib import Path

import duckdb
from sqlglot import exp

from sqlrel.engines.duckdb import Engine, Session, explaining, to_text
from sqlrel.engines.scratch import ScratchFolder
from sqlrel.schema.tables import Schema
from sqlrel.sql import nodes


class Snapshots:
    """A snapshot is reused while the data stays the same, and deleted with this object."""

    def __init__(self) -> None:
        self._folder: ScratchFolder | None = None
        self._files: dict[str, Path] = {}

    def take(self, engine: Engine, schema: Schema) -> Path:
        self._folder = self._folder or ScratchFolder()
        with engine.session() as session:
            fingerprint = repr([_fingerprint(session, nodes.stored(table, "t")) for table in schema.tables])
            if fingerprint not in self._files:
                file = self._folder.path / f"{len(self._files)}.duckdb"
                file.unlink(missing_ok=True)
                _write(session, schema, file)
                self._files[fingerprint] = file
        return self._files[fingerprint]


def _fingerprint(session: Session, table: exp.Table) -> object:
    digest = exp.Sum(this=nodes.call("hash", exp.Columns(this=exp.Star(), unpack=True)))
    return session.rows(nodes.select({"n": nodes.count_rows(), "digest": digest}, table))


def _write(session: Session, schema: Schema, file: Path) -> None:
    with explaining("Cannot take a snapshot"), duckdb.connect(file) as copy:
        target = Session(copy)
        for table in schema.tables:
            if table.namespace:
                copy.execute(f"CREATE SCHEMA IF NOT EXISTS {to_text(nodes.name(table.namespace))}")
            reader = session.connection.sql(to_text(nodes.everything(nodes.stored(table)))).to_arrow_reader()
            query = nodes.everything(nodes.relation(target.register(reader)))
            target.run(exp.Create(this=nodes.stored(table), kind="TABLE", expression=query))
        copy.execute("CHECKPOINT")  # closing would do it too, but hide a failure
