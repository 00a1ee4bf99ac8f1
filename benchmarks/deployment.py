"""Times the DuckDB features view against `transform`, and one entity on PostgreSQL as the database grows tenfold.

Run it from the repository's root: python -m benchmarks.deployment. It starts a throw-away server.
"""

import argparse
import statistics
import tempfile
import time
import warnings
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import duckdb
import psycopg
import pyarrow as pa

import sqlrel
from examples.shop import generate_shop, write_shop
from tests.servers import Server, running_postgres

CUSTOMERS_PER_STORE = 100


def shop(n_customers: int) -> dict[str, pa.Table]:
    return generate_shop(n_customers=n_customers, n_stores=n_customers // CUSTOMERS_PER_STORE)


def medians(runs: Mapping[str, Callable[[int], object]], repeats: int) -> dict[str, float]:
    """The runs take turns, so that a busy machine slows them alike. The first turn only warms up."""
    seconds: dict[str, list[float]] = {name: [] for name in runs}
    for turn in range(repeats + 1):
        for name, run in runs.items():
            start = time.perf_counter()
            run(turn)
            seconds[name].append(time.perf_counter() - start)
    return {name: statistics.median(times[1:]) for name, times in seconds.items()}


def report(title: str, times: dict[str, float]) -> None:
    (_, first), (_, second) = times.items()
    shown = ", ".join(f"{name} {seconds * 1000:,.0f} ms" for name, seconds in times.items())
    print(f"{title}: {shown}; ratio {second / first:.2f}")


def time_duckdb(model_file: Path, folder: Path, tables: dict[str, pa.Table], repeats: int) -> None:
    database, schema = write_shop(folder, tables)
    model = sqlrel.load(model_file, sqlrel.connect(database, schema))
    X, _ = model.task.examples()
    model.create_views()

    def view(_: int) -> object:
        with duckdb.connect(database, read_only=True) as connection:
            return connection.sql("FROM sqlrel_features").df()

    times = medians({"transform": lambda _: model.transform(X), "view": view}, repeats)
    report(f"DuckDB, {len(X):,} rows by {len(model.features_)} features", times)


def deploy(model: Any, server: Server, tables: dict[str, pa.Table]) -> psycopg.RawCursor:
    server.load(tables)
    model.create_views(server.url)
    indexes = [line.removeprefix("--") for line in model.to_sql("postgres").splitlines() if "CREATE INDEX" in line]
    server.run(*indexes, "VACUUM ANALYZE")
    url = server.url.replace("postgres://", "postgresql://")
    return psycopg.RawCursor(psycopg.connect(url, autocommit=True, prepare_threshold=None, options="-c jit=off"))


def time_postgres(model: Any, sizes: dict[int, dict[str, pa.Table]], repeats: int) -> None:
    queries = {
        "a filter on the view": "SELECT * FROM sqlrel_predictions WHERE customer_id = $1",
        "to_entity_sql": model.to_entity_sql("postgres"),
    }
    with running_postgres() as server:
        cursors = {n: deploy(model, server.new_database(), tables) for n, tables in sizes.items()}
        customers = {n: tables["checkup"]["customer_id"].unique().to_pylist() for n, tables in sizes.items()}

        def asking(query: str, n: int) -> Callable[[int], object]:
            return lambda turn: cursors[n].execute(query, [customers[n][turn * 7 % len(customers[n])]]).fetchall()[0]

        for title, query in queries.items():
            runs = {f"{n:,} customers": asking(query, n) for n in sizes}
            report(f"PostgreSQL, one customer by {title}", medians(runs, 5 * repeats))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--customers", type=int, default=1000, help="in the smaller database")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    sizes = {n: shop(n) for n in (options.customers, 10 * options.customers)}
    small, large = sizes.values()
    with tempfile.TemporaryDirectory() as name, warnings.catch_warnings(action="ignore"):
        folder = Path(name)
        task = sqlrel.Task(sqlrel.connect(*write_shop(folder / "small", small)))
        model = sqlrel.BoostedTreesClassifier(task, random_state=0).fit(*task.examples())
        model.save(folder / "model.json")
        print(f"purchases: {len(small['purchase']):,} and {len(large['purchase']):,}")
        time_duckdb(folder / "model.json", folder / "large", large, options.repeats)
        time_postgres(model, sizes, options.repeats)


if __name__ == "__main__":
    main()
