"""Reads a SQLite file."""

import sqlite3
from collections.abc import Generator, Iterator
from dataclasses import replace
from itertools import groupby
from pathlib import Path

import pyarrow as pa
from sqlglot import exp

from sqlrel.errors import SqlrelError, warn
from sqlrel.schema.tables import Column, Link, Schema, Storage, Table
from sqlrel.sources.generated import generated_in, with_generated
from sqlrel.sources.reader import Catalog, Hints, Reader, assemble, fetch_batches
from sqlrel.sources.sqlite_types import declared_type, forms_held, settle_column
from sqlrel.sql import nodes

_RELATIONS = """
    SELECT name, type FROM pragma_table_list
    WHERE schema = 'main' AND type <> 'shadow' AND name NOT GLOB 'sqlite_*'"""
_COLUMNS = "SELECT name, lower(type), pk, hidden FROM pragma_table_xinfo(?) WHERE hidden <> 1 ORDER BY cid"
_GENERATING = "SELECT sql FROM sqlite_master WHERE type = 'table' AND name = ?"
_REFERENCES = 'SELECT id, "table", "from", "to" FROM pragma_foreign_key_list(?) ORDER BY id, seq'


class SqliteReader(Reader):
    dialect = "sqlite"

    def begin(self) -> None:
        if sqlite3.sqlite_version_info < (3, 37):
            raise SqlrelError(f"This Python has SQLite {sqlite3.sqlite_version}; use one with 3.37 or later.")
        self.rows("BEGIN")
        self._definitions = dict(self.rows("SELECT name, sql FROM sqlite_master WHERE type = 'view'"))
        # SQLite reads the missing end of a last page as zeros, without complaint.
        [(page_size, file)] = self.rows("SELECT page_size, file FROM pragma_page_size, pragma_database_list")
        if Path(file).stat().st_size % page_size:
            raise SqlrelError(f"The file {file} is cut short or damaged: it ends within a page. Copy it again.")

    def catalog(self) -> Catalog:
        kinds = dict(self.rows(_RELATIONS))
        columns, keys, broken, generated = [], {}, {}, {}
        for name, kind in kinds.items():
            try:
                described = self.connection.execute(_COLUMNS, [name]).fetchall()
            except sqlite3.OperationalError as error:
                if kind == "table":
                    raise
                broken[name] = str(error)  # a view of something dropped, or a virtual table without its module
                continue
            if any(is_generated for *_, is_generated in described):
                generated[name] = generated_in(self.connection.execute(_GENERATING, [name]).fetchone()[0], "sqlite")
            for column, declared, *_ in described:
                columns.append(
                    (None, name, Column(column, declared_type(declared), storage=Storage("sqlite", declared)))
                )
            keys[name] = [column for column, _, position, _ in sorted(described, key=lambda row: row[2]) if position]
        schema = with_generated(assemble(columns, keys, ()), generated, "sqlite")
        links = tuple(link for table in schema.tables for link in self._links(schema, table))
        virtual = frozenset(name for name, kind in kinds.items() if kind == "virtual")
        return Catalog(replace(schema, links=links), frozenset(self._definitions), virtual, broken)

    def _links(self, schema: Schema, table: Table) -> Iterator[Link]:
        """SQLite stores a foreign key unchecked: in any letter case, and perhaps to a table that is not there."""
        for _, group in groupby(self.connection.execute(_REFERENCES, [table.name]).fetchall(), lambda row: row[0]):
            _, (parent_name, *_), own, others = zip(*group, strict=True)
            try:
                parent = schema.table(parent_name)
                to_columns = parent.spelled(others) if all(others) else parent.key
            except SqlrelError:
                to_columns = ()
            if len(to_columns) == len(own):
                yield Link(table.name, table.spelled(own), parent.name, to_columns)
            else:
                warn(
                    f"The foreign key {table.name}({', '.join(own)}) is not used: {parent_name!r} or its key "
                    "does not exist. Give the link in the schema file."
                )

    def definition(self, view: Table) -> str | None:
        return self._definitions[view.name]

    def settle(self, table: Table, hints: Hints) -> Table:
        held = self.summarise(table, {c.name: forms_held(nodes.column("t", c.name)) for c in table.columns})
        settled = (settle_column(self, table, column, held[column.name] or 0, hints) for column in table.columns)
        return replace(table, columns=tuple(settled))

    def batches(self, query: exp.Select) -> Generator[pa.Table, None, None]:
        return fetch_batches(self.connection.execute(self.text(query)), query, None)
