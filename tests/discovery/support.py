"""Small databases, written as a query per table."""

import duckdb

from sqlrel.discovery.discover import discover
from sqlrel.engines.duckdb import Session
from sqlrel.schema.file import SchemaFile, read_schema_file
from sqlrel.schema.merge import merge_tables
from sqlrel.sources.catalog import read_catalog


def database(tables, script=""):
    """`tables` maps a name to (rows, columns), where `i` counts from 1 and `pick(n, salt)` is one of 1 to n."""
    connection = duckdb.connect()
    for name, (n_rows, columns) in tables.items():
        columns = columns.replace("pick(", "pick(i, ").replace("day(", "some_day(i, ")
        connection.execute("CREATE OR REPLACE TEMP MACRO pick(i, n, salt) AS (hash(i * 1009 + salt) % n)::BIGINT + 1")
        connection.execute(
            "CREATE OR REPLACE TEMP MACRO some_day(i, year) AS make_date(year, 1, 1) + pick(i, 700, year)::INT"
        )
        quoted = name.replace('"', '""')
        connection.execute(f'CREATE TABLE "{quoted}" AS SELECT {columns} FROM range(1, {n_rows} + 1) AS rows(i)')
    if script:
        connection.execute(script)
    return connection


def discovered(connection, settings=None, session=None):
    session, settings = session or Session(connection), settings or SchemaFile()
    return discover(session, merge_tables(read_catalog(Session(connection)), settings), settings)


def settings_from(folder, text):
    path = folder / "schema.toml"
    path.write_text(text, encoding="utf-8")
    return read_schema_file(path)


def links(discovery):
    """Each link as `table.columns>parent`, with the parent's columns if they are not its key."""
    return {
        f"{link.table}.{'+'.join(link.columns)}>{link.to}"
        + ("" if link.to_columns == discovery.schema.table(link.to).key else f".{'+'.join(link.to_columns)}")
        for link in discovery.schema.links
    }


def keys(discovery):
    return {table.name: "+".join(table.key) for table in discovery.schema.tables}


def times(discovery):
    return {table.name: table.time for table in discovery.schema.tables if table.time}


def doubts(discovery):
    return "\n".join(ambiguity.message for ambiguity in discovery.ambiguities)


class CountingSession(Session):
    def __init__(self, connection):
        super().__init__(connection)
        self.n_queries = 0

    def rows(self, *arguments):
        self.n_queries += 1
        return super().rows(*arguments)

    def run(self, *arguments):
        self.n_queries += 1
        super().run(*arguments)
