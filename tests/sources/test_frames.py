import gc
import pickle
from datetime import date, datetime

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import sqlrel
from sqlrel import SqlrelError, SqlrelWarning
from tests.sources.copies import copied, sqlite_file, values

ROWS = {
    "id": [1, 2],
    "the amount": [0.5, None],
    "kind": ["NA", None],
    "open": [True, False],
    "day": [date(2024, 1, 2), None],
    "at": [datetime(2024, 1, 2, 12), None],
}


@pytest.mark.parametrize("make", [pd.DataFrame, pl.DataFrame, pa.table, lambda rows: pa.table(rows).to_reader()])
def test_every_kind_of_frame_gives_the_same_table(make):
    db = sqlrel.connect({"a.b": make(ROWS)})
    assert " ".join(c.type for c in db.schema.table("a.b").columns) == "integer real text boolean date timestamp"
    assert copied(pickle.loads(pickle.dumps(db)), "a.b").to_pydict() == ROWS


@pytest.mark.parametrize(
    ("frame", "kind", "expected"),
    [
        (pd.DataFrame({"x": pd.Categorical(["b", None])}), "text", ["b", None]),
        (pd.DataFrame({"x": pd.Categorical([3, 4])}), "integer", [3, 4]),
        (pl.DataFrame({"x": ["b", None]}, schema={"x": pl.Categorical}), "text", ["b", None]),
        (pd.DataFrame({"x": pd.array([2**62 + 1, None], "Int64")}), "integer", [2**62 + 1, None]),
        (pd.DataFrame({"x": np.array([0.5], "float16")}), "real", [0.5]),
        (pd.DataFrame({"x": pd.cut([1, 5], [0, 2])}), "text", ["(0, 2]", None]),
        (pd.DataFrame({"x": [None]}), "text", [None]),
        (pd.DataFrame({"x": [[1]]}), "other", [[1]]),
        (pd.DataFrame({0: [1]}, index=pd.Index([7], name="x")), "integer", [7]),
    ],
)
def test_column_types(frame, kind, expected):
    db = sqlrel.connect({"t": frame})
    assert (db.schema.table("t").column("x").type, values(db, "t", "x")) == (kind, expected)


def test_the_frame_may_change_after_connecting():
    frame = pd.DataFrame({"x": [1, 2]}, index=[5, 9])
    db = sqlrel.connect({"t": frame})
    frame.loc[5, "x"] = 100
    assert copied(db, "t").to_pydict() == {"x": [1, 2]}


def test_a_period_is_not_taken_for_a_number():
    frame = pd.DataFrame({"id": [1], "month": pd.period_range("2024-01", periods=1, freq="M")})
    with pytest.warns(SqlrelWarning, match=r"t.month \(pandas.period\) is left out"):
        assert sqlrel.connect({"t": frame}).schema.table("t").column_names == ["id"]


@pytest.mark.parametrize(
    ("frames", "message"),
    [
        ({}, "no frames"),
        ({1: pd.DataFrame(ROWS)}, "keys must be table names"),
        ({"t": ROWS}, "'t' is a dict"),
        ({"t": pd.Series([1])}, "'t' is a Series"),
        ({"t": pl.LazyFrame(ROWS)}, "collect"),
        ({"t": pl.DataFrame({"x": [1]}, schema={"x": pl.Int128})}, "Cannot read table 't'"),
        ({"t": pd.DataFrame()}, "at least one column"),
        ({"t": pd.DataFrame({"a": [1], "A": [2]})}, "2 columns named 'a'"),
        ({"t": pd.DataFrame(ROWS), "T": pd.DataFrame(ROWS)}, "'t' and 'T' apart"),
        ({"t": pd.DataFrame({"x": [1, "a"]})}, r"t.x holds values \(int, str\)"),
        ({"t": pd.DataFrame({"x": [date(2024, 1, 2), datetime(2024, 1, 2, 12)]})}, "t.x mixes dates"),
        ({"t": pd.DataFrame(np.zeros((1, 5001)))}, "5,001 columns, and the limit is 5,000"),
        (pd.DataFrame(ROWS), "frames by name"),
    ],
)
def test_bad_frames_are_refused(frames, message, no_leftovers):
    with pytest.raises(SqlrelError, match=message):
        sqlrel.connect(frames)


def test_a_copy_larger_than_memory_spills_and_is_cleaned_up(tmp_path, no_leftovers):
    script = """CREATE TABLE t (x TEXT, a, b, c, d, e, f, g, h, i);
        WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < 100000)
        INSERT INTO t (x) SELECT hex(randomblob(400)) FROM n"""
    db = sqlrel.connect(sqlite_file(tmp_path, script), memory_limit="128MB", threads=1)
    assert any(path.is_file() for path in no_leftovers.rglob("*"))
    assert copied(db, "t").num_rows == 100000
    del db
    gc.collect()


def test_a_bad_memory_limit(no_leftovers):
    with pytest.raises(SqlrelError, match=r'memory_limit \(such as "4GB"'):
        sqlrel.connect({"t": pa.table(ROWS)}, memory_limit="lots")


def test_a_duckdb_file_may_have_a_schema_named_source(tmp_path, no_leftovers):
    with duckdb.connect(tmp_path / "a.db") as connection:
        connection.execute("CREATE SCHEMA source; CREATE TABLE source.t AS SELECT 1 AS x")
    assert values(sqlrel.connect(tmp_path / "a.db"), "source.t", "x") == [1]
