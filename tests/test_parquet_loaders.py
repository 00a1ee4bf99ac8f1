"""The loaders of the data sets that come as Parquet files, and their schema files."""

import importlib
import shutil
import tomllib
from pathlib import Path

import duckdb
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from loaders import citeseer
from loaders.parquet import SCHEMAS
from loaders.rawfile import LoadError
from loaders.task_schema import task_schema
from tests.datasets import require
from tests.test_loaders import assert_equals_reference

# The links that DuckDB cannot enforce: they dangle, join two types, or lead to their own table.
UNDECLARED = {
    "retail": set(),
    "travel": {"posts.ParentId", "votes.PostId", "post_links.PostId", "post_links.RelatedPostId"},
    "icu": {"measurement.record_id"},
    "citeseer": set(),
    "nycflights13": {"flights.tailnum", "flights.dest", "flights.origin,time_hour"},
    "retail-demand": set(),
    "bitcoin": set(),
    "effort": set(),
    "housing": set(),
    "inspections": set(),
    "lahman": set(),
}


def joined(columns):
    return columns if isinstance(columns, str) else ",".join(columns)


@pytest.mark.parametrize("name", UNDECLARED)
@pytest.mark.sampled
@pytest.mark.external
def test_the_database_has_every_row_and_key_and_the_links_that_hold(name, tmp_path):
    out = tmp_path / "out.duckdb"
    importlib.import_module(f"loaders.{name.replace('-', '_')}").load(require(name.split("-")[0]), out)
    assert_equals_reference(name, out)
    with duckdb.connect(str(out), read_only=True) as db:
        declared = db.sql(
            "SELECT constraint_type, table_name, constraint_column_names FROM duckdb_constraints()"
        ).fetchall()
    keys, links = (
        {f"{table}.{joined(columns)}" for kind, table, columns in declared if kind == wanted}
        for wanted in ("PRIMARY KEY", "FOREIGN KEY")
    )
    tables = tomllib.loads((SCHEMAS / f"{name}.toml").read_text())["tables"]
    assert keys == {f"{table}.{joined(entry['key'])}" for table, entry in tables.items() if entry.get("key")}
    stated = {f"{table}.{joined(link['columns'])}" for table, entry in tables.items() for link in entry["links"]}
    assert links == stated - UNDECLARED[name]


def rewritten(change):
    return lambda file: pq.write_table(change(pq.read_table(file)), file)


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (Path.unlink, "No such file"),
        (lambda file: file.write_bytes(file.read_bytes()[:-100]), "damaged, or not a Parquet file"),
        (rewritten(lambda rows: rows[1:]), "truncated: 105,164 rows"),
        (rewritten(lambda rows: rows.drop_columns("word")), "expected a column word"),
        (rewritten(lambda rows: pa.concat_tables([rows, rows[:1]])), ".*w1011"),
    ],
    ids=["absent", "cut", "short", "column", "duplicate"],
)
@pytest.mark.external
def test_a_fault_names_its_file_and_leaves_no_database(damage, message, tmp_path):
    (tables := tmp_path / "tables").mkdir()
    for file in require("citeseer").glob("tables/*"):
        shutil.copyfile(file, tables / file.name)
    damage(tables / "content.parquet")
    with pytest.raises(LoadError, match=f"content.parquet: {message}"):
        citeseer.load(tmp_path, tmp_path / "out.duckdb")
    assert list(tmp_path.iterdir()) == [tables]


@pytest.mark.parametrize(
    ("name", "table", "skipped"),
    [
        ("f1", "driver-top3", {"driver-dnf", "driver-position"}),
        ("travel", "closed", {"engagement"}),
        ("nycflights13", "late_arrival", set()),
    ],
)
def test_another_task_changes_the_task_table_and_what_is_skipped_and_nothing_else(name, table, skipped):
    file = SCHEMAS / f"{name}.toml"
    before, after = tomllib.loads(file.read_text()), tomllib.loads(task_schema(file, table))
    assert {each for each, entry in after["tables"].items() if entry.pop("skip", False)} == skipped
    for entry in before["tables"].values():
        entry.pop("skip", None)
    assert after == {"task": before["task"] | {"table": table}, "tables": before["tables"]}


def test_an_unknown_task_table_is_refused():
    with pytest.raises(LoadError, match=r"no table 'spent'; it has .*spend"):
        task_schema(SCHEMAS / "retail.toml", "spent")
