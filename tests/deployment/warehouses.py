"""An empty database in each warehouse that can be run here, behind the interface of `engines`."""

import itertools
import json
import math
import os
from contextlib import closing
from datetime import UTC, date, datetime

import pyarrow as pa
import pytest

from sqlrel.export.dialects import DIALECTS
from tests.deployment import googlesql
from tests.deployment.engines import ZONE, Engine, split

_numbers = itertools.count()

# These two are slow to start, so one process runs all the tests of each.
on_trino = [pytest.mark.xdist_group("trino"), pytest.mark.full]
on_bigquery = pytest.mark.xdist_group("bigquery")
TRINO, BIGQUERY = pytest.param("trino", marks=on_trino), pytest.param("bigquery", marks=on_bigquery)
BIGQUERY_IN_FULL = pytest.param("bigquery", marks=[on_bigquery, pytest.mark.full])


class Warehouse(Engine):
    def __init__(self):
        self.name = f"test_{os.getpid()}_{next(_numbers)}"

    @property
    def target(self):
        return {"target": self.place, "dialect": self.dialect}

    def query(self, sql, *parameters):
        with closing(self.place.cursor()) as cursor:
            cursor.execute(sql, *[parameters] * bool(parameters))
            rows = list(map(tuple, cursor.fetchall())) if cursor.description else []
            return [column[0] for column in cursor.description or ()], rows

    def run_script(self, script):
        for statement in split(script):
            self.query(statement)

    def create_table(self, name, query):
        self.query(f"CREATE TABLE {self.quoted(self.name)}.{self.quoted(name)} AS {query}")

    def drop_table(self, name):
        self.query(f"DROP TABLE {self.quoted(self.name)}.{self.quoted(name)}")

    def index(self, queries):
        pass

    def _type(self, kind):
        if pa.types.is_timestamp(kind):
            return self.TYPES["zoned" if kind.tz else "naive"]
        names = {
            pa.types.is_integer: "integer",
            pa.types.is_float32: "float",
            pa.types.is_floating: "double",
            pa.types.is_decimal: "decimal",
            pa.types.is_boolean: "boolean",
            pa.types.is_date: "date",
        }
        return self.TYPES[next((name for holds, name in names.items() if holds(kind)), "text")]


def _as_texts(rows):
    """Each row's values, as the texts from which a warehouse casts them."""

    def text(value):
        if isinstance(value, datetime):
            return f"{value.astimezone(UTC).replace(tzinfo=None)} UTC" if value.tzinfo else str(value)
        if isinstance(value, float) and not math.isfinite(value):
            return "NaN" if math.isnan(value) else f"{'-' * (value < 0)}Infinity"
        return value.isoformat() if isinstance(value, date) else None if value is None else str(value)

    return list(zip(*(map(text, column.to_pylist()) for column in rows.columns), strict=True))


class Clickhouse(Warehouse):
    """A column can be NULL only if it has to, as users make them. Zoned times are shown in a zone with summer time."""

    dialect = "clickhouse"
    TYPES = {"integer": "Int64", "float": "Float32", "double": "Float64", "decimal": "Decimal(18, 4)"}  # noqa: RUF012
    TYPES |= {"boolean": "Bool", "date": "Date32", "text": "String"}
    TYPES |= {"naive": "DateTime64(6, 'UTC')", "zoned": f"DateTime64(6, '{ZONE}')"}

    def __init__(self, folder):
        from chdb import dbapi

        super().__init__()
        self.place = dbapi.connect(str(folder))
        self.query(f"CREATE DATABASE {self.name}")
        self.query(f"USE {self.name}")
        self.query(f"SET session_timezone = '{ZONE}', max_threads = 1, create_table_empty_primary_key_by_default = 1")

    def load(self, tables):
        for name, rows in tables.items():
            types = (f"Nullable({self._type(c.type)})" if c.null_count else self._type(c.type) for c in rows.columns)
            columns = ", ".join(f"{self.quoted(n)} {kind}" for n, kind in zip(rows.column_names, types, strict=True))
            self.query(f"CREATE TABLE {self.quoted(name)} ({columns}) ENGINE = MergeTree ORDER BY ()")
            in_utc = [c.cast(pa.timestamp("us", "UTC")) if pa.types.is_timestamp(c.type) else c for c in rows.columns]
            given = pa.table(in_utc, [f"c{i}" for i in range(len(in_utc))])
            self.place.query(f"INSERT INTO {self.quoted(name)} SELECT * FROM Python(given)", tables={"given": given})

    def query(self, sql, *parameters):
        for i, value in enumerate(parameters):
            super().query(f"SET param_p{i + 1} = '{value}'")
        return super().query(sql)


class Trino(Warehouse):
    dialect = "trino"
    TYPES = {"integer": "BIGINT", "float": "REAL", "double": "DOUBLE", "decimal": "DECIMAL(18, 4)"}  # noqa: RUF012
    TYPES |= {"boolean": "BOOLEAN", "date": "DATE", "text": "VARCHAR"}
    TYPES |= {"naive": "TIMESTAMP(6)", "zoned": "TIMESTAMP(6) WITH TIME ZONE"}

    def __init__(self, port):
        super().__init__()
        self.port = port
        self._use("iceberg")

    def _use(self, catalog):
        from trino.dbapi import connect

        self.place = connect("127.0.0.1", self.port, user="test", catalog=catalog, schema=self.name, timezone=ZONE)
        self.query(f"CREATE SCHEMA {self.name}")

    def load(self, tables):
        if not all(map(str.isidentifier, tables)):  # only a table in memory may have any name
            self._use("memory")
        for name, rows in tables.items():
            columns = ", ".join(f"{self.quoted(field.name)} {self._type(field.type)}" for field in rows.schema)
            self.query(f"CREATE TABLE {self.quoted(name)} ({columns})")
            casts = ", ".join(f"CAST(r[{i}] AS {self._type(field.type)})" for i, field in enumerate(rows.schema, 1))
            # Trino takes many minutes to plan a real table as VALUES.
            for batch in rows.to_batches(max(1, 30_000 // rows.num_columns)) if rows.num_rows else ():
                document = DIALECTS[self.dialect].text_literal(json.dumps(_as_texts(batch)))
                listed = f"UNNEST(CAST(json_parse({document}) AS ARRAY(ARRAY(VARCHAR)))) AS t (r)"
                self.query(f"INSERT INTO {self.quoted(name)} SELECT {casts} FROM {listed}")


class Bigquery(Warehouse):
    dialect = "bigquery"
    TYPES = {"integer": "INT64", "float": "FLOAT64", "double": "FLOAT64", "decimal": "NUMERIC"}  # noqa: RUF012
    TYPES |= {"boolean": "BOOL", "date": "DATE", "text": "STRING", "naive": "DATETIME", "zoned": "TIMESTAMP"}

    def __init__(self):
        super().__init__()
        self.place = googlesql.Connection(self.name)

    @property
    def target(self):
        return {**super().target, "schema": self.name}

    def load(self, tables):
        for name, rows in tables.items():
            columns = ", ".join(f"{self.quoted(field.name)} {self._type(field.type)}" for field in rows.schema)
            literal, types = DIALECTS[self.dialect].text_literal, [self._type(field.type) for field in rows.schema]
            casts = (map("CAST({} AS {})".format, map(literal, row), types) for row in _as_texts(rows))
            values = ", ".join(f"STRUCT({', '.join(row)})" for row in casts)
            listed = f"SELECT * FROM UNNEST(ARRAY<STRUCT<{columns}>>[{values}])"
            self.create_table(name, listed)
