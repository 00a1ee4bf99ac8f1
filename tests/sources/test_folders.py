"""Which tables a folder of files gives."""

import zipfile
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import sqlrel
from sqlrel import progress
from sqlrel.errors import SqlrelError, SqlrelWarning
from sqlrel.sources.tabular import is_tabular
from tests.datasets import require
from tests.sources.tabular import read_tables

TABLE = "id,x\n1,2\n"


def fill(folder, files):
    for name, text in files.items():
        (folder / name).write_text(text, encoding="utf-8")
    return folder


def test_is_tabular(tmp_path):
    assert all(map(is_tabular, [tmp_path, Path("a.CSV"), Path("a.asc.gz"), Path("a.parquet"), Path("a.xlsx")]))
    assert not any(map(is_tabular, [Path("a.duckdb"), Path("a.sqlite"), Path("a.gz"), Path("csv")]))


def test_a_table_per_file_with_progress(tmp_path):
    names = ["a.CSV", "it's *.tsv", "v1.2.txt", "cafe\u0301.asc", ".hidden.csv", "notes.md"]
    steps = []
    with progress.listening(lambda *step: steps.append(step)):
        assert set(read_tables(fill(tmp_path, dict.fromkeys(names, TABLE)))) == {"a", "it's *", "v1.2", "café"}
    assert [(done, total) for stage, done, total in steps if stage == "Reading tables"] == [(n, 4) for n in range(5)]


def test_prose_is_left_out_by_name(tmp_path):
    fill(tmp_path, {"a.csv": TABLE, "README.txt": "Our data.\nAsk Ann, or Bob.\nThanks.\n"})
    with pytest.warns(SqlrelWarning, match=r"README\.txt is left out"):
        assert set(read_tables(tmp_path)) == {"a"}


def test_two_files_for_one_table_are_refused(tmp_path):
    with pytest.raises(SqlrelError, match=r"Sale\.tsv and .*sale\.csv would both be table 'sale'"):
        read_tables(fill(tmp_path, {"sale.csv": TABLE, "Sale.tsv": TABLE}))


def test_a_folder_without_tables_is_refused(tmp_path):
    with pytest.raises(SqlrelError, match="holds no tables"):
        read_tables(fill(tmp_path, {"notes.md": "x"}))


def test_the_faults_of_all_files_are_reported_together(tmp_path):
    with pytest.raises(SqlrelError, match=r"a\.csv: it is empty.*\n.*b\.csv: column 'day'"):
        read_tables(fill(tmp_path, {"a.csv": "", "b.csv": "id,day\n1,01/02/2024\n"}))


def test_connect_follows_the_schema_file_and_reads_no_skipped_table(tmp_path):
    schema = '[tables.Broken]\nskip = true\n[tables.SALE]\ntime = "day"\ndates = { day = "%d/%m/%Y" }\n'
    fill(tmp_path, {"sale.csv": "id,day\n1,01/02/2024\n", "broken.parquet": "?", "schema.toml": schema})
    [table] = sqlrel.connect(tmp_path, tmp_path / "schema.toml").schema.tables
    assert (table.name, table.time, table.column("day").type) == ("sale", "day", "date")


def types_of(table, names):
    return [table.types[name] for name in names.split()]


@pytest.mark.filterwarnings("ignore::sqlrel.errors.SqlrelWarning")
@pytest.mark.external
def test_financial_as_published(tmp_path):
    data = require("financial")
    for file in [*data.glob("raw/*.asc"), data / "derived" / "trans.asc.gz"]:
        (tmp_path / file.name).symlink_to(file)
    tables = read_tables(tmp_path)
    prepared = {file.stem: pq.read_table(file) for file in data.glob("tables/*.parquet")}
    assert {name: len(t.rows) for name, t in tables.items()} == {name: len(t) for name, t in prepared.items()}
    assert types_of(tables["district"], "A1 A2 A12 A15") == ["BIGINT", "VARCHAR", "DOUBLE", "BIGINT"]
    for name, column in [("district", "A12"), ("district", "A15"), ("trans", "balance"), ("loan", "payments")]:
        assert sorted(tables[name].column(column), key=str) == sorted(prepared[name][column].to_pylist(), key=str)


@pytest.mark.filterwarnings("ignore::sqlrel.errors.SqlrelWarning")
@pytest.mark.external
def test_formula_one_as_published():
    data = require("f1")
    tables = read_tables(data / "raw")
    counts = {file.stem: pq.read_metadata(file).num_rows for file in data.glob("tables/*.parquet")}
    assert {name: len(table.rows) for name, table in tables.items()} == counts
    assert types_of(tables["results"], "position milliseconds rank") == ["BIGINT"] * 3
    assert types_of(tables["results"], "points fastestLapSpeed positionText") == ["DOUBLE", "DOUBLE", "VARCHAR"]
    assert tables["results"].column("fastestLapSpeed")[0] == 218.3
    assert types_of(tables["races"], "date sprint_date") == ["DATE", "DATE"]


def zip_of(file, files):
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return file


@pytest.mark.parametrize("folder", ["", "export/2024/"])
def test_a_zipped_folder_is_read_as_the_folder(tmp_path, folder, no_leftovers):
    files = {f"{folder}a.csv": TABLE, f"{folder}b.jsonl": '{"id": 1, "x": 2}', f"__MACOSX/{folder}._a.csv": "\0"}
    tables = read_tables(zip_of(tmp_path / "shop.ZIP", files))
    assert {name: table.rows for name, table in tables.items()} == {"a": [(1, 2)], "b": [(1, 2)]}


def test_a_fault_in_a_zip_is_named_by_its_place_there(tmp_path, no_leftovers):
    file = zip_of(tmp_path / "shop.zip", {"export/a.csv": ""})
    with pytest.raises(SqlrelError, match=r"shop\.zip.export.a\.csv: it is empty"):
        read_tables(file)
    whole = file.read_bytes()
    file.write_bytes(whole[:-9])
    with pytest.raises(SqlrelError, match=r"shop\.zip: it is cut short"):
        read_tables(file)
    flags = whole.index(b"PK\x01\x02") + 8
    file.write_bytes(whole[:flags] + b"\x01" + whole[flags + 1 :])
    with pytest.raises(SqlrelError, match=r"shop\.zip: it has a password"):
        read_tables(file)
