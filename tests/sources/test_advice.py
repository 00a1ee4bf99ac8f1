"""Each test draws a message, does what it says, and finds the data read."""

import os
import re
import shutil
import sqlite3
import subprocess
import sys
import warnings
import zipfile
from contextlib import closing
from datetime import date, datetime

import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import sqlrel
from sqlrel import SqlrelError
from sqlrel.schema.file import SchemaFile
from sqlrel.sources import limits
from sqlrel.sources.source import open_source
from tests.sources.copies import connect_quietly, copied, links, schema_file, sqlite_file, values

pytestmark = pytest.mark.filterwarnings("error::sqlrel.errors.SqlrelWarning")

USERS = "user_id,plan\n1,a\n2,b\n"
MOMENT = datetime(2023, 11, 25, 15, 4, 5)


def fill(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        if isinstance(content, dict):
            pq.write_table(pa.table(content), folder / name)
        else:
            (folder / name).write_text(content, encoding="utf-8")
    return folder


def said(*arguments, **options):
    """All that `connect` has to say, as errors, warnings or open questions."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            last = [each.message for each in sqlrel.connect(*arguments, **options).discovery.ambiguities]
        except SqlrelError as error:
            last = [str(error)]
    return "\n".join([*(str(warning.message) for warning in caught), *last])


def rows(db, table="t"):
    return [tuple(row.values()) for row in copied(db, table).to_pylist()]


WORDS = "C3,green\nC14,red\nC9,green\nC2,green\n"
BIRTHS = "id,born\n1,1990-01-31\n2,not available\n3,1991-02-28\n"
BORN = [(1, date(1990, 1, 31)), (2, None), (3, date(1991, 2, 28))]

# The file, the option as the message gives it, the option as it is then written (if that differs), and the rows.
OPTIONS = {
    "no header above words": (
        "t.csv",
        WORDS,
        "header_row .* or to false",
        "header_row = false",
        [("C3", "green"), ("C14", "red"), ("C9", "green"), ("C2", "green")],
    ),
    "names like their values": (
        "t.csv",
        WORDS,
        "header_row to the number",
        "header_row = 1",
        [("C14", "red"), ("C9", "green"), ("C2", "green")],
    ),
    "spaces": (
        "t.txt",
        ' id   name  x \n1 "a  b" 2.5\n',
        'delimiter .*" " for spaces',
        'delimiter = " "',
        [(1, "a  b", 2.5)],
    ),
    "spaces in a csv file": ("t.csv", "id x\n1 2\n", 'delimiter .*" " for spaces', 'delimiter = " "', [(1, 2)]),
    "other marks": ("t.csv", "id::x\n1::a:b\n", 'delimiter .*"::"', 'delimiter = "::"', [(1, "a:b")]),
    "one column": ("t.txt", "full name\nAnn Lee\n", 'delimiter .*"," for none', 'delimiter = ","', [("Ann Lee",)]),
    "backslashes": (
        "t.csv",
        'id,x\n1,"15\\", wide"\n2,"a\\\\"\n3,\\N\n4,"b\\\nc"\n',
        r"escape = '\\'",
        None,
        [(1, '15", wide'), (2, "a\\"), (3, None), (4, "b\nc")],
    ),
    "words among dates": ("t.csv", BIRTHS, "missing = {.*?}", None, BORN),
    "two-digit years": ("t.csv", "id,x\n1,31/01/24\n", "dates = {.*?}", None, [(1, date(2024, 1, 31))]),
    "numbers like dates": (
        "t.csv",
        "id,day\n1,20240131\n",
        "list it under numeric",
        'numeric = ["day"]',
        [(1, 20240131)],
    ),
    "words among numbers": (
        "t.csv",
        "id,x\n1,1\n2,2\n3,few\n",
        r"numeric = \[.*?\]",
        None,
        [(1, 1), (2, 2), (3, None)],
    ),
    "two formats": (
        "t.csv",
        "id,x\n1,2024-01-31\n2,31/01/2024\n3,01/31/2024\n",
        r"text = \[.*?\]",
        None,
        [(1, "2024-01-31"), (2, "31/01/2024"), (3, "01/31/2024")],
    ),
}


@pytest.mark.parametrize("case", OPTIONS)
def test_the_option_that_is_named_reads_the_file(tmp_path, case):
    name, content, advice, option, expected = OPTIONS[case]
    named = re.search(advice, said(fill(tmp_path, {name: content, "users.csv": USERS})))
    assert named
    assert rows(sqlrel.connect(tmp_path, schema_file(tmp_path, f"[tables.t]\n{option or named[0]}"))) == expected


def test_a_header_that_joined_files_repeat_is_still_the_header(tmp_path):
    db = sqlrel.connect(fill(tmp_path, {"t.csv": "a,b\nx,y\n" * 3}))
    assert db.schema.table("t").column_names == ["a", "b"]


@pytest.mark.parametrize(
    "file", [{"t.csv": BIRTHS}, {"t.parquet": {"id": [1, 2, 3], "born": ["1990-01-31", "?!", "1991-02-28"]}}]
)
def test_a_word_that_breaks_a_declared_format_can_be_called_missing(tmp_path, file):
    declared = '[tables.t]\ndates = { born = "%Y-%m-%d" }\n'
    option = re.search("missing = {.*?}", said(fill(tmp_path, file), schema_file(tmp_path, declared)))[0]
    assert rows(sqlrel.connect(tmp_path, schema_file(tmp_path, declared + option))) == BORN


SPELLINGS = [
    *("%Y-%m-%d %H:%M:%S.%f UTC", "%Y-%m-%d %H:%M:%S+00", "%Y-%m-%d %H:%M:%S.0000000 +00:00", "%Y.%m.%d", "%d%b%Y"),
    *("%d-%b-%y", "%d-%b-%y %I.%M.%S.%f %p", "%d%b%Y:%H:%M:%S", "%Y-%m", "%a %b %d %H:%M:%S +0000 %Y", "%Y年%m月%d日"),
    *("%a, %d %b %Y %H:%M:%S GMT", "%Y-%m-%d-%H.%M.%S.%f", "%Y%m%dT%H%M%SZ", "%Y%m%d%H%M%S", "%Y%m"),
    *("%m/%d/%y %H:%M", "%Y-%m-%d %H:%M:%S EST"),
]


def test_a_time_in_any_spelling_is_read_or_names_the_option_that_reads_it(tmp_path):
    forms = {f"t{chr(97 + i)}": form for i, form in enumerate(SPELLINGS)}
    fill(tmp_path, {f"{name}.tsv": f"id\tcreated_at\n1\t{MOMENT.strftime(form)}\n" for name, form in forms.items()})
    advised = {
        name for line in said(tmp_path).splitlines() for name in re.findall(r"^(t\w)\..*dates = { created_at =", line)
    }
    text = "".join(f'tables.{name}.dates = {{ created_at = "{forms[name]}" }}\n' for name in advised)
    (tmp_path / "schema.toml").write_text(text, encoding="utf-8")
    db = sqlrel.connect(tmp_path, tmp_path / "schema.toml")
    for name, form in forms.items():
        [found] = copied(db, name)["created_at"].cast(pa.timestamp("us")).to_pylist()
        assert (db.schema.table(name).time, found) == ("created_at", datetime.strptime(MOMENT.strftime(form), form))


UNREADABLE = {
    "empty": {"t.csv": ""},
    "unlike parts": {"t/a.parquet": {"a": [1]}, "t/b.parquet": {"b": [1]}},
    "Delta": {"t/a.parquet": {"a": [1]}, "t/_delta_log/0.json": "{}"},
    "Hudi": {"t/2024/01/a.parquet": {"a": [1]}, "t/.hoodie/hoodie.properties": ""},
    "Iceberg": {"t/data/a.parquet": {"a": [1]}, "t/metadata/v1.metadata.json": "{}"},
    "too wide": {"t.csv": "a,b,c\n1,2,3\n"},
}


@pytest.mark.parametrize("case", UNREADABLE)
def test_skip_does_without_a_table_that_cannot_be_read(tmp_path, monkeypatch, case):
    monkeypatch.setattr(limits, "MAX_COLUMNS", 2)
    assert "skip = true" in said(fill(tmp_path, {**UNREADABLE[case], "users.csv": USERS}))
    assert sqlrel.connect(tmp_path, schema_file(tmp_path, "tables.t.skip = true")).schema.table_names == ["users"]


def test_skip_brings_a_folder_under_the_limit_on_tables(tmp_path, monkeypatch):
    monkeypatch.setattr(limits, "MAX_TABLES", 1)
    assert "Set skip = true on some" in said(fill(tmp_path, {"t.csv": USERS, "users.csv": USERS}))
    assert sqlrel.connect(tmp_path, schema_file(tmp_path, "tables.t.skip = true")).schema.table_names == ["users"]


def test_other_kinds_of_file_are_named_with_the_way_to_bring_each_in(tmp_path):
    folder = tmp_path / "data"
    files = {"users.csv": USERS, "users.jsonl": '{"a": 1}', "events.json": '{"a": 1}', "ratings.dat": "a::b\n1::2\n"}
    files |= {"ward/visits.csv": USERS, "dump.sql": "CREATE TABLE d (a INT)", "survey.sav": "?"}
    fill(folder, files | {"README": "", "notes.md": "", "docs/map.png": "", ".hidden": ""})
    with zipfile.ZipFile(folder / "more.zip", "w") as archive:
        archive.writestr("more.csv", USERS)
    unread = {each.name: each.advice for each in open_source(folder, {}, SchemaFile(), ()).unread}
    advice = {"dump.sql": "Load the dump", "events.json": "end in .jsonl", "more.zip": "Unpack it"}
    advice |= {"ratings.dat": "end in .csv.*delimiter", "survey.sav": "Export it as CSV", "users.jsonl": "rename one"}
    advice |= {"ward/": "Move its files up.*or connect to it"}
    assert list(unread) == list(advice)
    assert [name for name in advice if not re.search(advice[name], unread[name])] == []
    assert said(folder / "dump.sql").endswith(unread["dump.sql"])

    assert sqlrel.connect(folder / "ward").schema.table_names == ["visits"]
    with closing(sqlite3.connect(tmp_path / "loaded.db")) as connection:
        connection.executescript(files["dump.sql"])
    assert sqlrel.connect(tmp_path / "loaded.db").schema.table_names == ["d"]
    shutil.unpack_archive(folder / "more.zip", folder)
    moves = {"events.json": "events.jsonl", "ratings.dat": "ratings.csv", "users.jsonl": "old.jsonl"}
    for name, new in {**moves, "ward/visits.csv": "visits.csv"}.items():
        (folder / name).rename(folder / new)
    db = sqlrel.connect(folder, schema_file(folder, 'tables.ratings.delimiter = "::"'))
    assert (db.schema.table_names, rows(db, "ratings")) == (
        ["events", "more", "old", "ratings", "users", "visits"],
        [(1, 2)],
    )


@pytest.mark.parametrize(
    ("frame", "advice", "follow", "expected"),
    [
        (pl.LazyFrame({"x": [1]}), "collect", lambda f: f.collect(), [1]),
        (pl.DataFrame({"x": [1]}, {"x": pl.Int128}), "Cast", lambda f: f.cast(pl.Int64), [1]),
        (pd.DataFrame({"x": [1, "2"]}), "pd.to_numeric", lambda f: f.apply(pd.to_numeric), [1, 2]),
        (pd.DataFrame({"x": [1, "a"]}), "astype(str)", lambda f: f.astype(str), ["1", "a"]),
        (
            pd.DataFrame({"x": [MOMENT, date(2024, 1, 2)]}),
            "pd.to_datetime",
            lambda f: f.apply(pd.to_datetime),
            [MOMENT, datetime(2024, 1, 2)],
        ),
        (
            pd.DataFrame({"a": [1], "x": [pd.Period("2024-01")]}),
            "Convert it to a date",
            lambda f: f.assign(x=f.x.dt.start_time),
            [datetime(2024, 1, 1)],
        ),
        (pd.DataFrame({"x": [1], "X": [2]}), "Rename or drop", lambda f: f.drop(columns="X"), [1]),
    ],
)
def test_a_frame_is_read_once_converted_as_told(frame, advice, follow, expected):
    assert advice in said({"t": frame})
    assert values(sqlrel.connect({"t": follow(frame)}), "t", "x") == expected


def test_sqlite_columns_and_links_are_mended_as_told(tmp_path):
    script = """CREATE TABLE p (id INTEGER PRIMARY KEY); INSERT INTO p VALUES (1);
        CREATE TABLE t (boss INT REFERENCES gone, doc TIME, seen DATETIME);
        INSERT INTO t VALUES (1, '9:00', 1704196800);
        CREATE VIEW v AS SELECT CAST(doc AS TEXT) AS doc FROM t"""
    path = sqlite_file(tmp_path, script)
    for advice in ("Give the link in the schema file", 'set numeric = ["seen"]', "in a view", "list it under ignore"):
        assert advice in said(path)
    text = '[tables.t]\nlinks = [{ columns = "boss", to = "p" }]\nnumeric = ["seen"]\nignore = ["doc"]\n[tables.v]'
    settings = schema_file(tmp_path, text)
    assert said(path, settings).count("\n") == 0
    db = connect_quietly(path, settings)
    assert (links(db), rows(db), rows(db, "v")) == (["t(boss) -> p(id)"], [(1, 1704196800)], [("9:00",)])


def test_a_view_stands_in_for_a_table_that_cannot_be_copied(postgres, tmp_path):
    postgres.run("CREATE SCHEMA temp", "CREATE TABLE temp.t AS SELECT 1 AS x", "CREATE VIEW v AS SELECT x FROM temp.t")
    assert re.search("Set skip = true .* through a view", said(postgres.url))
    settings = schema_file(tmp_path, 'tables."temp.t".skip = true')
    assert "Name a view with table=" in said(postgres.url, settings)
    assert rows(sqlrel.connect(postgres.url, settings, table="v"), "v") == [(1,)]


def test_a_name_that_the_terminal_cannot_show_is_written_as_utf_8_to_a_pipe(tmp_path):
    fill(tmp_path, {"Łódź.csv": USERS})
    environment = {**os.environ, "PYTHONIOENCODING": "cp1252"}
    command = [sys.executable, "-m", "sqlrel", "inspect", str(tmp_path)]
    assert "Łódź" in subprocess.run(command, env=environment, capture_output=True, check=True).stdout.decode()


@pytest.mark.parametrize(
    ("advice", "before", "after"),
    [
        ("Add columns to it", 'key = "user_id"\nlinks = []', 'key = ["user_id", "seen"]\nlinks = []'),
        (
            "Link to columns that are unique",
            'links = [{ columns = "user_id", to = "users", to_columns = "team" }]',
            'links = [{ columns = "user_id", to = "users", to_columns = "user_id" }]',
        ),
        (
            "set at_cutoff = true on that link",
            'links = [{ columns = "user_id", to = "users" }]',
            'links = [{ columns = "user_id", to = "users", at_cutoff = true }]',
        ),
    ],
)
def test_keys_and_links_are_mended_as_told(tmp_path, advice, before, after):
    users = "user_id,team,joined\n1,1,2024-01-01\n2,1,2024-01-02\n"
    fill(tmp_path, {"users.csv": users, "t.csv": "user_id,seen,y\n1,2024-01-01,0\n2,2024-01-02,1\n2,2024-01-03,0\n"})

    def complaints(entry):
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always")
            try:
                db = sqlrel.connect(tmp_path, schema_file(tmp_path, f"[tables.t]\n{entry}"))
                sqlrel.Task(db, "t", "y", "seen")
            except SqlrelError as error:
                return str(error)
        return " ".join(str(warning.message) for warning in caught)

    assert advice in complaints(before)
    assert advice not in complaints(after)
