"""Places where a warehouse's obvious SQL silently gives another value than Python, or fails."""

from datetime import UTC, date, datetime, timedelta

import numpy as np
import pyarrow as pa
import pytest

import sqlrel
from sqlrel.export.dialects import DIALECTS
from sqlrel.language.terms import Age, Attribute, Condition, Day, Field, Recency, Step, Test, TextLength, over
from tests.deployment.agreement import assert_close, assert_predictions, by_key
from tests.deployment.club import estimator_of
from tests.deployment.warehouses import BIGQUERY, BIGQUERY_IN_FULL, TRINO

pytestmark = [pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")]

on_warehouses = pytest.mark.parametrize("engine_name", ["clickhouse", TRINO, BIGQUERY_IN_FULL])
SCHEMA = """
[tables.owner]
key = "id"
links = []
time = false
[tables.event]
key = "id"
time = "at"
links = [{ columns = "owner", to = "owner" }]
"""
LATER = datetime(2030, 1, 1)


def task_on(engine, folder, owner, event, more="", cutoff="asked"):
    """No column has a NULL, so ClickHouse's cannot hold one."""
    owner, event = (pa.table(each) for each in (owner, event))
    tables = {name: rows.append_column("id", [range(len(rows))]) for name, rows in (("owner", owner), ("event", event))}
    engine.load(tables)
    (folder / "schema.toml").write_text(SCHEMA + more)
    return sqlrel.Task(sqlrel.connect(tables, folder / "schema.toml"), "owner", cutoff=cutoff)


def of_events(task, function="count", value=None):
    [link] = task.problem.schema.links
    return over((Step(link, up=False),), function, value and Attribute(0, value))


def assert_gives(engine, task, expected, **scored):
    """`expected` has each feature's value for each owner."""
    model, values = estimator_of(task, list(expected), n_trees=0), np.array(list(expected.values()), float)
    if not scored:
        np.testing.assert_allclose(model.feature_values(task.all_rows()), values, rtol=1e-9)
    assert_close(*by_key(engine.query(model.to_sql(engine.dialect, "features", **scored))), values)


@pytest.mark.parametrize("engine_name", ["clickhouse", TRINO, BIGQUERY])
def test_no_rows_give_null_and_one_row_has_no_deviation(engine, tmp_path):
    """An unmatched LEFT JOIN and the minimum of nothing would be 0, and the variance NaN."""
    task = task_on(engine, tmp_path, {"asked": [LATER] * 2}, {"owner": [0], "at": [datetime(2020, 1, 1)], "x": [5.0]})
    expected = {"min": [5, None], "latest": [5, None], "stddev": [None, None], "sum": [5, 0]}
    assert_gives(engine, task, {of_events(task, name, Field("x")): values for name, values in expected.items()})


@on_warehouses
def test_the_last_rows_of_a_long_history_never_stop_counting(engine, tmp_path):
    """They have no later row, whose time LAG would give as 0."""
    event = {"owner": [0] * 3, "at": [datetime(2020, 1, day) for day in (1, 2, 3)], "x": [1.0, 2.0, 4.0]}
    task = task_on(engine, tmp_path, {"asked": [LATER]}, event)
    total = of_events(task, "sum", Field("x")).where(Condition(0, Test(Recency(), "<=", 2)))
    sql = estimator_of(task, [total], long_histories=(total.path,)).to_sql(engine.dialect, "features")
    assert "lag(" in sql.lower() and engine.rows(sql) == [(0, 6)]


@on_warehouses
def test_a_deviation_far_from_zero_and_a_sum_past_64_bits(engine, tmp_path):
    event = {"owner": [0] * 3, "at": [datetime(2020, 1, 1)] * 3, "x": [1e9 + i for i in range(3)], "n": [2**62] * 3}
    task = task_on(engine, tmp_path, {"asked": [LATER]}, event, 'numeric = ["n"]')
    expected = {of_events(task, "stddev", Field("x")): [1], of_events(task, "sum", Field("n")): [3 * 2.0**62]}
    assert_gives(engine, task, expected)


@pytest.mark.parametrize("engine_name", ["clickhouse"])
def test_the_median_of_many_rows_is_exact(engine, tmp_path):
    n = 100_000
    event = {"owner": [0] * n, "at": [datetime(2020, 1, 1)] * n, "x": np.arange(n, dtype=float)}
    task = task_on(engine, tmp_path, {"asked": [LATER]}, event)
    assert_gives(engine, task, {of_events(task, "median", Field("x")): [49999.5]})


@on_warehouses
def test_length_counts_characters_and_halves_round_away_from_zero(engine, tmp_path):
    event = {"owner": [0], "at": [datetime(2020, 1, 1)], "x": [2.5], "note": ["é😀"]}
    task = task_on(engine, tmp_path, {"asked": [LATER]}, event, 'text = ["note"]\nderived = { whole = "round(x)" }')
    expected = {of_events(task, "max", TextLength(Field("note"))): [2], of_events(task, "max", Field("whole")): [3]}
    assert_gives(engine, task, expected)


@on_warehouses
def test_an_alias_hides_no_column(engine, tmp_path):
    """The age of "at" is not called "at", but its day and the value of "x" keep their columns' names."""
    event = {"owner": [0, 0], "at": [LATER - timedelta(2)] * 2, "x": [1, 2]}
    task = task_on(engine, tmp_path, {"asked": [LATER], "x": [7]}, event, 'derived = { y = "x + 1", z = "x * 2" }')
    sums = {of_events(task, "sum", Field(name)): [total] for name, total in (("x", 3), ("y", 5), ("z", 6))}
    assert_gives(engine, task, sums | {Field("x"): [7], of_events(task, "min", Age("at")): [2]})


@pytest.mark.parametrize("engine_name", ["clickhouse", TRINO, BIGQUERY])
def test_a_time_before_1970_keeps_its_microseconds_in_any_zone(engine, tmp_path):
    moment, tick = datetime(1960, 5, 1, 12, 0, 0, 123456), timedelta(microseconds=1)
    event = {"owner": [0] * 3, "at": [moment - tick, moment, moment + tick]}
    task = task_on(engine, tmp_path, {"asked": [moment, moment + tick]}, event)
    days = (moment - datetime(1970, 1, 1)).days
    assert_gives(engine, task, {of_events(task): [1, 0], of_events(task, "max", Day("at")): [days, None]})
    assert_gives(engine, task, {of_events(task): [2, 0]}, cutoff=moment + tick)


@on_warehouses
def test_a_day_has_24_hours_when_the_clocks_change(engine, tmp_path):
    noon = datetime(2024, 3, 10, 17, tzinfo=UTC)  # in New York, this day has 23 hours
    times = [noon - timedelta(hours=24, minutes=30), noon - timedelta(hours=23, minutes=30)]
    task = task_on(engine, tmp_path, {"seen": [noon]}, {"owner": [0, 0], "at": times}, cutoff="seen - INTERVAL 1 DAY")
    assert_gives(engine, task, {of_events(task): [1]})


@pytest.mark.parametrize("engine_name", ["clickhouse"])
def test_a_narrow_date_does_not_wrap_before_1970(engine, tmp_path):
    owner, event = {"seen": [date(1970, 1, 10)]}, {"owner": [0, 0], "at": [date(1969, 12, 1), date(1970, 1, 5)]}
    task = task_on(engine, tmp_path, owner, event, cutoff="seen - 30")
    engine.query("ALTER TABLE owner MODIFY COLUMN seen Date")
    assert_gives(engine, task, {of_events(task): [1]})


@pytest.mark.parametrize("engine_name", ["clickhouse"])
def test_a_query_runs_a_step_with_several_readers_once(engine, tmp_path):
    task = task_on(engine, tmp_path, {"asked": [LATER]}, {"owner": [0], "at": [datetime(2020, 1, 1)], "x": [5.0]})
    query = estimator_of(task, [of_events(task, "sum", Field("x"))]).to_sql(engine.dialect)
    plan = [line for (line,) in engine.rows(f"EXPLAIN {query}")]
    assert sum(f"ReadFromMergeTree ({engine.name}.owner)" in line for line in plan) == 1


@pytest.mark.parametrize("engine_name", [TRINO])
def test_a_join_by_keys_that_may_be_null_does_not_compare_all_pairs(engine, tmp_path):
    event = {"owner": [0] * 3, "at": [datetime(2020, 1, 1)] * 3, "x": [5.0, 1.0, 2.0]}
    task = task_on(engine, tmp_path, {"asked": [LATER]}, event)
    assert_gives(engine, task, {(median := of_events(task, "median", Field("x"))): [2]})
    [(plan,)] = engine.rows(f"EXPLAIN {estimator_of(task, [median]).to_sql(engine.dialect)}")
    joins = [line for line in plan.splitlines() if "Join[" in line]
    assert len(joins) > 2
    assert all("criteria = " in line for line in joins), joins


@pytest.mark.parametrize("engine_name", ["clickhouse", TRINO])
def test_all_the_steps_and_parts_of_a_view_have_one_now(engine, tmp_path, monkeypatch):
    """If they had not, the aggregates would be joined back to no row."""
    moment = datetime(2020, 1, 1, tzinfo=UTC)
    task = task_on(engine, tmp_path, {"asked": [moment]}, {"owner": [0, 0], "at": [moment] * 2, "x": [1.0, 3.0]})
    model = estimator_of(
        task, [of_events(task, name, Field("x")) for name in ("sum", "median", "min", "stddev")], n_trees=0
    )
    monkeypatch.setattr(DIALECTS[engine.dialect], "max_view_bytes", 3500)
    model.create_views(**engine.target, cutoff="now")
    assert engine.rows("SELECT * FROM sqlrel_features") == [(0, 4, 2, 1, pytest.approx(2**0.5))]
    assert len(engine.rows(DIALECTS[engine.dialect].our_views(None))) > 2


@pytest.mark.full
@pytest.mark.parametrize("engine_name", ["clickhouse", TRINO])
def test_more_trees_than_one_statement_or_one_java_method_holds(engine):
    engine.load(tables := {"item": pa.table({"id": range(9), "x": np.random.default_rng(0).normal(size=9)})})
    task = sqlrel.Task(sqlrel.connect(tables), "item")
    model = estimator_of(task, [Field("x")], n_trees=200, depth=5)
    assert len(model.to_sql(engine.dialect)) > 262_144
    model.create_views(**engine.target)
    found = by_key(engine.query("SELECT * FROM sqlrel_predictions"))
    assert_predictions(*found, model.fitted_model(), model.feature_values(task.all_rows()))
