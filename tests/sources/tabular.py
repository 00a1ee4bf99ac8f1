"""Reads files as `connect` does, and returns what was stored."""

from dataclasses import dataclass

from sqlrel.engines.duckdb import memory_engine
from sqlrel.schema.file import SchemaFile, TableSettings
from sqlrel.sources.tabular import copy_files


@dataclass
class Stored:
    types: dict
    rows: list

    def column(self, name):
        return [row[list(self.types).index(name)] for row in self.rows]


def read_tables(path, **options_by_table):
    settings = SchemaFile(tables={name: TableSettings(**options) for name, options in options_by_table.items()})
    with memory_engine({"threads": "2"}) as engine, engine.session() as session:
        copy_files(session, path, settings)
        tables = {}
        for (name,) in session.connection.execute("SHOW TABLES").fetchall():
            table = session.connection.sql('FROM "{}"'.format(name.replace('"', '""')))
            tables[name] = Stored(dict(zip(table.columns, map(str, table.types), strict=True)), table.fetchall())
        return tables


def read_csv(folder, content, **options):
    file = folder / "t.csv"
    file.write_bytes(content.encode() if isinstance(content, str) else content)
    return read_tables(file, t=options)["t"]
