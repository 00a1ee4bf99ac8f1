"""Recall and precision of guessed links, on the public data sets with nothing declared.

Each set is also tried with an added surrogate key on every table, and with its names in other languages.

Usage: python -m benchmarks.discovery [DATA_FOLDER]
"""

import re
import sys
from dataclasses import dataclass
from pathlib import Path

import duckdb

from benchmarks.languages import LANGUAGES
from sqlrel.discovery.discover import discover
from sqlrel.engines.duckdb import Session
from sqlrel.schema.file import SchemaFile, read_schema_file
from sqlrel.schema.tables import Link, Schema
from sqlrel.sources.catalog import read_catalog
from tests.datasets import DATA

SCHEMAS = Path(__file__).parents[1] / "schemas"

# A language, and the name of a row number to put first in every table.
VARIANTS = [
    ("English", ""),
    ("English", "id"),
    ("English", "{table}_sk"),
    *((language, added) for language in list(LANGUAGES)[1:] for added in ("", "id")),
]


@dataclass(frozen=True)
class Truth:
    links: set[Link]
    keys: dict[str, tuple[str, ...]]
    times: dict[str, str | None]


@dataclass(frozen=True)
class Result:
    name: str
    true_links: set[Link]
    guessed_links: set[Link]  # under their English names
    guessed: Schema


def read_truth(folder: Path) -> Truth:
    """From the table of keys in the set's ABOUT.md, or else from its schema file."""
    about = (folder / "ABOUT.md").read_text(encoding="utf-8")
    truth = Truth(set(), {}, {})
    if listed := re.search(r"\| table \| rows \| primary key .*\n.*\n((?:\|.*\n)+)", about):
        for line in listed[1].splitlines():
            table, _, key, references, time, _ = (cell.strip() for cell in line.strip("|").split("|"))
            truth.keys[table], truth.times[table] = () if key == "none" else tuple(key.split(", ")), time or None
            for columns, parent, to_columns in re.findall(r"(\w[\w, ]*) -> (\w+)\(([\w, ]+)\)", references):
                truth.links.add(Link(table, tuple(columns.split(", ")), parent, tuple(to_columns.split(", "))))
        return truth
    tables = read_schema_file(SCHEMAS / f"{folder.name}.toml").tables
    for table, entry in tables.items():
        truth.keys[table], truth.times[table] = entry.key or (), entry.time or None
        truth.links.update(Link(table, link.columns, link.to, tables[link.to].key) for link in entry.links or ())
    return truth


def measure(folder: Path, language: str = "English", added: str = "") -> Result:
    """Discovers a set's Parquet files, which declare nothing."""
    rename = LANGUAGES[language]
    tables, columns = {}, {}
    with duckdb.connect() as connection:
        for file in sorted([*folder.glob("tables/*.parquet"), *folder.glob("tasks/*.parquet")]):
            rows, table = connection.read_parquet(str(file)), rename(file.stem, True)
            names = {rename(name, False): name for name in rows.columns}
            selected = [f'"{name}" AS "{renamed}"' for renamed, name in names.items()]
            if surrogate := added.format(table=table):
                is_taken = surrogate.casefold() in map(str.casefold, names)
                selected.insert(0, f'row_number() OVER () AS "{"row_" * is_taken}{surrogate}"')
            rows.select(", ".join(selected)).create(f'"{table}"')
            tables[table], columns[table] = file.stem, names
        session = Session(connection)
        guessed = discover(session, read_catalog(session), SchemaFile()).schema

    def in_english(table: str, names: tuple[str, ...]) -> tuple[str, tuple[str, ...]]:
        return tables[table], tuple(columns[table].get(name, name) for name in names)

    links = {Link(*in_english(k.table, k.columns), *in_english(k.to, k.to_columns)) for k in guessed.links}
    return Result(folder.name, read_truth(folder).links, links, guessed)


def recall_and_precision(results: list[Result]) -> tuple[float, float]:
    n_right = sum(len(result.true_links & result.guessed_links) for result in results)
    n_true, n_guessed = sum(len(r.true_links) for r in results), sum(len(r.guessed_links) for r in results)
    return n_right / n_true, n_right / max(n_guessed, 1)


def main() -> None:
    data = Path(sys.argv[1]) if len(sys.argv) > 1 else DATA
    folders = [about.parent for about in sorted(data.glob("*/ABOUT.md"))]
    if not folders:
        sys.exit(f"There are no data sets in {data}. Name their folder, or set SQLREL_DATA.")
    for language, added in VARIANTS:
        results = [measure(folder, language, added) for folder in folders]
        recall, precision = recall_and_precision(results)
        n_links = sum(len(result.true_links) for result in results)
        print(
            f"{language}, added key {added or 'none'}: {n_links} links, recall {recall:.1%}, precision {precision:.1%}"
        )
        for result in results:
            for link in sorted(result.true_links ^ result.guessed_links):
                print(f"    {'missed' if link in result.true_links else 'wrong'} in {result.name}: {link}")


if __name__ == "__main__":
    main()
