"""Deploying to a warehouse through the user's connection, and models that are too long for one view."""

import json

import pyarrow as pa
import pytest

import sqlrel
from sqlrel import SqlrelError
from sqlrel.export.dialects import DIALECTS
from sqlrel.export.verification import draw_sample
from sqlrel.language.terms import Field, Step, Weight, WeightTable, over
from tests.deployment import dbt_models
from tests.deployment.agreement import assert_predictions, assert_views_agree, by_key
from tests.deployment.club import club_on, club_tables, club_task, estimator_of, few_features
from tests.deployment.exporting import exists, export, run_in_client, with_classes
from tests.deployment.warehouses import BIGQUERY_IN_FULL, TRINO, on_bigquery

pytestmark = pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")

on_warehouses = pytest.mark.parametrize("engine_name", ["clickhouse", TRINO, BIGQUERY_IN_FULL])
replacing_tables = pytest.mark.parametrize("engine_name", ["clickhouse", TRINO])


@pytest.fixture
def model(engine, tmp_path):
    return club_on(engine, tmp_path, few_features)


def exported(engine, model, *options):
    return json.loads(export(model, "--dialect", engine.dialect, "--target-schema", engine.name, "--json", *options))


def our_views(engine):
    return sorted(name for (name,) in engine.rows(DIALECTS[engine.dialect].our_views(engine.name)))


@on_warehouses
def test_a_long_model_stands_on_parts_that_go_with_it(engine, model, monkeypatch):
    monkeypatch.setattr(dialect := DIALECTS[engine.dialect], "max_view_bytes", 8000)
    monkeypatch.setattr(dialect, "max_splits_in_step", 50)
    long = estimator_of(model.task, model.features_, n_trees=30)
    engine.run_script(script := exported(engine, long)["script"])
    assert max(len(statement.encode()) for statement in script.split(";\n\n")) <= 8000
    assert_views_agree(engine, long)
    parts = [name for name in our_views(engine) if "_part_" in name]
    assert len(parts) > 1

    longer = estimator_of(model.task, model.features_[1:], n_trees=31)
    longer.create_views(**engine.target, verify=True)
    assert_views_agree(engine, longer)
    assert set(parts).isdisjoint(our_views(engine)) and len(our_views(engine)) > 3
    model.create_views(**engine.target, verify=False)
    assert our_views(engine) == ["sqlrel_features", "sqlrel_predictions"]


@on_warehouses
def test_a_long_table_of_weights_is_cut_into_parts(engine, tmp_path, monkeypatch):
    monkeypatch.setattr(DIALECTS[engine.dialect], "max_view_bytes", 8000)
    codes = [f"é{i:020}" for i in range(500)]
    engine.load(tables := {"item": pa.table({"id": range(6), "code": [*codes[::125], "other", None]})})
    (tmp_path / "item.toml").write_text('[tables.item]\nkey = "id"\ncategorical = ["code"]\n')
    task = sqlrel.Task(sqlrel.connect(tables, tmp_path / "item.toml"), "item")
    model = estimator_of(task, [Weight(Field("code"), WeightTable(tuple(codes), tuple(range(-250, 250))))])
    engine.run_script(exported(engine, model)["script"])
    assert len(our_views(engine)) > 3
    assert_views_agree(engine, model)


def test_a_step_that_no_view_can_hold_is_refused(tmp_path, monkeypatch):
    task = club_task(tmp_path, club_tables())
    monkeypatch.setattr(DIALECTS["trino"], "max_view_bytes", 8000)
    with pytest.raises(SqlrelError, match=r"'scores' of this model is [\d,]+ bytes of SQL, and a view in Trino may"):
        export(estimator_of(task, few_features(task), n_trees=1, depth=9), "--dialect", "trino")


def test_a_view_that_would_read_the_tables_too_often_is_refused(tmp_path, monkeypatch):
    task = club_task(tmp_path, club_tables())
    monkeypatch.setattr(DIALECTS["trino"], "max_table_reads", 2)
    with pytest.raises(SqlrelError, match="the features would read tables 3 times, and sqlrel allows 2"):
        export(estimator_of(task, few_features(task)), "--dialect", "trino")


@on_warehouses
def test_dbt_models_with_parts_give_what_python_gives(engine, model, tmp_path, monkeypatch):
    monkeypatch.setattr(dialect := DIALECTS[engine.dialect], "max_view_bytes", 8000)
    monkeypatch.setattr(dialect, "max_splits_in_step", 50)
    long, project = estimator_of(model.task, model.features_, n_trees=30), tmp_path / "project"
    export(long, "--dialect", engine.dialect, "--dbt", project, "--store")
    settings, sql = dbt_models.build(engine, project, "sqlrel_scores")
    names, rows = by_key(engine.query(sql))
    assert_predictions(
        names[:-1], [row[:-1] for row in rows], long.fitted_model(), long.feature_values(long.task.all_rows())
    )
    assert settings["unique_key"] in (engine.quoted("id"), [engine.quoted("id")])

    engine.create_table("sqlrel_scores", sql)
    assert len(engine.rows(dbt_models.build(engine, project, "sqlrel_scores", is_incremental=True)[1])) == 8
    assert "_part_" in export(model, "--dialect", engine.dialect, "--dbt", project).split("Removed")[1]


@on_warehouses
def test_a_refresh_leaves_a_table_that_has_become_the_users(engine, model):
    result = exported(engine, model, "--store")
    engine.run_script(result["script"])
    engine.drop_table("sqlrel_scores")
    now = DIALECTS[engine.dialect].text(DIALECTS[engine.dialect].stamp())
    engine.create_table("sqlrel_scores", f"SELECT *, {now} AS sqlrel_scored_at FROM sqlrel_predictions WHERE id < 2")
    with pytest.raises(Exception, match="was not made by sqlrel"):
        engine.query(result["refresh"])
    assert "was not made by sqlrel" in run_in_client(engine, result["script"])
    assert engine.rows("SELECT count(*) FROM sqlrel_scores") == [(2,)]


@replacing_tables
def test_a_column_of_the_users_is_never_dropped(engine, model):
    result = exported(engine, model, "--store")
    engine.run_script(result["script"])
    engine.query("ALTER TABLE sqlrel_scores ADD COLUMN note INTEGER")
    with pytest.raises(SqlrelError, match=r"would drop your column.* 'note'"):
        model.create_views(**engine.target)
    for statements in (result["script"], result["refresh"]):
        assert "note is yours" in run_in_client(engine, statements)
    assert len(engine.rows("SELECT note FROM sqlrel_scores")) == 8


@pytest.mark.parametrize("engine_name", [BIGQUERY_IN_FULL])
def test_bigquery_verifies_unasked_and_never_replaces_a_table(engine, model, monkeypatch):
    with monkeypatch.context() as patch, pytest.raises(SqlrelError, match="differ from Python's"):
        patch.setattr("sqlrel.export.verification._agree", lambda *_: False)
        model.create_views(**engine.target)
    assert our_views(engine) == []
    assert model.create_views(**engine.target, store=True)[-1] == f"{engine.name}.sqlrel_scores"
    with pytest.raises(SqlrelError, match="needs other columns in"):
        with_classes(model).create_views(**engine.target, verify=False)
    assert_views_agree(engine, model)
    assert [row[:-1] for row in engine.rows("SELECT * FROM sqlrel_scores ORDER BY id")] == engine.rows(
        "SELECT * FROM sqlrel_predictions ORDER BY id"
    )


@on_bigquery
@pytest.mark.full
def test_bigquery_reads_another_dataset_and_keeps_the_users_view(new_database, tmp_path):
    engine = new_database("bigquery")
    model, place = club_on(engine, tmp_path, few_features), {"schema": "scoring", "source_schema": engine.name}
    engine.place.datasets.add("scoring")
    model.create_views(engine.place, dialect="bigquery", **place)
    assert_views_agree(engine, model, prefix="scoring.sqlrel_")
    engine.query(f"CREATE OR REPLACE VIEW `{engine.name}`.`sqlrel_predictions` AS SELECT 7 AS n")
    assert "was not made by sqlrel" in run_in_client(engine, exported(engine, model)["script"])
    with pytest.raises(SqlrelError, match="that sqlrel did not make"):
        model.create_views(**engine.target, verify=False)
    assert engine.rows("SELECT * FROM sqlrel_predictions") == [(7,)] and not exists(engine, "sqlrel_features")


def test_views_are_verified_and_stored_over_adbc(new_database, clickhouse_folder, tmp_path):
    from adbc_driver_chdb import dbapi

    engine = new_database("clickhouse")
    model = club_on(engine, tmp_path, few_features)
    with dbapi.connect(f"chdb://{clickhouse_folder}") as connection:
        place = {"schema": engine.name, "source_schema": engine.name}
        model.create_views(connection, dialect="clickhouse", verify=True, store=True, **place)
    assert_views_agree(engine, model)
    assert engine.rows("SELECT count(*) FROM sqlrel_scores") == [(8,)]


@pytest.mark.parametrize("engine_name", ["clickhouse"])
def test_mistakes_are_named(engine, model):
    for options, message in [
        ({}, "An open connection needs dialect= one of 'bigquery', 'clickhouse'"),
        ({"dialect": "postgres"}, "give its URL"),
        ({"dialect": "click"}, "did you mean 'clickhouse'"),
        ({"dialect": "bigquery"}, "needs a dataset"),
        ({"dialect": "clickhouse", "table": "gone"}, "does not fit ClickHouse.*gone"),
    ]:
        with pytest.raises(SqlrelError, match=message):
            model.create_views(engine.place, **options)
    with pytest.raises(SqlrelError, match="Leave out --source-schema"):
        export(model, "--source-schema", "raw")
    assert our_views(engine) == []


@on_warehouses
def test_large_tables_are_verified_on_a_sample_unless_the_model_reads_other_entities(engine, tmp_path, monkeypatch):
    visit = {"id": range(300), "shop": [i % 7 for i in range(300)], "buyer": [i * i % 53 for i in range(300)]}
    tables = {"member": {"id": range(60)}, "shop": {"id": range(7)}, "visit": visit}
    engine.load(tables := {name: pa.table(rows) for name, rows in tables.items()})
    links = '[{ columns = "buyer", to = "member" }, { columns = "shop", to = "shop" }]'
    (tmp_path / "shops.toml").write_text(
        "".join(f'[tables.{name}]\nkey = "id"\n' for name in tables) + f"links = {links}"
    )
    task = sqlrel.Task(sqlrel.connect(tables, tmp_path / "shops.toml"), "member")
    to = {link.to: link for link in task.problem.schema.links}
    visits = (Step(to["member"], up=False),)
    own = estimator_of(task, [over(visits)])
    others = estimator_of(task, [over((*visits, Step(to["shop"], up=True), Step(to["shop"], up=False)))])

    def n_verified(model):
        home = engine.target.get("schema")
        return len(draw_sample(model.scorer(), engine.opened, model._scored(None, None), home).keys)

    monkeypatch.setattr("sqlrel.export.verification.SAMPLED_ROWS", 150)
    assert 5 < n_verified(own) < 45 and n_verified(others) == 60
    monkeypatch.setattr("sqlrel.export.verification.MAX_ROWS", 200)
    own.create_views(**engine.target, verify=True)
    with pytest.raises(SqlrelError, match=r"would copy 367 rows.*reads other entities' rows"):
        others.create_views(**engine.target, verify=True)
