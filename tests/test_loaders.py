import gzip
import importlib
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

import duckdb
import pytest

from loaders import data_folder, financial, trains
from loaders.database import write
from loaders.delimited import read_records
from loaders.prolog import Compound, read_facts
from loaders.rawfile import LoadError, Place
from loaders.table import Table
from tests.datasets import files_of, require

ROOT = Path(__file__).resolve().parents[1]
NAMES = ["mutagenesis", "carcinogenesis", "dsstox", "financial", "trains", "f1"]


def load(name, raw, out):
    options = {"trans": require(name) / "derived" / "trans.asc.gz"} if name == "financial" else {}
    importlib.import_module(f"loaders.{name}").load(raw, out, **options)


def copy_raw(name, tmp_path):
    return Path(shutil.copytree(require(name) / "raw", tmp_path / "raw", copy_function=shutil.copyfile))


def saved(tmp_path, content, name="sample.pl"):
    path = tmp_path / name
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def assert_equals_reference(name, database):
    files = files_of(name)
    with duckdb.connect(str(database), read_only=True) as db:
        assert {row[0] for row in db.sql("SHOW TABLES").fetchall()} == {file.stem for file in files}
        for file in files:
            ours, theirs = f'FROM "{file.stem}"', f"FROM '{file}'"
            columns = [[row[:2] for row in db.sql(f"DESCRIBE {query}").fetchall()] for query in (ours, theirs)]
            assert columns[0] == columns[1], file.stem
            assert db.sql(f"{ours} EXCEPT ALL {theirs} LIMIT 3").fetchall() == [], file.stem
            assert db.sql(f"{theirs} EXCEPT ALL {ours} LIMIT 3").fetchall() == [], file.stem


@pytest.fixture(scope="module", params=NAMES)
def loaded(request, tmp_path_factory):
    out = tmp_path_factory.mktemp(request.param) / "out.duckdb"
    load(request.param, require(request.param) / "raw", out)
    return request.param, out


@pytest.mark.external
def test_output_equals_the_reference_tables(loaded):
    name, out = loaded
    assert_equals_reference(name, out)
    assert list(out.parent.iterdir()) == [out]


@pytest.mark.external
def test_schema_files_state_the_declared_keys_and_links(loaded):
    name, out = loaded
    with duckdb.connect(str(out), read_only=True) as db:
        columns = db.sql("SELECT table_name, column_name FROM information_schema.columns").fetchall()
        constraints = db.sql(
            "SELECT table_name, constraint_type, constraint_column_names, referenced_table FROM duckdb_constraints()"
        ).fetchall()
    keys = {table: names for table, kind, names, _ in constraints if kind == "PRIMARY KEY"}
    links = {(table, *names, parent) for table, kind, names, parent in constraints if kind == "FOREIGN KEY"}
    files = list(ROOT.glob(f"schemas/{name}*.toml"))
    assert files
    for file in files:
        tables = tomllib.loads(file.read_text())["tables"]
        assert set(tables) == {table for table, _ in columns}
        for table, entry in tables.items():
            if entry.get("skip"):
                continue
            assert keys[table] in (entry["key"], [entry["key"]])
            stated = {(table, link["columns"], link["to"]) for link in entry["links"]}
            assert stated == {link for link in links if link[0] == table}
            named = [c for kind in ("categorical", "numeric", "ignore", "symmetric") for c in entry.get(kind, [])]
            assert {(table, column) for column in [*named, entry.get("time")] if column} <= set(columns)


@pytest.mark.parametrize("name", ["trains", "dsstox"])
@pytest.mark.external
def test_crlf_and_a_byte_order_mark_change_nothing(name, tmp_path):
    raw = copy_raw(name, tmp_path)
    for file in raw.iterdir():
        file.write_text(file.read_text(), encoding="utf-8-sig", newline="\r\n")
    load(name, raw, tmp_path / "out.duckdb")
    assert_equals_reference(name, tmp_path / "out.duckdb")


@pytest.mark.parametrize(
    ("name", "file", "old", "new", "message"),
    [
        ("mutagenesis", "atom_bond.pl", "d1_2,c,22,", "d1_2,c,", r"atom_bond.pl:2: expected atm/5 or bond/4"),
        ("mutagenesis", "atom_bond.pl", "d1_2,c,22,", "d1_2,c,2.5,", r"atom_bond.pl:2: atom_type must be a whole"),
        ("mutagenesis", "logp.pl", "3.46", "high", r"logp.pl:1: logp must be a number"),
        ("carcinogenesis", "bonds.pl", "d1_1,d1_2", "d1_1,d1_999", r"bonds.pl:1: atom2_id 'd1_999' matches no row"),
        ("carcinogenesis", "examples.pl", "d107", "d999", r"examples.pl:1: molecule d999 has no atoms"),
        ("carcinogenesis", "ames.pl", "ames(d337).", "", r"ames.pl:\d+: truncated: 141 records"),
        ("dsstox", "EPAFHM.csv", '"C1=CC', '"C(=CC', r"EPAFHM.csv:2: not a valid SMILES"),
        ("dsstox", "EPAFHM.csv", "1.13E-02", "0", r"EPAFHM.csv:2: LC50_mmol must be a positive"),
        ("financial", "account.asc", "930101", "931301", r"account.asc:2: date must be a date"),
        ("financial", "account.asc", "3818;", "576;", r"account.asc:3: a second row of account has the key 576"),
        ("f1", "results.csv", "\n1,18,", "\n1,99999,", r"results.csv:2: raceId 99999 matches no row"),
        ("f1", "races.csv", "2009-03-29", "29/03/2009", r"races.csv:2: date must be a date"),
        ("trains", "trains.pl", "short(car_12)", "short(car_13)", r"trains.pl:\d+: a second length for car_13"),
    ],
)
@pytest.mark.external
def test_a_fault_names_its_file_and_line(name, file, old, new, message, tmp_path):
    raw = copy_raw(name, tmp_path)
    (raw / file).write_text((raw / file).read_text("utf-8").replace(old, new, 1), "utf-8")
    with pytest.raises(LoadError, match=message):
        load(name, raw, tmp_path / "out.duckdb")
    assert list(tmp_path.iterdir()) == [raw]


@pytest.mark.parametrize("file", ["trans.asc", "trans.asc.gz"])
@pytest.mark.external
def test_transactions_are_found_in_the_raw_folder(file, tmp_path):
    raw = copy_raw("financial", tmp_path)
    with pytest.raises(LoadError, match="--trans FILE"):
        financial.load(raw, tmp_path / "out.duckdb")
    text = (
        b'trans_id;account_id;date;type;operation;amount;balance;k_symbol;bank;account\n7;1;950324;"A";"";1;2;" ";;\n'
    )
    saved(raw, gzip.compress(text) if file.endswith(".gz") else text, file)
    financial.load(raw, tmp_path / "out.duckdb")
    with duckdb.connect(str(tmp_path / "out.duckdb")) as db:
        assert db.sql("SELECT trans_id, date::TEXT, k_symbol FROM trans").fetchall() == [(7, "1995-03-24", None)]


def test_the_command_exits_2_with_one_line(tmp_path):
    command = [sys.executable, "-m", "loaders.trains", tmp_path, tmp_path / "out.duckdb"]
    result = subprocess.run(command, cwd=ROOT, capture_output=True, text=True)
    assert result.returncode == 2
    assert result.stderr == f"error: {tmp_path / 'trains.pl'}: No such file or directory\n"


@pytest.mark.external
def test_an_existing_file_is_replaced_only_on_request(tmp_path):
    out = saved(tmp_path, "precious", "out.duckdb")
    with pytest.raises(LoadError, match="--overwrite"):
        trains.load(require("trains") / "raw", out)
    assert out.read_text() == "precious"
    trains.load(require("trains") / "raw", out, overwrite=True)
    assert_equals_reference("trains", out)


def test_a_missing_destination_folder_is_an_error(tmp_path):
    table = Table("t", "id BIGINT", "id")
    table.add(Place(tmp_path, 1), 1)
    with pytest.raises(LoadError, match="cannot write"):
        write([table], tmp_path / "absent" / "out.duckdb")


def test_prolog_facts(tmp_path):
    text = """% a comment.
        :- modeb(*, atm(+drug, #int, 0.5)).
        a(x, -1, 2.5e-1).  b([p, [q], []]). /* two
        lines */ c('It''s 5%',
                   f(y)).
        background((ind(d1, 1.0):-[])).
        flag."""
    assert [(fact.name, fact.args, fact.place.line) for fact in read_facts(saved(tmp_path, text))] == [
        ("a", ("x", -1, 0.25), 3),
        ("b", (["p", ["q"], []],), 3),
        ("c", ("It's 5%", Compound("f", ("y",))), 4),
        ("background", (Compound("ind", ("d1", 1.0)),), 6),
        ("flag", (), 7),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a(1).\nb(1, ", "2: .*truncated"),
        ("a(1).\nb(1)\n", "2: .*truncated"),
        ("a(1)\nb(1).", "1: expected a full stop"),
        ("a(1).\nb(X).", "2: .*found 'X'"),
        ("a(1).\nb(1) :- c.", "2: .*found ':-'"),
        ("a([1, 2).", r"1: expected ',' or '\]'"),
        ("a(1).\n/* open", "2: expected a fact"),
        ("<html>", "1: expected a fact"),
        pytest.param("a(" + "[" * 5000, "1: .*nested too deeply", id="deep"),
        (b"a(1).\nb('\xe9').", "2: not UTF-8"),
    ],
)
def test_malformed_prolog(text, message, tmp_path):
    with pytest.raises(LoadError, match=f"sample.pl:{message}"):
        read_facts(saved(tmp_path, text))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "1: expected a header"),
        ("a;b\n1;2\n", "1: expected a header"),
        ("a,b\n", "1: truncated"),
        ("a,b\n1,2\n3\n", "3: expected 2 fields, found 1"),
        ("a,b\n1,2\n3,4", "3: .*truncated"),
        ('a,b\n1,"2\n3,4\n', "2: malformed"),
    ],
)
def test_malformed_delimited_text(text, message, tmp_path):
    with pytest.raises(LoadError, match=f"sample.csv:{message}"):
        list(read_records(saved(tmp_path, text, "sample.csv"), ["a", "b"]))


def test_truncated_gzip(tmp_path):
    with pytest.raises(LoadError, match="truncated gzip"):
        read_facts(saved(tmp_path, gzip.compress(b"a(1).")[:-5], "sample.pl.gz"))


@pytest.mark.parametrize(("ci", "outcome"), [("", pytest.skip.Exception), ("true", pytest.fail.Exception)])
@pytest.mark.external
def test_absent_data_skips_except_in_ci(ci, outcome, monkeypatch):
    monkeypatch.setenv("CI", ci)
    with pytest.raises(outcome, match="SQLREL_DATA"):
        require("absent")


@pytest.mark.parametrize("name", ["mutagenesis", "financial", "f1"])
@pytest.mark.external
def test_a_prepared_folder_equals_the_reference(name, tmp_path):
    folder, reference = copy_raw(name, tmp_path / name).parent, require(name)
    if name == "financial":
        (folder / "raw").chmod(0o755)
        shutil.copyfile(reference / "derived" / "trans.asc.gz", folder / "raw" / "trans.asc.gz")
    data_folder.prepare(folder)

    def files(root):
        return {file.relative_to(root) for pattern in ("ta*s/*.parquet", "folds.csv") for file in root.glob(pattern)}

    assert files(folder) == files(reference)
    for file in files(folder):
        with duckdb.connect() as db:
            ours, theirs = (db.sql(f"FROM '{root / file}' ORDER BY ALL") for root in (folder, reference))
            assert (ours.columns, ours.dtypes, ours.fetchall()) == (theirs.columns, theirs.dtypes, theirs.fetchall())
    with pytest.raises(LoadError, match="tables exists; delete it"):
        data_folder.prepare(folder)


def test_a_folder_that_cannot_be_prepared_is_left_as_it_was(tmp_path):
    with pytest.raises(LoadError, match="named after its data set"):
        data_folder.prepare(tmp_path)
    (folder := tmp_path / "trains").mkdir()
    with pytest.raises(LoadError, match=r"trains\.pl: No such file"):
        data_folder.prepare(folder)
    assert not list(folder.iterdir())
