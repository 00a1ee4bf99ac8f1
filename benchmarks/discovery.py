"""Recall and precision of guessed links, on the public data sets with nothing declared.

Usage: python -m benchmarks.discovery [DATA_FOLDER]
"""

import re
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import duckdb

from sqlrel.discovery.discover import discover
from sqlrel.engines.duckdb import Session
from sqlrel.schema.file import SchemaFile
from sqlrel.schema.tables import Link, Schema
from sqlrel.sources.catalog import read_catalog
from tests.datasets import DATA


@dataclass(frozen=True)
class Result:
    name: str
    true_links: set[Link]
    true_keys: dict[str, tuple[str, ...]]
    true_times: dict[str, str | None]
    guessed: Schema
    seconds: float

    @property
    def n_links_right(self) -> int:
        return len(self.true_links & set(self.guessed.links))

    @property
    def n_keys_right(self) -> int:
        return sum(table.key == self.true_keys[table.name] for table in self.guessed.tables)

    @property
    def n_times_right(self) -> int:
        return sum(table.time == self.true_times[table.name] for table in self.guessed.tables)


def measure(folder: Path) -> Result:
    """Discovers a set's Parquet files, which declare nothing, and reads the truth from the table in its ABOUT.md."""
    files = {file.stem: file for part in ("tables", "tasks") for file in sorted((folder / part).glob("*.parquet"))}
    links, keys, times = set(), {}, {}
    for line in (folder / "ABOUT.md").read_text(encoding="utf-8").splitlines():
        cells = [cell.strip() for cell in line.strip("|").split("|")]
        if len(cells) == 6 and cells[0] in files and cells[0] not in keys:
            table, _, key, references, time_column, _ = cells
            keys[table] = () if key == "none" else tuple(key.split(", "))
            times[table] = time_column or None
            for column, parent, to_column in re.findall(r"(\w+) -> (\w+)\((\w+)\)", references):
                links.add(Link(table, (column,), parent, (to_column,)))
    with duckdb.connect() as connection:
        for table, file in files.items():
            connection.read_parquet(str(file)).create(f'"{table}"')
        session = Session(connection)
        declared = read_catalog(session)
        start = time.perf_counter()
        guessed = discover(session, declared, SchemaFile()).schema
    return Result(folder.name, links, keys, times, guessed, time.perf_counter() - start)


def recall_and_precision(results: list[Result]) -> tuple[float, float]:
    n_right = sum(result.n_links_right for result in results)
    n_true, n_guessed = sum(len(r.true_links) for r in results), sum(len(r.guessed.links) for r in results)
    return n_right / n_true, n_right / max(n_guessed, 1)


def main() -> None:
    data = Path(sys.argv[1]) if len(sys.argv) > 1 else DATA
    results = [measure(about.parent) for about in sorted(data.glob("*/ABOUT.md"))]
    if not results:
        sys.exit(f"There are no data sets in {data}. Name their folder, or set SQLREL_DATA.")
    print(f"{'set':16}{'links':>6}{'guessed':>8}{'right':>6}{'tables':>7}{'keys':>5}{'times':>6}{'seconds':>8}")
    for result in results:
        guessed = set(result.guessed.links)
        print(
            f"{result.name:16}{len(result.true_links):6}{len(guessed):8}{result.n_links_right:6}"
            f"{len(result.true_keys):7}{result.n_keys_right:5}{result.n_times_right:6}{result.seconds:8.2f}"
        )
        for link in sorted(result.true_links ^ guessed):
            print(f"    {'wrong' if link in guessed else 'missed'}: {link}")
    print("links: recall {:.1%}, precision {:.1%}".format(*recall_and_precision(results)))


if __name__ == "__main__":
    main()
