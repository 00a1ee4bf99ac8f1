"""Views over entities that recur at several cutoffs: exact on every engine, and with work that follows the data."""

import sqlite3
from contextlib import closing
from datetime import datetime, timedelta

import pyarrow as pa
import pytest

from sqlrel.export.dialects import DIALECTS
from sqlrel.language.terms import Age, Aggregate, Condition, Decay, Field, Literal, Recency, Step, Test
from sqlrel.sql.compile.subquery import has_subquery
from sqlrel.sql.statement import Statement
from tests.deployment.agreement import assert_close, by_key
from tests.deployment.club import SCHEMA, club_tables, club_task, estimator_of, every_function
from tests.deployment.exporting import DATABASES
from tests.extent import IS_FULL

pytestmark = pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")

REVIEWS = SCHEMA.replace('table = "member"', 'table = "review"') + (
    """
[tables.review]
key = ["member", "asked"]
time = false
links = [{ columns = "member", to = "member" }]

[tables.drink]
links = [{ columns = "visit", to = "visit" }]
numeric = ["price"]
"""
)


def reviewed(n_members=8, n_visits=None):
    """The club with four reviews of each member, and drinks that take their visit's time."""
    tables, members = club_tables(), range(n_members)
    born = tables["member"]["born"].take([i % 8 for i in members])
    tables["member"] = pa.table({"id": members, "born": born})
    if n_visits:
        visits = tables["visit"].take([i % 90 for i in range(n_visits)]).set_column(0, "code", [range(n_visits)])
        tables["visit"] = visits.set_column(1, "member", [[i % n_members for i in range(n_visits)]])
    asked = [(member, datetime(2024, 3, 2) + timedelta(days=4.5 * i)) for member in members for i in range(4)]
    review = dict(zip(("member", "asked"), zip(*asked, strict=True), strict=True))
    tables["review"] = pa.table(review | {"stayed": [i % 3 == 0 for i in range(len(asked))]})
    codes = tables["visit"]["code"].to_pylist() * 2
    return tables | {"drink": pa.table({"visit": codes, "price": [i % 7 + 0.1 for i in range(len(codes))]})}


def model_of(task):
    features = every_function(task)
    [link] = task.problem.schema.links_from("drink")
    visits = features[0].clause
    window = Condition(1, Test(Age("came"), "within", 5))
    drinks = Aggregate("avg", (*visits, Literal(Step(link, False))), Field("price"))
    fading = Aggregate("sum", drinks.clause, Decay(window.test.value, 2), 1)
    last_two = Aggregate("latest", visits, Field("paid")).where(Condition(1, Test(Recency(), "<=", 2)))
    spread, kinds = (Aggregate(name, drinks.clause, Field("price")) for name in ("stddev", "count_distinct"))
    since = Aggregate("min", drinks.clause, window.test.value, 1).where(Condition(2, Test(Field("price"), ">", 4)))
    of_drinks = [drinks, drinks.where(window), fading, spread, spread.where(window), kinds, since]
    return estimator_of(task, [*features, *of_drinks, last_two])


@pytest.mark.parametrize("name", [*DATABASES, "clickhouse"])
def test_every_function_equals_python(name, new_database, tmp_path):
    engine, tables = new_database(name), reviewed()
    engine.load(tables)
    model = model_of(club_task(tmp_path, tables, REVIEWS))
    sql = model.to_sql(engine.dialect, "features")
    assert all(part in sql for part in ("visit_numbered", "leaves_last_3", "superseded"))
    assert all(f"drink_{part}" in sql for part in ("subtotals", "firsts", "origin")) and "drink_totals_3" not in sql
    assert_close(*by_key(engine.query(sql), 2), model.feature_values(tables["review"]))
    assert "_history" not in model.to_sql(engine.dialect, "features", cutoff="now")


@pytest.mark.parametrize("name", DATABASES)
def test_a_lone_aggregate_is_one_subquery(name, new_database, tmp_path):
    engine, tables = new_database(name), reviewed()
    engine.load(tables)
    task, short = club_task(tmp_path, tables, REVIEWS), []
    features = [
        each
        for each in model_of(task).features_
        if has_subquery(Statement(task.problem, DIALECTS[engine.dialect]), each)
    ]
    features = features[:: 1 if IS_FULL else 5]
    expected = estimator_of(task, features).feature_values(tables["review"])
    for feature, values in zip(features, expected, strict=True):
        sql = estimator_of(task, [feature]).to_sql(engine.dialect, "features")
        assert_close(*by_key(engine.query(sql), 2), values[None])
        short.append("_keys" not in sql and "GROUP BY" not in sql)
    assert len(short) > 3 and all(short)


def test_sqlite_uses_the_suggested_index_on_text_whatever_its_collation(new_database, tmp_path):
    engine, tables = new_database("sqlite"), reviewed()
    engine.load(tables)
    sql = model_of(club_task(tmp_path, tables, REVIEWS)).to_sql("sqlite", "features")
    for line in (each for each in sql.splitlines() if "CREATE INDEX" in each):
        engine.query(line.lstrip("- "))
    assert any("ix_drink_visit" in step for *_, step in engine.rows(f"EXPLAIN QUERY PLAN {sql}"))


def indexed(engine, folder, n_members):
    engine.load(tables := reviewed(n_members, 10 * n_members))
    model = model_of(club_task(folder, tables, REVIEWS))
    engine.index(view.query for view in model.views(DIALECTS[engine.dialect], "", None, None, None))
    return model.to_sql(engine.dialect, "features")


def sqlite_steps(engine, sql):
    ticks = []
    with closing(sqlite3.connect(engine.place)) as connection:
        connection.execute("ANALYZE")
        connection.set_progress_handler(lambda: ticks.append(1), 1000)
        connection.execute(sql).fetchall()
    return len(ticks)


def mariadb_reads(engine, sql):
    return sum(int(n) for _, n in engine.server.run(sql, "SHOW SESSION STATUS LIKE 'Handler_read%'"))


@pytest.mark.parametrize(("name", "work"), [("sqlite", sqlite_steps), ("mariadb", mariadb_reads)])
def test_four_times_the_entities_take_four_times_the_work(name, work, new_database, tmp_path):
    engines = {n: new_database(name) for n in (60, 240)}
    small, large = (work(engine, indexed(engine, tmp_path, n)) for n, engine in engines.items())
    assert 3 < large / small < 4.5


def test_postgres_reads_only_one_entitys_rows_for_a_filter_on_the_view(new_database, tmp_path):
    engine = new_database("postgres")
    sql = indexed(engine, tmp_path, 2000)

    def rows_read(plan):
        own = (plan["Actual Rows"] + plan.get("Rows Removed by Filter", 0)) * plan["Actual Loops"]
        return own * ("Relation Name" in plan) + sum(map(rows_read, plan.get("Plans", ())))

    [([explained],)] = engine.rows(f"EXPLAIN (ANALYZE, FORMAT JSON) SELECT * FROM ({sql}) AS v WHERE member = 1234")
    assert 30 <= rows_read(explained["Plan"]) < 200
