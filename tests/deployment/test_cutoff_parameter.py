"""One export serves every cutoff of a backfill."""

from datetime import datetime

import pytest

from sqlrel import SqlrelError
from tests.deployment import dbt_models
from tests.deployment.agreement import assert_predictions, by_key
from tests.deployment.club import club_on, club_tables, club_task, estimator_of, few_features
from tests.deployment.exporting import export
from tests.deployment.test_questions import Twin, arrow, make_market, small, task_of
from tests.deployment.test_semantics import TIME_TYPES, at

pytestmark = pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")


def values_at(model, moment):
    return model.feature_values(at(model.task.all_rows(), datetime.fromisoformat(moment)))


@pytest.mark.parametrize("kind", ["zoned", pytest.param("date", marks=pytest.mark.full)])
def test_one_query_scores_any_cutoff(engine, tmp_path, kind):
    model = club_on(engine, tmp_path, few_features, cutoff_type=TIME_TYPES[kind])
    query = export(model, "--dialect", engine.dialect, "--cutoff-parameter")
    for moment in ("2024-03-05", "2024-03-10 02:30:00.5"):
        assert_predictions(*by_key(engine.query(query, moment)), model.fitted_model(), values_at(model, moment))


@pytest.mark.parametrize("engine_name", ["duckdb", "sqlite", "mariadb", "clickhouse"])
def test_a_question_whose_time_is_a_number(engine):
    twin = Twin(make_market(0, "number"), "count(sale.*) = 0", 7, where="count(sale.*) > 1", lookback=20)
    model = small("BoostedTreesClassifier", task := task_of(twin)).fit(*task.examples())
    engine.load(arrow(twin.market))
    found = by_key(engine.query(export(model, "--dialect", engine.dialect, "--cutoff-parameter"), 150))
    assert found == by_key(engine.query(model.to_sql(engine.dialect, cutoff=150))) and found[1]


@pytest.mark.parametrize("engine_name", ["duckdb", "clickhouse"])
def test_a_dbt_variable_is_a_time_and_nothing_else(engine, tmp_path):
    model, project = club_on(engine, tmp_path, few_features), tmp_path / "project"
    said = export(model, "--dialect", engine.dialect, "--dbt", project, "--cutoff-parameter", "--store")
    assert "dbt run --select +sqlrel_scores --vars '{sqlrel_cutoff: CUTOFF}'" in said
    settings, sql = dbt_models.build(engine, project, "sqlrel_scores", {"sqlrel_cutoff": "2024-03-09T21:30-05:00"})
    names, rows = by_key(engine.query(sql))
    assert settings["unique_key"] == names[-1] == "sqlrel_cutoff"
    assert {row[-1] for row in rows} == {datetime(2024, 3, 10, 2, 30)}
    assert_predictions(
        names[:-2], [row[:-2] for row in rows], model.fitted_model(), values_at(model, "2024-03-10 02:30")
    )
    with pytest.raises(ValueError, match="Invalid isoformat"):
        dbt_models.build(engine, project, "sqlrel_scores", {"sqlrel_cutoff": "2024-03-09' OR '"})


@pytest.mark.parametrize(
    ("options", "message"),
    [("--cutoff now", "goes with none of"), ("--entity", "goes with none of"), ("--store", "Leave out --store")],
)
def test_mistakes_are_named(tmp_path, options, message):
    task = club_task(tmp_path, club_tables())
    with pytest.raises(SqlrelError, match=message):
        export(estimator_of(task, few_features(task)), "--cutoff-parameter", *options.split())
