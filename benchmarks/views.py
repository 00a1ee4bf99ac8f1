"""The cost of reading a default model's whole predictions view, beside the release's: `python -m benchmarks.views`.

Each version fits its own default model, and exports it. An engine gets the tables, the indexes that the SQL's header
asks for, and one thread. It starts throw-away servers.
"""

import argparse
import os
import sqlite3
import sys
import tempfile
import time
import warnings
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from statistics import median
from typing import Any

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq

import sqlrel
from benchmarks.markdown import header, row
from benchmarks.processes import RunFailed, measure, peer_python
from benchmarks.shops import positive
from benchmarks.tasks import TASKS, open_task
from sqlrel.export.dialects import DIALECTS
from tests.deployment.engines import Duckdb, Served, Sqlite
from tests.servers import running_mariadb, running_postgres

TITLES = {"duckdb": "DuckDB", "sqlite": "SQLite", "postgres": "PostgreSQL", "mysql": "MariaDB"}
_SERVERS = {"postgres": running_postgres, "mysql": running_mariadb}
_REPEATED_BELOW = 10  # seconds


def tables_of(name: str) -> dict[str, pa.Table]:
    return {file.stem: pq.read_table(file) for file in TASKS[name].files()}


@contextmanager
def empty_database(dialect: str) -> Iterator[Any]:
    if dialect in _SERVERS:
        with _SERVERS[dialect]() as server:
            yield Served(server.new_database())
    else:
        with tempfile.TemporaryDirectory() as folder:
            yield (Duckdb if dialect == "duckdb" else Sqlite)(Path(folder))


def load(engine: Any, tables: dict[str, pa.Table], query: str) -> None:
    engine.load(tables)
    for line in query.splitlines():
        if line.lstrip("- ").startswith("CREATE INDEX"):
            engine.query(line.lstrip("- "))
    for name in tables if DIALECTS[engine.dialect].wants_indexes else ():
        engine.query(f"ANALYZE {'TABLE ' * (engine.dialect == 'mysql')}{engine.quoted(name)}")


def _cpu_of(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


@contextmanager
def _session(engine: Any, limit: int) -> Iterator[tuple[Any, Callable[[], float]]]:
    """A cursor whose queries stop at the limit, and the CPU clock of the process that runs them."""
    if engine.dialect == "duckdb":
        with duckdb.connect(engine.place, config={"threads": 1}) as connection:
            yield connection, time.process_time
    elif engine.dialect == "sqlite":
        with closing(sqlite3.connect(engine.place)) as connection:
            end = time.monotonic() + limit
            connection.set_progress_handler(lambda: time.monotonic() > end, 1_000_000)
            yield connection.cursor(), time.process_time
    else:
        with engine.server.connect() as connection, connection.cursor() as cursor:
            if engine.dialect == "postgres":
                cursor.execute(f"SET jit = off; SET max_parallel_workers = 0; SET statement_timeout = '{limit}s'")
                pid = connection.info.backend_pid
            else:
                cursor.execute(f"SET max_statement_time = {limit}")
                cursor.execute("SELECT @@pid_file")
                pid = int(Path(cursor.fetchall()[0][0]).read_text())
            yield cursor, lambda: _cpu_of(pid)


def read_once(engine: Any, query: str, limit: int) -> tuple[float, list[Any] | None]:
    """The CPU seconds, and the rows unless the limit came first."""
    started, rows = time.monotonic(), None
    with _session(engine, limit) as (cursor, clock):
        before = clock()
        try:
            cursor.execute(query)
            rows = cursor.fetchall()
        except Exception:  # each driver has its own for a query that was stopped
            if time.monotonic() - started < limit:
                raise
        return clock() - before, rows


def view_cost(dialect: str, tables: dict[str, pa.Table], query: str, limit: int) -> tuple[float, bool]:
    """The CPU seconds, as the median of three for a short query, and whether it finished."""
    with empty_database(dialect) as engine:
        load(engine, tables, query)
        first, rows = read_once(engine, query, limit)
        more = [read_once(engine, query, limit)[0] for _ in range(2 * (first < _REPEATED_BELOW))]
    return median([first, *more]), rows is not None


def predict_cost(name: str, model_file: Path) -> float:
    public = open_task(name, threads=1)
    model, seconds = sqlrel.load(model_file, public.task.db), []
    for _ in range(4):
        before = time.process_time()
        model.predict(public.X)
        seconds.append(time.process_time() - before)
    return median(seconds[1:])  # the first loads the kernels


def compare(name: str, dialects: list[str], limit: int, folder: Path) -> None:
    pythons = {"current": sys.executable, "release": peer_python("release")}
    for code, python in pythons.items():
        measure(python, "benchmarks.saved_model", name, folder / code, threads=1)
    tables = tables_of(name)
    for dialect in dialects:
        queries = ((folder / code / f"{dialect}.sql").read_text(encoding="utf-8") for code in pythons)
        (now, is_whole), (before, was_whole) = (view_cost(dialect, tables, query, limit) for query in queries)
        ratio = f"{'over ' * (not was_whole)}{before / now:.1f}" if is_whole else ""
        cells = [f"{'over ' * (not is_whole)}{now:.2f}", f"{'over ' * (not was_whole)}{before:.2f}", ratio]
        predicting = predict_cost(name, folder / "current" / "model.json") if dialect == "duckdb" else None
        row(name, TITLES[dialect], *cells, f"{predicting:.2f}" if predicting else "")


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    split_tasks = [name for name, source in TASKS.items() if source.table]
    parser.add_argument("--tasks", nargs="+", choices=split_tasks, default=["driver-dnf", "retail-churn"])
    parser.add_argument("--dialects", nargs="+", choices=TITLES, default=list(TITLES))
    parser.add_argument("--limit", type=positive, default=120, help="the seconds after which a query is stopped")
    options = parser.parse_args(arguments)
    header("Task", "Engine", "CPU s", "The release's", "Ratio", "`predict`")
    for name in options.tasks:
        with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
            try:
                compare(name, options.dialects, options.limit, Path(folder))
            except RunFailed as error:
                sys.exit(f"Fitting {name}: {error}.")


if __name__ == "__main__":
    main()
