"""What computed columns, versions and implied entities mean to features, to X and to a stored model."""

import pickle
import sqlite3
from contextlib import closing
from datetime import timedelta

import numpy as np
import pandas as pd
import pytest

import sqlrel
from sqlrel.explain.evidence_query import evidence_query
from sqlrel.language.terms import Field, aggregates_in
from sqlrel.schema.tables import Kind
from sqlrel.sql.dialect import DUCKDB
from tests.deployment.agreement import assert_close, by_key
from tests.deployment.engines import Duckdb, Sqlite
from tests.estimators.support import given, small
from tests.searches import SHARE_ALL, configure
from tests.stored.warehouse import START, arrow, features_and_values, make_rows, open_task

pytestmark = pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")


@pytest.fixture(scope="module")
def warehouse(tmp_path_factory):
    rows = make_rows()
    task = open_task(arrow(rows), tmp_path_factory.mktemp("warehouse"))
    return task, rows, *features_and_values(task, rows)


@pytest.mark.parametrize("is_shared", [False, True])
def test_features_are_those_of_the_loops(warehouse, is_shared, tmp_path):
    task, rows, features, expected = warehouse
    paths = tuple({each.path for feature in features for each in aggregates_in(feature) if is_shared})
    model = given(task, *features, long_histories=paths)
    np.testing.assert_allclose(model.feature_values(task.examples()[0]), expected, rtol=1e-9)
    assert all(len(set(values[~np.isnan(values)])) > 1 for values in expected)
    (engine := Duckdb(tmp_path)).load(arrow(rows))
    assert_close(*by_key(engine.query(model.to_sql("duckdb", "features"))), expected)


def test_x_may_hold_the_stored_values_and_a_changed_input_changes_what_is_derived(warehouse):
    task, rows, features, expected = warehouse
    model, stored = given(task, *features), arrow(rows)["sale"]
    for X in (stored, stored.to_pandas()):
        np.testing.assert_allclose(model.feature_values(X), expected, rtol=1e-9)
    changed = task.examples()[0].assign(price=2.5)
    assert list(model.feature_values(changed)[0]) == list(2.5 * changed.quantity)


def test_a_stored_model_needs_no_schema_file_and_runs_where_the_data_is(warehouse, tmp_path):
    task, rows, features, expected = warehouse
    given(task, *features).save(tmp_path / "model.json")
    (engine := Sqlite(tmp_path)).load(arrow(rows))
    with closing(sqlite3.connect(engine.place)) as connection:
        connection.execute("ALTER TABLE sale DROP COLUMN returned")
    model = sqlrel.load(tmp_path / "model.json", sqlrel.connect(engine.place))
    model.create_views(verify=True)
    assert_close(*by_key(engine.query("SELECT * FROM sqlrel_features")), expected)


def test_a_pickled_task_gives_the_same_examples(warehouse):
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(warehouse[0])).examples()[0], warehouse[0].examples()[0])


def test_a_column_derived_from_the_outcome_is_hidden_and_so_are_the_inputs_of_a_derived_target(warehouse):
    task = warehouse[0]
    assert task.problem.outcome == ("gone", "returned")
    assert task.problem.examples.column("gone").kind is Kind.NONE
    other = sqlrel.Task(task.db, target="total > 10")
    assert {"total", "price", "quantity"}.isdisjoint(other.examples()[0])


def test_whatever_is_learned_is_exported_and_blind_to_the_future(warehouse, tmp_path, monkeypatch):
    configure(monkeypatch, **SHARE_ALL)
    task, rows = warehouse[:2]
    X, y = task.examples()[0], np.nansum(warehouse[3] / np.nanstd(warehouse[3], axis=1, keepdims=True), axis=0)
    configure(monkeypatch, charge=1.0, path_share=0.0)  # or so few examples would pay for only one or two features
    model = small("FeatureLearner", task, n_features=40).fit(X, y)
    values = model.feature_values(X)
    assert len(values) > 5
    (engine := Duckdb(tmp_path)).load(arrow(rows))
    assert_close(*by_key(engine.query(model.to_sql("duckdb", "features"))), values)

    day = START + timedelta(days=12)
    past = {name: [row for row in some if row.get("at", START) < day] for name, some in rows.items()}
    past["customer"] = [row for row in rows["customer"] if row["since"] <= day.date()]
    past["flag"] = rows["flag"]
    earlier = given(open_task(arrow(past), tmp_path), *model.features_)
    is_past = (X.sold < day).to_numpy()
    np.testing.assert_allclose(earlier.feature_values(X[is_past]), values[:, is_past], rtol=1e-9, atol=1e-9)


def test_a_derived_column_waits_for_the_dates_that_it_reads(make_db):
    sql = """CREATE TABLE ticket AS SELECT i id, DATE '2024-01-10' opened, DATE '2024-01-08' + i::INT seen, i % 2 y
        FROM range(4) t(i)"""
    _, db = make_db(
        sql, '[tables.ticket]\ntime = "opened"\nderived = { lag = "opened - seen", was_seen = "seen IS NOT NULL" }'
    )
    task = sqlrel.Task(db, "ticket", "y", "opened")
    np.testing.assert_array_equal(
        given(task, Field("lag")).feature_values(task.examples()[0]), [[2, 1, np.nan, np.nan]]
    )


def test_with_no_cutoff_a_link_reaches_the_last_version(warehouse):
    task, rows, features, _ = warehouse
    timeless = sqlrel.Task(task.db, cutoff=False)
    last = {row["customer_id"]: row["tier"] for row in rows["customer"]}
    expected = np.array([[last.get(row["customer_id"]) for row in rows["sale"]]], float)
    np.testing.assert_array_equal(given(timeless, features[1]).feature_values(timeless.examples()[0]), expected)


def test_the_rows_behind_a_feature_hold_its_value(warehouse):
    task, _, features, expected = warehouse
    X = task.all_rows().to_pylist()
    for i in (1, 3, 9):
        row = int(np.nanargmax(expected[i]))
        query = evidence_query(task.problem, DUCKDB, X[row], features[i])
        with task.db.engine.session() as session:
            assert sum(session.fetch(query.select)[query.measure].to_pylist()) == expected[i, row]
