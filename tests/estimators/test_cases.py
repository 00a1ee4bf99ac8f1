"""Inputs that are easy to get wrong, each from a DuckDB file through to exported SQL."""

import duckdb
import numpy as np
import pandas as pd
import pytest

import sqlrel
from sqlrel import SqlrelError, SqlrelWarning, Task
from sqlrel.language.terms import Age, Test
from tests.estimators.support import (
    all_features,
    assert_sql_agrees,
    count_of,
    fitted,
    given,
    run_sql,
    stump,
    warnings_given,
)

LINKED = """
[task]
table = "person"
target = "y"
[tables.person]
key = "id"
[tables.event]
key = []
links = [{ columns = "person_id", to = "person" }]
"""
TIMED = LINKED.replace('target = "y"', 'target = "y"\ncutoff = "day"') + 'time = "day"\n'
PEOPLE = "CREATE TABLE person AS SELECT i AS id, i % 2 = 1 AS y FROM range(30) t(i);"
DATED_PEOPLE = PEOPLE.replace("AS y", "AS y, DATE '2024-03-01' AS day")
EVENTS = ("event", "person_id", False)


def assert_learns(path, db, keys=("id",)):
    """A single tree fits the labels exactly, in Python and in SQL."""
    task = Task(db)
    model, (X, y) = stump(task), task.examples()
    assert model.predict(X).tolist() == y.tolist()
    assert_sql_agrees(model, path, X, list(keys))
    return model


def test_null_keys_and_dangling_links_match_nothing_and_drop_no_example(make_db):
    _, db = make_db(
        """CREATE TABLE person AS FROM (VALUES (1, true), (2, false), (NULL, true)) t(id, y);
        CREATE TABLE event AS FROM (VALUES (1), (NULL), (7), (8)) t(person_id)""",
        LINKED,
    )
    with warnings_given() as texts:
        task = Task(db)
        counts = given(task, count_of(task, EVENTS)).transform(task.examples()[0])
    assert counts.iloc[:, 0].tolist() == [1, 0, 0]
    assert "person(id) is NULL in 1 " in texts[0] and "points at no row in 2 " in texts[1]


def test_a_column_that_is_key_and_link_is_one_to_one(make_db):
    sql = PEOPLE + "CREATE TABLE event AS SELECT id AS person_id, y::INT * 9 AS height FROM person"
    model = assert_learns(*make_db(sql, LINKED.replace("key = []", 'key = "person_id"')))
    assert set(model.transform(pd.DataFrame({"id": [0, 1]})).iloc[:, 0]) == {0, 9}
    assert not {"total", "average", "number", "highest", "lowest"} & set(all_features(model.task).split())


def test_a_link_to_repeated_values_is_refused(make_db):
    _, db = make_db(PEOPLE + "INSERT INTO person VALUES (4, true); CREATE TABLE event AS SELECT 1 person_id", LINKED)
    with pytest.raises(SqlrelError, match=r"event\(person_id\) -> person\(id\).*id = 4"):
        Task(db)


def test_a_composite_key_joins_on_all_columns_and_a_link_table_is_crossed(make_db):
    sql = """
        CREATE TABLE person (a INT, b INT, y BOOL, PRIMARY KEY (a, b));
        CREATE TABLE club (id INT PRIMARY KEY, sport TEXT);
        CREATE TABLE member (a INT, b INT, club INT REFERENCES club, FOREIGN KEY (a, b) REFERENCES person);
        INSERT INTO person SELECT a, b, (a + b) % 2 FROM range(6) s(a), range(6) t(b);
        INSERT INTO club VALUES (0, 'golf'), (1, 'polo');
        INSERT INTO member SELECT a, b, y::INT FROM person"""
    schema = '[task]\ntable = "person"\ntarget = "y"\n[tables.person]\nignore = ["a", "b"]'
    assert "sport" in str(assert_learns(*make_db(sql, schema), keys="ab").features_[0])


def test_two_links_to_one_table_and_a_link_to_itself_are_separate_features(make_db):
    sql = """
        CREATE TABLE team (id INT PRIMARY KEY, strength INT, rival INT REFERENCES team);
        CREATE TABLE game (id INT PRIMARY KEY, home INT REFERENCES team, away INT REFERENCES team, y DOUBLE);
        INSERT INTO team SELECT i, i * 7 % 10, NULL FROM range(5) t(i);
        INSERT INTO team SELECT i, i * 7 % 10, i % 5 FROM range(5, 10) t(i);
        INSERT INTO game SELECT h.id * 10 + a.id, h.id, a.id, h.strength - a.strength
            FROM team h, team a"""
    path, db = make_db(sql)
    task = Task(db, "game", "y")
    model = fitted(task, "FeatureLearner", n_features=6, max_depth=0)
    wordings = list(map(str, model.features_))
    assert len(set(wordings)) == len(wordings) == len(set(model.get_feature_names_out()))
    assert all(any(role in each and "strength" in each for each in wordings) for role in ("home", "away"))
    assert_sql_agrees(model, path, task.examples()[0], ["id"])


@pytest.mark.parametrize(("inclusive", "expected"), [(False, [2, 3, 4]), (True, [2, 4, 5])])
def test_a_row_at_the_cutoff_or_on_a_windows_edge(make_db, inclusive, expected):
    sql = (
        "CREATE TABLE event AS SELECT 0 person_id, DATE '2024-03-01' - i AS day FROM unnest([-1, 0, 1, 7, 8, 15]) t(i)"
    )
    path, db = make_db(DATED_PEOPLE + sql, TIMED)
    task = Task(db, inclusive=inclusive)
    windows = [count_of(task, EVENTS, where=[Test(Age("day"), "within", length)]) for length in (7, 14)]
    model, (X, _) = given(task, *windows, count_of(task, EVENTS)), task.examples()
    assert model.transform(X).iloc[0].tolist() == expected
    assert_sql_agrees(model, path, X, ["id"])


def test_zoned_times_are_instants_wherever_the_query_runs(make_db):
    sql = """
        CREATE TABLE person AS SELECT 0 id, true y, TIMESTAMP '2024-03-01 00:30' AS day;
        CREATE TABLE event AS SELECT 0 person_id, t::TIMESTAMPTZ AS day
        FROM unnest(['2024-03-01 09:00+09', '2024-03-01 09:29+09', '2024-02-29 19:30-05']) t(t)"""
    path, db = make_db(sql, TIMED + 'trusted = ["day"]')
    task = Task(db)
    model, (X, _) = given(task, count_of(task, EVENTS)), task.examples()
    in_tokyo = X.assign(day=X.day.dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo"))
    for rows in (X, in_tokyo, X.assign(day="2024-03-01T09:30+09:00")):
        assert model.transform(rows).iloc[0, 0] == 2
    assert_sql_agrees(model, path, X, ["id"], "SET TimeZone = 'America/Los_Angeles'")


@pytest.mark.parametrize("amounts", [[1, 5, 3], [5, 3, 1], [3, 1, 5]])
def test_rows_tied_for_latest_give_one_answer(make_db, amounts):
    sql = f"CREATE TABLE event AS SELECT 0 person_id, DATE '2024-02-01' AS day, unnest({amounts}) amount"
    path, db = make_db(DATED_PEOPLE + sql, TIMED)
    task = Task(db)
    model, (X, _) = given(task, count_of(task, EVENTS, function="latest", of="amount")), task.examples()
    assert model.transform(X).iloc[0, 0] == 5
    assert_sql_agrees(model, path, X, ["id"])


@pytest.mark.parametrize(
    ("change", "names"),
    [
        ("DELETE FROM event", ["ForestClassifier", "BoostedTreesRegressor"]),
        ("UPDATE event SET day = DATE '2030-01-01'", ["BoostedTreesClassifier", "RuleBoostClassifier"]),
    ],
)
def test_no_visible_rows_give_zero_or_null_and_a_model_that_says_it_learned_nothing(make_db, change, names):
    sql = "CREATE TABLE event AS SELECT id person_id, day - 1 AS day, 3 amount FROM person WHERE y"
    path, db = make_db(DATED_PEOPLE + sql, TIMED)
    task = Task(db)
    X, _ = task.examples()
    model = given(task, *(count_of(task, EVENTS, function=each, of="amount") for each in ("sum", "avg")))
    run_sql(path, change)
    np.testing.assert_array_equal(model.transform(X), [[0, np.nan]] * len(X))
    for name in names:
        with pytest.warns(SqlrelWarning, match="learned nothing"):
            empty = fitted(task, name)
        assert len(set(empty.predict(X))) == 1
        assert_sql_agrees(empty, path, X, ["id"])


@pytest.mark.parametrize("telling", ["'unknown'", "'NULL'", "'NA'", "''", "NULL"])
def test_no_category_is_mistaken_for_a_missing_value(make_db, telling):
    sql = f"""CREATE TABLE person AS SELECT id, word, word IS NOT DISTINCT FROM {telling} AS y
        FROM (SELECT i id, ['unknown', 'NULL', 'NA', '', NULL, 'nan'][i % 6 + 1] word FROM range(36) t(i))"""
    assert_learns(*make_db(sql, '[task]\ntable = "person"\ntarget = "y"'))


@pytest.mark.parametrize(
    "amount",
    [
        "if(y, ['nan', 'inf', '-inf', NULL][id // 2 % 4 + 1]::DOUBLE, 1)",
        "(0.1 + y::INT * 0.1)::FLOAT",
        "(0.1 + y::INT * 0.001)::DECIMAL(30, 10)",
        "(1 + y::INT)::HUGEINT * 80000000000000000000000000000000000000",
        "(1 + y::INT)::UBIGINT * 9000000000000000000",
    ],
)
@pytest.mark.parametrize("is_own", [False, True])
@pytest.mark.sampled
def test_odd_numbers_are_doubles_or_missing(make_db, amount, is_own):
    if is_own:
        sql = f"CREATE OR REPLACE TABLE person AS SELECT *, {amount} amount FROM person;"
        sql += "CREATE TABLE event (person_id INT)"
    else:
        sql = f"CREATE TABLE event AS SELECT id person_id, {amount} amount FROM person, range(3)"
    assert_learns(*make_db(PEOPLE + sql, LINKED))


@pytest.mark.parametrize("kind", ["DATE", "TIMESTAMP", "TIMESTAMPTZ"])
def test_an_infinite_date_is_missing(make_db, kind):
    sql = f"""CREATE TABLE person AS SELECT id, y, DATE '2024-03-01' AS day, due::{kind} due
        FROM (VALUES (0, true, 'infinity'), (1, true, '-infinity'), (2, false, '2024-02-28 00:00+00')) t(id, y, due)"""
    path, db = make_db(sql, '[tables.person]\nkey = "id"\nplanned = ["due"]')
    task = Task(db, "person", "y", "day")
    model, (X, _) = given(task, Age("due")), task.examples()
    np.testing.assert_array_equal(model.transform(X).iloc[:, 0], [np.nan, np.nan, 2])
    assert_sql_agrees(model, path, X, ["id"])


def test_generated_names_are_unique_and_short(make_db):
    long = "a_very_long_name_" * 5
    sql = f"""CREATE TABLE person AS SELECT i prediction, i p_a, i % 2 "{long}1{long}", i % 3 "{long}2{long}",
        ['a', 'A', 'prediction'][1 + (i % 2 + (i % 3 = 0)::INT)] y FROM range(36) t(i)"""
    path, db = make_db(sql, "[tables.person]\nkey = []")
    task = Task(db, "person", "y")
    model = stump(task)
    for what in ("features", "predictions"):
        names = list(run_sql(path, f"SELECT column_name FROM (DESCRIBE {model.to_sql(what=what)})").column_name)
        assert len({name.lower() for name in names}) == len(names) > 4
        assert max(len(name.encode()) for name in names[4:]) <= 63


def test_a_value_on_a_threshold_goes_the_same_way_in_python_and_sql(make_db):
    sql = "CREATE TABLE person AS SELECT i id, (0.1 + i % 2 * 0.2)::DOUBLE x, i % 2 = 1 y FROM range(30) t(i)"
    path, db = make_db(sql, '[task]\ntable = "person"\ntarget = "y"')
    model = assert_learns(path, db)
    threshold = float(model._model.ensemble.trees[0].threshold[0])
    X = pd.DataFrame({"id": [0, 1, 2], "x": [np.nextafter(threshold, 0), threshold, np.nextafter(threshold, 1)]})
    run_sql(
        path,
        "CREATE TABLE edge AS FROM (VALUES "
        + ", ".join(f"({i}, '{x!r}'::DOUBLE)" for i, x in enumerate(X.x))
        + ") t(id, x)",
    )
    assert model.predict(X).tolist() == [False, False, True]
    assert_sql_agrees(model, path, X, ["id"], table="edge")


def test_fits_on_one_connection_leave_nothing_behind_and_see_changed_data():
    connection = duckdb.connect()
    connection.execute("""
        CREATE TABLE person (id INT PRIMARY KEY, y BOOL); INSERT INTO person SELECT i, i % 2 FROM range(30) t(i);
        CREATE TABLE event (person_id INT REFERENCES person, a INT, b INT);
        INSERT INTO event SELECT id, y::INT, 0 FROM person""")
    task = Task(sqlrel.connect(connection), "person", "y")
    X, y = task.examples()
    first = stump(task)
    with pytest.raises(SqlrelError):
        sqlrel.ForestClassifier(task).fit(X.assign(id="x"), y)
    connection.execute("UPDATE event SET a = 0, b = a")
    assert (stump(task).score(X, y), first.score(X, y)) == (1, 0.5)
    assert sorted(connection.sql("SELECT table_name FROM information_schema.tables").fetchall()) == [
        ("event",),
        ("person",),
    ]


@pytest.mark.parametrize(
    ("name", "target", "message"),
    [
        ("ForestClassifier", "id >= 0", "Every label is True"),
        ("RuleBoostClassifier", "id / 7", "Use a regressor"),
        ("BoostedTreesClassifier", "id", "Use a regressor"),
        ("ForestRegressor", "'a' || id", "Use a classifier"),
        ("ForestClassifier", "DATE '2024-01-01' + (id % 2)::INT", "all text, all numbers or all booleans"),
    ],
)
def test_a_target_that_does_not_suit_the_learner_is_refused(make_db, name, target, message):
    with pytest.raises(SqlrelError, match=message):
        fitted(Task(make_db(PEOPLE)[1], "person", target), name)


def test_a_collation_changes_no_feature_in_python_or_in_the_view():
    connection = duckdb.connect()
    connection.execute("""
        CREATE TABLE box (id INT PRIMARY KEY, is_full BOOLEAN);
        CREATE TABLE item (box INT REFERENCES box (id), word VARCHAR COLLATE NOCASE);
        INSERT INTO box SELECT i, i % 2 = 0 FROM range(40) t(i);
        INSERT INTO item SELECT i, unnest([if(i % 2 = 0, 'a', 'A'), 'b', 'c']) FROM range(40) t(i)""")
    task = sqlrel.Task(sqlrel.connect(connection), "box", "is_full")
    X, y = task.examples()
    model = sqlrel.ForestClassifier(task, n_estimators=1, max_features=1.0, bootstrap=False).fit(X, y)
    assert model.predict(X).tolist() == y.tolist()
    assert connection.sql(model.to_sql()).order("id").df()["prediction"].tolist() == y.tolist()
