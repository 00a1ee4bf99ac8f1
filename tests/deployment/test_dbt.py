"""The dbt models build, and give the rows that Python gives."""

import json
import os
import subprocess
from datetime import date
from functools import partial

import pyarrow as pa
import pytest

import sqlrel
from sqlrel.export.dbt import write_dbt
from sqlrel.export.dialects import DIALECTS
from sqlrel.language.terms import Field
from tests.deployment.agreement import assert_views_agree
from tests.deployment.club import club_on, club_tables, club_task, estimator_of, every_function, few_features
from tests.deployment.exporting import exists, export, with_classes
from tests.deployment.starts import with_start
from tests.pages import ROOT
from tests.servers import unavailable

pytestmark = pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")


@pytest.fixture(scope="session")
def dbt():
    if not (program := ROOT / "build" / "dbt" / "bin" / "dbt").exists():
        unavailable("dbt is not installed; run make dbt")
    return program


def build(dbt, project, database, *options):
    profile = {"target": "test", "outputs": {"test": {"type": "duckdb", "path": database}}}
    (project / "profiles.yml").write_text(json.dumps({"sqlrel": profile}))
    quiet = {"DO_NOT_TRACK": "1", "DBT_SEND_ANONYMOUS_USAGE_STATS": "false", "DBT_VERSION_CHECK": "false"}
    command = [dbt, "build", "--profiles-dir", ".", *options]
    built = subprocess.run(
        command, cwd=project, env={**os.environ, **quiet}, capture_output=True, text=True, check=False
    )
    assert built.returncode == 0, built.stdout + built.stderr


@pytest.fixture
def small_model(tmp_path):
    task = club_task(tmp_path, club_tables())
    return estimator_of(task, few_features(task))


def test_the_project_builds_and_gives_the_same_rows(dbt, new_database, tmp_path):
    engine, project = new_database("duckdb"), tmp_path / "project"
    model = club_on(engine, tmp_path)
    for _ in range(2):
        export(model, "--dbt", project)
    export(
        estimator_of(model.task, few_features(model.task)),
        "--dbt",
        project,
        "--prefix",
        "m_",
        "--store",
        "--target-schema",
        "scores",
    )
    (project / "models" / "mine.sql").write_text("{{ config(schema='marts') }} SELECT 7")
    build(dbt, project, engine.place)
    assert_views_agree(engine, model)
    assert exists(engine, "main_marts.mine")
    scores = "SELECT id, p_True FROM scores.m_{} ORDER BY id"
    assert engine.rows(scores.format("scores")) == engine.rows(scores.format("predictions"))

    node = json.loads((project / "target" / "manifest.json").read_text())["nodes"]["model.sqlrel.sqlrel_features"]
    assert {name for _, name in node["sources"]} == {"member", "visit"}
    descriptions = [node["columns"][name]["description"] for name in model.get_feature_names_out()]
    assert descriptions == [str(feature) for feature in model.features_]


def test_a_model_with_a_start_builds(dbt, new_database, tmp_path):
    engine, project = new_database("duckdb"), tmp_path / "project"
    task = club_on(engine, tmp_path, few_features).task
    export(model := with_start(task, every_function(task), "factor"), "--dbt", project)
    build(dbt, project, engine.place)
    assert_views_agree(engine, model)


@pytest.mark.full
def test_incremental_scores_keep_a_history_without_duplicates(dbt, new_database, tmp_path):
    engine, project = new_database("duckdb"), tmp_path / "project"
    months = [date(2024, month, 1) for month in (1, 1, 1, 2)]
    engine.load(tables := {"due": pa.table({"it's id": [1, 2, None, 1], "day": months, "x": range(4)})})
    (tmp_path / "due.toml").write_text("""[tables.due]\nkey = ["it's id", "day"]""")
    task = sqlrel.Task(sqlrel.connect(tables, tmp_path / "due.toml"), "due", cutoff="day")
    model = with_classes(estimator_of(task, [Field("x")]), "a", "b")
    daily = ("--dbt", project, "--prefix", "daily_", "--cutoff", "now", "--store")
    assert "dbt run --select +sqlrel_scores" in export(model, "--dbt", project, "--store")
    export(model, *daily)
    build(dbt, project, engine.place)
    assert len(engine.rows("FROM duckdb_indexes()")) == 2

    # A month ago, and again today.
    engine.query(
        "INSERT INTO daily_scores SELECT * REPLACE (sqlrel_scored_on - 30 AS sqlrel_scored_on) FROM daily_scores"
    )
    engine.query("DELETE FROM due WHERE x = 1; INSERT INTO due VALUES (1, '2024-03-01', 4), (3, '2024-03-01', 5)")
    export(retrained := with_classes(model, "a", "c d"), "--dbt", project)
    export(retrained, *daily)
    build(dbt, project, engine.place)
    rows = engine.rows("""SELECT "it's id", month(day), "p_c d" IS NOT NULL FROM sqlrel_scores ORDER BY ALL""")
    assert rows == [(1, 1, True), (1, 2, True), (1, 3, True), (2, 1, False), (3, 3, True), (None, 1, False)]
    scores = """SELECT "it's id", day, prediction, p_a FROM sqlrel_{} WHERE "it's id" <> 2 ORDER BY ALL"""
    assert engine.rows(scores.format("scores")) == engine.rows(scores.format("predictions"))
    assert engine.rows("SELECT count(*) FROM daily_scores GROUP BY sqlrel_scored_on ORDER BY sqlrel_scored_on") == [
        (4,),
        (5,),
    ]


def test_files_of_others_are_left_alone(small_model, tmp_path):
    (tmp_path / "dbt_project.yml").write_text("name: mine")
    export(small_model, "--dbt", tmp_path)
    assert (tmp_path / "dbt_project.yml").read_text() == "name: mine"
    (mine := tmp_path / "models" / "sqlrel" / "sqlrel_predictions.sql").write_text("select 1")
    with pytest.raises(sqlrel.SqlrelError, match=r"sqlrel_predictions.sql exists, and sqlrel did not write it"):
        export(small_model, "--dbt", tmp_path)
    assert mine.read_text() == "select 1"


def test_the_projects_own_folders_and_schema_rule_are_heeded(small_model, tmp_path):
    (tmp_path / "dbt_project.yml").write_text(
        "name: mine\nmodel-paths:\n  - sql  # ours\n  - more\nmacro-paths: [jinja]"
    )
    views = partial(small_model.views, DIALECTS["duckdb"], "m_", "scores", None, None)
    written = write_dbt(tmp_path, views(), "m_").written
    assert {path.parent for path in written} == {tmp_path / "sql" / "sqlrel", tmp_path / "jinja" / "sqlrel"}
    (tmp_path / "jinja" / "names.sql").write_text("{%- macro generate_schema_name(name, node) %}")
    with pytest.warns(sqlrel.SqlrelWarning, match="names.sql names this project's schemas"):
        assert write_dbt(tmp_path, views(), "m_").written == written[:-1]


@pytest.mark.parametrize(
    ("text", "message"), [("name: [", "not valid YAML"), ("model-paths: ['{{ var(1) }}']", "model-paths must list")]
)
def test_a_project_file_that_cannot_be_read_is_named(small_model, tmp_path, text, message):
    (tmp_path / "dbt_project.yml").write_text(text)
    with pytest.raises(sqlrel.SqlrelError, match=f"dbt_project.yml.*{message}"):
        export(small_model, "--dbt", tmp_path)


def test_an_earlier_exports_spare_models_go(small_model, tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("sqlrel.export.queries.max_features", lambda *_: 2)
        for prefix in ("m_", "m_other_"):
            export(small_model, "--dbt", tmp_path, "--prefix", prefix)
    (models := tmp_path / "models" / "sqlrel").joinpath("m_features_3.sql").write_text("select 1")
    assert f"Removed {models / 'm_features_2.sql'}." in export(small_model, "--dbt", tmp_path, "--prefix", "m_")
    assert sorted(path.stem for path in models.glob("*features_*")) == ["m_features_3", "m_other_features_2"]


@pytest.mark.full
def test_a_backfill_keeps_each_cutoffs_scores_once(dbt, new_database, tmp_path):
    engine, project = new_database("duckdb"), tmp_path / "project"
    model = club_on(engine, tmp_path, few_features)
    export(model, "--dbt", project, "--store", "--cutoff-parameter")
    for day in ("2024-03-02", "2024-03-12", "2024-03-02"):
        build(dbt, project, engine.place, "--vars", f"{{sqlrel_cutoff: {day}}}")
    for day in ("2024-03-02", "2024-03-12"):
        stored = engine.rows(f"SELECT id, p_True FROM sqlrel_scores WHERE sqlrel_cutoff = '{day}' ORDER BY id")
        assert stored == engine.rows(f"SELECT id, p_True FROM ({model.to_sql(cutoff=day)}) ORDER BY id") != []
