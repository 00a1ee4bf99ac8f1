"""Times the copy of a large PostgreSQL table against psql's COPY to a file plus DuckDB's read of that file.

Run it from the repository's root: python -m benchmarks.copy_speed. It starts a throw-away server.
"""

import argparse
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

import duckdb

from sqlrel.schema.file import SchemaFile
from sqlrel.sources.source import open_source
from tests.servers import running_postgres

COLUMNS = {
    "id": ("bigint", "i"),
    "account": ("integer", "i % 5000"),
    "amount": ("numeric(12, 2)", "(i % 100000) / 7.0"),
    "score": ("double precision", "sin(i)"),
    "kind": ("text", "'kind ' || i % 20"),
    "made_at": ("timestamp", "timestamp '2020-01-01' + i * interval '1 minute'"),
}


def with_psql(url: str) -> None:
    with tempfile.TemporaryDirectory() as folder, duckdb.connect() as connection:
        file = Path(folder, "payment.csv")
        subprocess.run(["psql", "-Xq", url, "-c", "COPY payment TO STDOUT (FORMAT csv)", "-o", file], check=True)
        types = {name: declared for name, (declared, _) in COLUMNS.items()}
        connection.read_csv(str(file), header=False, columns=types, auto_detect=False).create("payment")


def with_sqlrel(url: str) -> None:
    """All of `connect` but discovery, which is no part of the copy."""
    open_source(url, {}, SchemaFile(), ["payment"])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    selected = ", ".join(f"CAST({value} AS {declared}) AS {name}" for name, (declared, value) in COLUMNS.items())
    seconds: dict[str, list[float]] = {"with_psql": [], "with_sqlrel": []}
    with running_postgres() as server:
        rows = f"SELECT {selected} FROM generate_series(1, {options.rows}) AS s (i)"
        server.run(f"CREATE TABLE payment AS {rows}", "VACUUM ANALYZE payment")
        for copy in (with_psql, with_sqlrel) * options.repeats:
            start = time.perf_counter()
            copy(server.url)
            seconds[copy.__name__].append(time.perf_counter() - start)
    for name, times in seconds.items():
        print(f"{name}: median {statistics.median(times):.2f} s, from {min(times):.2f} to {max(times):.2f}")
    print(f"ratio: {statistics.median(seconds['with_sqlrel']) / statistics.median(seconds['with_psql']):.2f}")


if __name__ == "__main__":
    main()
