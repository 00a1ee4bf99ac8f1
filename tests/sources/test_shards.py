"""Tables that are named for periods, and hold the same kind of rows, are one table."""

import random
import sqlite3
from contextlib import closing
from datetime import date, datetime, timedelta
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import sqlrel
from tests.sources.test_nested import rows_of

pytestmark = pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")
START = date(2024, 1, 1)


def visits(n_days):
    """By day. Visitors on a mobile come back far more often."""
    days = {}
    for day in range(n_days):
        rng, at = random.Random(day), datetime(2024, 1, 1, 12) + timedelta(day)
        days[at.date()] = [
            {
                "event_timestamp": int((at - datetime(1970, 1, 1)).total_seconds() + user) * 10**6,
                "visitor_id": f"v{user}",
                "device": {"category": "mobile" if user % 2 else "desktop"},
                "params": [{"key": "page", "value": rng.randint(1, 9)}],
            }
            for user in range(120)
            if rng.random() < (0.5 if user % 2 else 0.04)
        ]
    return days


def as_tables(path, days):
    with duckdb.connect(path.with_suffix(".duckdb")) as connection:
        for day, rows in days.items():
            connection.from_arrow(pa.Table.from_pylist(rows)).create(f"events_{day:%Y%m%d}")
    return path.with_suffix(".duckdb")


def as_files(folder, days):
    folder.mkdir()
    for day, rows in days.items():
        pq.write_table(pa.Table.from_pylist(rows), folder / f"events_{day:%Y%m%d}.parquet")
    return folder


def sales(first, n=12):
    return pd.DataFrame({"sale_id": range(first, first + n), "amount": [first + i % 5 for i in range(n)]})


@pytest.mark.parametrize("write_days", [as_files, as_tables])
@pytest.mark.sampled
def test_a_model_of_daily_shards_scores_data_with_more_of_them(write_days, tmp_path):
    db = sqlrel.connect(first := write_days(tmp_path / "old", visits(24)))
    assert [name for name in db.schema.table_names if name.startswith("events")] == ["events", "events_params"]
    assert db.schema.table("events").time == "event_timestamp"
    task = sqlrel.Task(db, "visitor", "count(events.*) = 0", horizon="5 days")
    X, y = task.examples()
    model = sqlrel.BoostedTreesClassifier(task).fit(X, y)
    assert (model.predict(X) == y).mean() > 0.8
    model.save(tmp_path / "model.json")

    more = visits(30)
    whole = {"events": pa.Table.from_pylist([row for rows in more.values() for row in rows])}
    sources = (write_days(tmp_path / "new", more), whole, first)
    later = X.assign(**{task.cutoff: pd.Timestamp("2024-01-31")})
    new, same, old = (sqlrel.load(tmp_path / "model.json", sqlrel.connect(s)).predict_proba(later) for s in sources)
    np.testing.assert_array_equal(new, same)
    assert (new != old).any()
    alone = sqlrel.connect(write_days(tmp_path / "one", {START: more[START]}))
    assert len(sqlrel.load(tmp_path / "model.json", alone).predict(later)) == len(X)


@pytest.mark.parametrize(
    ("suffixes", "days"),
    [
        (("_20240105", "_20240106"), ("2024-01-05", "2024-01-06")),
        (("_2024_01_05", "_2024_01_07"), ("2024-01-05", "2024-01-07")),
        ((" 2024-01", " 2024-02"), ("2024-01-31", "2024-02-29")),
        (("202312", "202401"), ("2023-12-31", "2024-01-31")),
        (("_2023", "_2024"), ("2023-12-31", "2024-12-31")),
    ],
)
@pytest.mark.parametrize("kind", ["csv", "sqlite"])
def test_rows_without_a_date_are_dated_by_the_end_of_their_shard(suffixes, days, kind, tmp_path):
    frames = {f"vente{suffixes[0]}": sales(0), f"vente{suffixes[1]}": sales(100).assign(rabais=0.5)}
    with closing(sqlite3.connect(tmp_path / "db")) as connection:
        for name, frame in frames.items():
            frame.to_sql(name, connection, index=False)
            frame.to_csv(tmp_path / f"{name}.csv", index=False)
    settings = {"tables": {"vente": {"categorical": ["amount"]}}}
    db = sqlrel.connect(tmp_path / "db" if kind == "sqlite" else tmp_path, schema=settings, table="vente")
    assert db.schema.table_names == ["vente"] and db.schema.table("vente").time == "shard_date"
    first, second = map(date.fromisoformat, days)
    assert rows_of(db, "vente", "shard_date", "rabais") == [(first, None)] * 12 + [(second, 0.5)] * 12


def test_files_get_the_types_and_options_of_one_file(tmp_path):
    (tmp_path / "t_2024_01.csv").write_text("n::code::note\n1::007::\n")
    (tmp_path / "t_2024_02.csv").write_text("n::code::note\n2.5::12::3\n")
    db = sqlrel.connect(tmp_path, schema={"tables": {"t": {"delimiter": "::"}}})
    assert rows_of(db, "t", "n", "code", "note") == [(1, "007", None), (2.5, "12", 3)]


@pytest.mark.parametrize(
    "names",
    [
        ("address_1", "address_2"),
        ("top_2000",),
        ("top_1000", "top_2000"),
        ("top_100", "top_2000", "top_2001"),
        ("model_2000", "model_2020"),
        ("sale", "sale_20240101", "sale_20240201"),
        ("sale_2024", "sale_202401"),
        ("part_20241301", "part_20241302"),
    ],
)
def test_tables_that_only_look_alike_stay_apart(names):
    frames = {name: sales(100 * i) for i, name in enumerate(names)}
    assert sqlrel.connect(frames).schema.table_names == sorted(names)


def test_other_columns_keep_tables_apart_and_so_does_naming_one():
    frames = {"t_2023": sales(0), "t_2024": sales(100)}
    other = sqlrel.connect({**frames, "t_2024": sales(100).rename(columns={"amount": "height"})})
    assert other.schema.table_names == list(frames)
    db = sqlrel.connect(frames)
    assert db.schema.table_names == ["t"]
    assert len(sqlrel.Task(db, "t_2024", "amount").examples()[0]) == 12


def snapshots(**more):
    accounts = pd.DataFrame({"account_id": range(40), "user_id": [i // 2 for i in range(40)], "plan": ["a", "b"] * 20})
    return {
        f"accounts_2024010{day}": accounts.assign(balance=accounts.account_id * day % 7, **more) for day in (1, 2, 3)
    }


def test_snapshots_count_once():
    users = pd.DataFrame({"user_id": range(20), "as_of": date(2024, 1, 9), "churned": [0, 1] * 10})
    with pytest.warns(sqlrel.SqlrelWarning, match="repeat the same account_id, so they are read as versions"):
        db = sqlrel.connect({"users": users, **snapshots()})
    task = sqlrel.Task(db, "users", "churned", cutoff="as_of", where="count(accounts.*) = 2")
    assert len(task.examples()[0]) == 20


def test_snapshots_with_no_key_stay_apart():
    rows = pd.DataFrame({"a": [i // 5 for i in range(25)], "b": [i % 5 for i in range(25)]})
    with pytest.warns(sqlrel.SqlrelWarning, match="repeat each other's rows"):
        assert len(sqlrel.connect({"t_20240101": rows, "t_20240102": rows}).schema.tables) == 2


def test_rows_that_are_numbered_anew_each_day_are_no_snapshots():
    rng = np.random.default_rng(0)
    frames = {f"t_2024010{d}": pd.DataFrame({"n": range(30), "amount": rng.integers(0, 50, 30)}) for d in (1, 2)}
    assert sqlrel.connect(frames).schema.table("t").versions is None


def test_a_stored_model_of_shards_and_nested_values_gives_what_it_gave():
    samples = Path(__file__).parents[1] / "samples"
    with duckdb.connect() as connection:
        connection.execute((samples / "database-v4-nested.sql").read_text())
        model = sqlrel.load(samples / "model-v4-nested.json", sqlrel.connect(connection))
        X = pd.DataFrame(
            {"visitor_id": list("abab"), "cutoff": pd.to_datetime(["2024-02-29"] * 2 + ["2024-03-01"] * 2)}
        )
        assert model.transform(X).to_numpy().tolist() == [[5, 1, 0], [0, 0, 0], [15, 1, 40], [1, 0, 15]]


def test_dates_and_keys_count_inside_documents():
    def wrapped(frame):
        return pd.DataFrame({"_row": frame.to_json(orient="records", lines=True).splitlines()})

    dated = {f"t_20240{m}": wrapped(sales(100 * m).assign(created_at=f"2024-0{m}-15")) for m in (1, 2)}
    assert sqlrel.connect(dated).schema.table("t").time == "created_at"
    repeated = sqlrel.connect({name: wrapped(frame) for name, frame in snapshots().items()})
    assert repeated.schema.table("accounts").versions.of == ("account_id",)
