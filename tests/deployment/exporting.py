"""Runs `sqlrel export`, and the scripts that it prints."""

import io
import sqlite3
import subprocess
import tempfile
from contextlib import closing, redirect_stderr, redirect_stdout
from dataclasses import replace
from pathlib import Path

import pytest

from sqlrel import SqlrelError
from sqlrel.cli.main import main
from tests.deployment.club import estimator_of
from tests.deployment.engines import split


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
    if engine.dialect == "sqlite":
        return "\n".join(_errors_in_sqlite(engine.place, split(script)))
    try:
        engine.run_script(script)
    except Exception as error:
        return str(error)
    return ""


def _errors_in_sqlite(file, statements):
    with closing(sqlite3.connect(file, isolation_level=None)) as connection:
        for statement in statements:
            try:
                connection.execute(statement)
            except sqlite3.Error as error:
                yield str(error)


def exists(engine, name):
    try:
        engine.query(f"SELECT * FROM {name} LIMIT 0")
    except Exception:
        return False
    return True


def with_classes(model, *classes):
    """The same trees as a classifier of two other classes or, with none, as a regressor."""
    other = estimator_of(model.task, model.features_)
    other._adopt(
        replace(other._fitted(), classes=classes, estimator=f"Forest{'Classifier' if classes else 'Regressor'}")
    )
    return other
