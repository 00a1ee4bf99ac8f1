"""The cost of a default model's whole predictions view, as a multiple of `predict`: `python -m benchmarks.view_cost`.

These engines run in this process, on one thread. Each figure is the least CPU time of three runs, and every row is
compared with Python's.
"""

import argparse
import sqlite3
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any

import duckdb
import numpy as np

from benchmarks.markdown import header, row
from benchmarks.sql_size import default_model
from benchmarks.tasks import TASKS, open_task
from benchmarks.views import load, tables_of
from tests.deployment.engines import Duckdb, Sqlite
from tests.deployment.warehouses import Clickhouse

TITLES = {"duckdb": "DuckDB", "clickhouse": "ClickHouse", "sqlite": "SQLite"}
READ = "SELECT * FROM sqlrel_predictions"


def least_cost(work: Callable[[], Any]) -> tuple[float, Any]:
    seconds = []
    for _ in range(3):
        before, result = time.process_time(), work()
        seconds.append(time.process_time() - before)
    return min(seconds), result


@contextmanager
def reading(engine: Any) -> Iterator[Callable[[], Any]]:
    """Gives a function that reads the view into the engine's usual result."""
    if engine.dialect == "duckdb":
        with duckdb.connect(engine.place, config={"threads": 1}) as connection:
            yield lambda: connection.sql(READ).to_arrow_table()
    elif engine.dialect == "sqlite":
        with closing(sqlite3.connect(engine.place)) as connection:
            yield lambda: connection.execute(READ).fetchall()
    else:
        yield lambda: engine.place.query(READ, "Arrow")


def compare(name: str, dialects: list[str], folder: Path) -> None:
    public = open_task(name, threads=1)
    model, tables = default_model(public), tables_of(name)
    predicting, _ = least_cost(lambda: model.predict(public.X))
    expected = model.predict(public.X) if public.metric == "MAE" else model.predict_proba(public.X)[:, -1]
    (own := folder / name).mkdir()
    cells = []
    for dialect in dialects:
        engine = (
            Clickhouse(folder / dialect)
            if dialect == "clickhouse"
            else {"duckdb": Duckdb, "sqlite": Sqlite}[dialect](own)
        )
        load(engine, tables, model.to_sql(dialect))
        model.create_views(**engine.target)
        with reading(engine) as read:
            seconds, _ = least_cost(read)
        found = [each[-1] for each in engine.rows(READ)]
        np.testing.assert_allclose(np.sort(found), np.sort(expected), rtol=1e-9, atol=1e-9)
        cells.append(f"{seconds:.2f} ({seconds / predicting:.1f})")
    row(name, f"{len(expected):,}", f"{predicting:.2f}", *cells)


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    split_tasks = [name for name, source in TASKS.items() if source.table]
    parser.add_argument(
        "--tasks", nargs="+", choices=split_tasks, default=["driver-dnf", "retail-churn", "retail-spend"]
    )
    parser.add_argument("--dialects", nargs="+", choices=TITLES, default=list(TITLES))
    options = parser.parse_args(arguments)
    header("Task", "Rows", "`predict`", *map(TITLES.get, options.dialects))
    with tempfile.TemporaryDirectory() as folder:
        for name in options.tasks:
            compare(name, options.dialects, Path(folder))


if __name__ == "__main__":
    main()
