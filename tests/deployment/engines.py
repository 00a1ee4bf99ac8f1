"""An empty database on each engine, behind one interface."""

import itertools
import os
import re
import shutil
import sqlite3
import sys
from contextlib import closing, contextmanager
from datetime import date
from decimal import Decimal
from importlib.util import find_spec
from pathlib import Path
from unittest import mock

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

from sqlrel.export.dialects import DIALECTS
from sqlrel.export.targets import with_dialect
from tests.servers import unavailable

# Every connection is in a zone other than UTC, with daylight saving where the engine knows it, and must not care.
ZONE = "America/New_York"
LOCAL, CLUSTER = "local[1]", "local-cluster[2,1,1024]"  # the second has two executors, each a process
_numbers = itertools.count()


class Engine:
    """`place` is what create_views takes. `query` gives the column names and the rows."""

    holds_nan = True

    @property
    def target(self):
        """The arguments with which create_views works here."""
        return {"target": self.place}

    @property
    def opened(self):
        return with_dialect(self.place, self.dialect)

    def quoted(self, name):
        return DIALECTS[self.dialect].quoted(name)

    def rows(self, sql, *parameters):
        return self.query(sql, *parameters)[1]

    def index(self, queries):
        """Makes the indexes that the queries' headers suggest."""
        for statement in {index for query in queries for index in query.indexes}:
            self.query(statement)


class Duckdb(Engine):
    dialect = "duckdb"

    def __init__(self, folder):
        self.place = str(folder / "db.duckdb")
        duckdb.connect(self.place).close()

    def load(self, tables):
        with duckdb.connect(self.place) as connection:
            for name, rows in tables.items():
                connection.register("given", rows)
                connection.execute(f"CREATE TABLE {self.quoted(name)} AS FROM given")

    def query(self, sql, *parameters):
        with duckdb.connect(self.place) as connection:
            result = connection.execute(f"SET TimeZone = '{ZONE}'; SET threads = 1").execute(sql, parameters)
            return [column[0] for column in result.description], result.fetchall()

    run_script = query


class Sqlite(Engine):
    dialect, holds_nan = "sqlite", False

    def __init__(self, folder):
        self.place = str(folder / "db.sqlite")
        self.query("PRAGMA user_version = 1")

    def load(self, tables):
        with closing(sqlite3.connect(self.place)) as connection, connection:
            for name, rows in tables.items():
                columns = ", ".join(f"{self.quoted(field.name)} {self._type(field.type)}" for field in rows.schema)
                connection.execute(f"CREATE TABLE {self.quoted(name)} ({columns})")
                values = zip(*(map(self._stored, column.to_pylist()) for column in rows.columns), strict=True)
                marks = ", ".join("?" * rows.num_columns)
                connection.executemany(f"INSERT INTO {self.quoted(name)} VALUES ({marks})", values)

    def _type(self, kind):
        names = {
            pa.types.is_integer: "INTEGER",
            pa.types.is_floating: "REAL",
            pa.types.is_decimal: "DECIMAL",
            pa.types.is_boolean: "BOOLEAN",
            pa.types.is_date: "DATE",
            pa.types.is_timestamp: "DATETIME",
        }
        return next((name for holds, name in names.items() if holds(kind)), "TEXT COLLATE NOCASE")

    def _stored(self, value):
        return value.isoformat() if isinstance(value, date) else float(value) if isinstance(value, Decimal) else value

    def query(self, sql, *parameters):
        with closing(sqlite3.connect(self.place)) as connection, connection:
            cursor = connection.execute(sql, parameters)
            return [column[0] for column in cursor.description or ()], cursor.fetchall()

    def run_script(self, script):
        with closing(sqlite3.connect(self.place)) as connection:
            connection.executescript(script)


class Served(Engine):
    def __init__(self, server):
        self.server, self.dialect, self.place = server, server.dialect, server.url
        self.holds_nan = self.dialect == "postgres"

    def load(self, tables):
        self.server.load(tables)
        if self.dialect == "postgres":
            self.server.run("ANALYZE")

    def query(self, sql, *parameters):
        with self.server.connect() as connection:
            if self.dialect == "postgres":
                cursor = sys.modules["psycopg"].RawCursor(connection)
                cursor.execute(f"SET TimeZone = '{ZONE}'; SET jit = off").execute(sql, parameters or None)
            else:
                cursor = connection.cursor()
                cursor.execute("SET time_zone = '-05:00', sql_mode = concat(@@sql_mode, ',ONLY_FULL_GROUP_BY')")
                if parameters:
                    variables = [f"@p{i}" for i in range(len(parameters))]
                    cursor.execute("SET " + ", ".join(f"{variable} = %s" for variable in variables), parameters)
                    cursor.execute("PREPARE asked FROM %s", [sql])
                    sql = f"EXECUTE asked USING {', '.join(variables)}"
                cursor.execute(sql)
            if not cursor.description:
                return [], []
            return [column[0] for column in cursor.description], list(cursor.fetchall())

    def run_script(self, script):
        self.server.run(*([script] if self.dialect == "postgres" else split(script)))


class Spark(Engine):
    dialect = "spark"

    def __init__(self, session):
        self.place, self.folder = session.newSession(), session.folder
        name = f"test_{next(_numbers)}"
        self.query(f"CREATE DATABASE {name}")
        self.place.catalog.setCurrentDatabase(name)

    def load(self, tables):
        # Only a temporary view may have any name.
        is_plain = all(re.fullmatch("[a-z_]+", name) for name in tables)
        for name, rows in tables.items():
            file = self.folder / f"{next(_numbers)}.parquet"
            pq.write_table(rows, file)
            kind = "TABLE" if is_plain else "TEMPORARY VIEW"
            self.query(f"CREATE {kind} {self.quoted(name)} USING parquet OPTIONS (path '{file}')")

    def query(self, sql, *parameters):
        frame = self.place.sql(sql, args=list(parameters) or None)
        return frame.columns, list(zip(*(column.to_pylist() for column in frame.toArrow().columns), strict=True))

    def run_script(self, script):
        for statement in split(script):
            self.query(statement)


def split(script):
    return script.removesuffix(";\n").split(";\n\n")


@contextmanager
def running_spark(folder, master=LOCAL):
    if not find_spec("pyspark") or not shutil.which("java"):
        unavailable("Spark is not installed; it needs the extra `spark` and the Debian package default-jre-headless")
    from pyspark.sql import SparkSession

    quick_start = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC"
    settings = {
        "spark.master": master,
        "spark.driver.host": "127.0.0.1",
        "spark.driver.bindAddress": "127.0.0.1",
        "spark.driver.memory": "3g",
        "spark.driver.extraJavaOptions": quick_start,
        "spark.executor.extraJavaOptions": quick_start,
        "spark.locality.wait": "0",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.local.dir": str(folder),
        "spark.sql.warehouse.dir": str(folder / "warehouse"),
        "spark.sql.session.timeZone": ZONE,
        "spark.sql.shuffle.partitions": "1" if master == LOCAL else "2",
        # On small tables, planning and compiling are all the work.
        "spark.sql.adaptive.enabled": "false",
        "spark.sql.codegen.wholeStage": "false",
        "spark.sql.codegen.factoryMode": "NO_CODEGEN",
        "spark.sql.constraintPropagation.enabled": "false",
    }
    # A cluster's workers write under SPARK_HOME, which would be the installed package.
    (home := folder / "home").mkdir()
    for part in ("bin", "jars", "python"):
        (home / part).symlink_to(Path(find_spec("pyspark").origin).with_name(part))
    with mock.patch.dict(os.environ, SPARK_LOCAL_IP="127.0.0.1", SPARK_HOME=str(home), PYSPARK_PYTHON=sys.executable):
        session = SparkSession.builder.config(map=settings).getOrCreate()
    session.folder = folder
    try:
        yield session
    finally:
        session.stop()
