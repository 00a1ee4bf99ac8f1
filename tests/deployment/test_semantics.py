"""Every function, type of time and way of choosing rows, on every engine."""

from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import pyarrow as pa
import pytest

import sqlrel
from sqlrel.language.terms import over
from sqlrel.models.model import Ensemble, Output
from tests.deployment.agreement import assert_close, assert_features_agree, assert_predictions, by_key
from tests.deployment.club import club_on, club_tables, club_task, estimator_of, every_function, few_features

pytestmark = pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")

TIME_TYPES = {"zoned": pa.timestamp("us", "Asia/Kolkata"), "naive": pa.timestamp("us"), "date": pa.date32()}


def at(rows, moment):
    return rows.set_column(1, "asked", pa.array([moment] * len(rows)).cast(rows["asked"].type, safe=False))


@pytest.mark.parametrize("kind", TIME_TYPES)
def test_every_function_at_stored_given_and_present_cutoffs(engine, tmp_path, kind):
    model = club_on(engine, tmp_path, cutoff_type=TIME_TYPES[kind])
    assert_features_agree(engine, model)

    task, rows = model.task, model.task.all_rows()
    model = estimator_of(task, [*few_features(task), *every_function(task)[-6:-1]])
    assert_features_agree(engine, model, at(rows, datetime(2024, 3, 10, 2, 30)), cutoff="2024-03-09T21:30-05:00")

    model = estimator_of(task, few_features(task))
    before = model.feature_values(at(rows, datetime.now(UTC)))
    _, found = by_key(engine.query(model.to_sql(engine.dialect, "features", cutoff="now")))
    after = model.feature_values(at(rows, datetime.now(UTC)))
    values, slack = np.array([row[1:] for row in found], float).T, 1e-7  # SQLite's clock stops at milliseconds
    ahead = (engine.dialect == "clickhouse") / 86400  # its now is the next whole second
    assert before[0].sum() > 50 and (values[0] == before[0]).all()
    assert (before[-1] - slack <= values[-1]).all() and (values[-1] <= after[-1] + slack + ahead).all()


def test_another_table_with_its_own_cutoff_column_and_a_null_in_it(engine, tmp_path):
    tables = club_tables()
    members = tables["member"]
    days = pa.array([None, *members["asked"].cast(pa.timestamp("us")).cast(pa.date32(), safe=False).to_pylist()[1:]])
    tables["due"] = pa.table({"id": members["id"], "born": members["born"], "day": days})
    engine.load(tables)
    task = club_task(tmp_path, tables)
    model = estimator_of(task, few_features(task))
    rows = tables["due"].rename_columns(["id", "born", "asked"]).slice(1)
    names, found = by_key(engine.query(model.to_sql(engine.dialect, table="due", cutoff="day")))
    assert found[0] == (0, None, None, None)
    assert_predictions(names, found[1:], model.fitted_model(), model.feature_values(rows))


def test_one_entity_by_parameter(engine, tmp_path):
    model = club_on(engine, tmp_path, few_features)
    values = model.feature_values(model.task.all_rows())[:, [4]]
    assert_predictions(*engine.query(model.to_entity_sql(engine.dialect), 4), model.fitted_model(), values)
    assert_close(*engine.query(model.to_entity_sql(engine.dialect, "features"), 4), values)


def test_a_model_that_learned_nothing(engine, tmp_path):
    model = club_on(engine, tmp_path, few_features)
    model.adopt(replace(model.fitted_model(), ensemble=Ensemble((), (), base=(1.0,), output=Output.LOGISTIC)))
    assert_predictions(*engine.query(model.to_sql(engine.dialect)), model.fitted_model(), np.empty((0, 8)))
    assert sorted(engine.rows(model.to_sql(engine.dialect, "features"))) == [(i,) for i in range(8)]
    assert "learned nothing" in model.to_sql(engine.dialect)


def test_the_sql_says_what_it_computes(tmp_path):
    task = club_task(tmp_path, club_tables())
    model = estimator_of(task, few_features(task))
    lines = [line.strip() for line in model.to_sql("postgres", "features").splitlines()]
    assert "stayed" in lines[0] and "-- Reads member, visit." in lines
    assert '--   CREATE INDEX "ix_visit_member" ON "visit" ("member");' in lines
    assert all(f"-- {feature}" in lines for feature in model.features_)
    with pytest.raises(sqlrel.SqlrelError, match="did you mean 'postgres'"):
        model.to_sql("postgresql")


def test_a_count_is_one_join_and_one_group_by(tmp_path):
    task = club_task(tmp_path, club_tables())
    sql = estimator_of(task, [over(few_features(task)[0].path)]).to_sql("trino", "features")
    totals = sql[sql.index('"visit_totals" AS') : sql.rindex("SELECT")]
    assert sql.count("SELECT") - sql.count('AS "stored"') == 4 and "NOT " not in sql.replace("IS NOT NULL", "")
    assert all(totals.count(part) == 1 for part in ('COUNT(1) AS "number_of_visits"', "JOIN", "GROUP BY"))
