"""Runs `sqlrel export`, and the scripts that it prints."""

import io
import sqlite3
import subprocess
import tempfile
from contextlib import closing, redirect_stderr, redirect_stdout
from dataclasses import replace
from pathlib import Path

import duckdb
import pytest

from sqlrel import SqlrelError
from sqlrel.cli.main import main
from tests.deployment.club import estimator_of
from tests.deployment.engines import split
from tests.deployment.warehouses import TRINO
from tests.servers import MYSQL_IN_FULL

_SAMPLED = ["duckdb", "sqlite", "postgres", "mariadb"]
DATABASES = [*_SAMPLED, MYSQL_IN_FULL]
SPARK_IN_FULL = pytest.param("spark", marks=[pytest.mark.xdist_group("spark"), pytest.mark.full])
SQLITE_AND_MORE_IN_FULL = [
    *(name if name == "sqlite" else pytest.param(name, marks=pytest.mark.full) for name in _SAMPLED),
    MYSQL_IN_FULL,
]
on_every_engine = pytest.mark.parametrize("engine_name", [*DATABASES, SPARK_IN_FULL, "clickhouse", TRINO])
# BigQuery has none, and its deployment has tests of its own.
SPARK = pytest.param("spark", marks=pytest.mark.xdist_group("spark"))
with_a_current_schema = pytest.mark.parametrize("engine_name", [*DATABASES, SPARK, "clickhouse", TRINO])


def export(model, *options):
    """Gives what the command printed."""
    with tempfile.TemporaryDirectory() as folder:
        model.save(file := Path(folder, "model.json"))
        with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:  # noqa: SIM117
            with pytest.raises(SystemExit) as stop:
                main(["export", str(file), *map(str, options)])
    if stop.value.code:
        raise SqlrelError(err.getvalue())
    return out.getvalue()


def run_in_client(engine, script):
    """As a user would, and gives the errors. Where the client goes on after an error, it is left to."""
    if engine.dialect in ("postgres", "mysql"):
        port, database = str(engine.server.port), engine.server.database
        command = {
            "postgres": ["psql", "-X", "-h", "127.0.0.1", "-p", port, "-U", "postgres", database],
            "mysql": ["mariadb", "--no-defaults", "-h", "127.0.0.1", "-P", port, "-u", "root", database],
        }[engine.dialect]
        said = subprocess.run(command, input=script, capture_output=True, text=True, check=False).stderr
        return "\n".join(line for line in said.splitlines() if "ERROR" in line)
    if engine.dialect not in ("duckdb", "sqlite"):
        return _error_of(engine.run_script, script)
    opened = (
        duckdb.connect(engine.place)
        if engine.dialect == "duckdb"
        else sqlite3.connect(engine.place, isolation_level=None)
    )
    with closing(opened):
        return "".join(_error_of(lambda sql: opened.execute(sql).fetchall(), each) for each in split(script))


def _error_of(run, sql):
    try:
        run(sql)
    except Exception as error:
        return str(error)
    return ""


def exists(engine, name):
    try:
        engine.query(f"SELECT * FROM {name} LIMIT 0")
    except Exception:
        return False
    return True


def with_classes(model, *classes):
    """The same trees as a classifier of two other classes or, with none, as a regressor."""
    other = estimator_of(model.task, model.features_)
    other.adopt(
        replace(other.fitted_model(), classes=classes, estimator=f"Forest{'Classifier' if classes else 'Regressor'}")
    )
    return other
