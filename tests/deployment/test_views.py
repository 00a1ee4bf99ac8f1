"""Creating views: from Python, from the command line, and by running the printed script."""

import json
import subprocess
import sys
from contextlib import closing
from datetime import date, timedelta
from pathlib import Path

import duckdb
import pandas as pd
import pyarrow as pa
import pytest

import sqlrel
from sqlrel import SqlrelError
from sqlrel.export.dialects import DIALECTS
from sqlrel.export.installing import install
from sqlrel.export.targets import open_target
from sqlrel.export.verification import SAMPLE_SIZE, draw_sample
from sqlrel.language.terms import Field
from tests.deployment.agreement import assert_views_agree
from tests.deployment.club import club_on, club_tables, club_task, estimator_of, every_function, few_features
from tests.deployment.exporting import (
    DATABASES,
    SQLITE_AND_MORE_IN_FULL,
    exists,
    export,
    on_every_engine,
    with_a_current_schema,
    with_classes,
)

pytestmark = pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")


@with_a_current_schema
def test_views_are_replaced_but_nothing_else_is(engine, tmp_path):
    model = club_on(engine, tmp_path, few_features)
    older = estimator_of(model.task, model.features_[1:])
    for _ in range(2):
        engine.run_script(export(older, "--dialect", engine.dialect))
    assert model.create_views(**engine.target, verify=True) == ["sqlrel_features", "sqlrel_predictions"]
    assert_views_agree(engine, model)

    engine.query("CREATE VIEW mine_predictions AS SELECT 7 AS n")
    engine.load({"kept_predictions": pa.table({"n": [7]})})
    for prefix in ("mine_", "kept_"):
        with pytest.raises(SqlrelError, match=f"'{prefix}predictions' that sqlrel did not make"):
            model.create_views(**engine.target, prefix=prefix)
        assert engine.rows(f"SELECT * FROM {prefix}predictions") == [(7,)] and not exists(engine, f"{prefix}features")


@with_a_current_schema
def test_views_in_another_schema(engine, tmp_path):
    model = club_on(engine, tmp_path, few_features)
    if engine.dialect == "sqlite":
        with pytest.raises(SqlrelError, match="SQLite has no schemas"):
            model.create_views(**engine.target, schema="scoring")
        return
    assert model.create_views(**engine.target, schema="scoring", prefix="m_")[0] == "scoring.m_features"
    engine.query("CREATE TABLE scoring.visit AS SELECT * FROM visit WHERE 1 = 0")  # a namesake beside the views
    assert_views_agree(engine, model, prefix="scoring.m_")
    model.create_views(**engine.target, schema="scoring", prefix="m_")
    engine.run_script(export(model, "--dialect", engine.dialect, "--target-schema", "scoring", "--prefix", "m_"))
    assert_views_agree(engine, model, prefix="scoring.m_")
    assert not exists(engine, "m_features")


def test_duckdb_views_name_the_schema_that_the_connection_uses(tmp_path):
    with closing(duckdb.connect()) as connection:
        connection.execute("CREATE SCHEMA club; CREATE SCHEMA scoring; USE club")
        for name, rows in club_tables().items():
            connection.from_arrow(rows).create(name)
        connection.execute(
            "CREATE TABLE main.visit AS FROM visit LIMIT 0; CREATE TABLE scoring.visit AS FROM main.visit"
        )
        task = club_task(tmp_path, connection)
        model = estimator_of(task, few_features(task))
        for schema in ("scoring", None):
            [view, _] = model.create_views(schema=schema, verify=True)
            found = connection.sql(f"SELECT * EXCLUDE (id) FROM {view} ORDER BY id").df()
            pd.testing.assert_frame_equal(found, model.transform(task.all_rows()))


def test_verify_reads_through_a_view_in_the_same_schema(new_database, tmp_path, monkeypatch):
    engine = new_database("duckdb")
    model = club_on(engine, tmp_path, few_features)
    engine.query("CREATE SCHEMA scoring; CREATE TABLE scoring.visit AS FROM visit LIMIT 0")
    monkeypatch.setattr("sqlrel.export.views.place_tables", lambda *_: None)  # so bare names find the namesake
    with pytest.raises(SqlrelError, match="differ from Python's"):
        model.create_views(**engine.target, schema="scoring", verify=True)
    assert engine.rows("FROM duckdb_views() WHERE NOT internal") == []


@on_every_engine
def test_a_failed_verification_leaves_neither_view_nor_schema(engine, tmp_path, monkeypatch):
    model, schema = club_on(engine, tmp_path, few_features), None if engine.dialect == "sqlite" else "tried"
    monkeypatch.setattr("sqlrel.export.verification._agree", lambda *_: False)
    with pytest.raises(SqlrelError, match="differ from Python's"):
        model.create_views(**engine.target, schema=schema, verify=True, store=True)
    if schema:  # a schema that held a view could not have been dropped
        with open_target(engine.opened) as target:
            assert not target.has_schema(schema)
    else:
        assert engine.rows("SELECT name FROM sqlite_master ORDER BY 1") == [("member",), ("visit",)]


@pytest.mark.parametrize("name", SQLITE_AND_MORE_IN_FULL)
def test_verify_scores_only_its_sample_of_a_key_with_a_cutoff(name, new_database, tmp_path):
    rows = [{"driver": i % 20 or None, "day": date(2024, 1, 1) + timedelta(i // 20), "x": i} for i in range(600)]
    engine, tables = new_database(name), {"start": pa.Table.from_pylist(rows)}
    engine.load(tables)
    (tmp_path / "starts.toml").write_text('[tables.start]\nkey = ["driver", "day"]')
    task = sqlrel.Task(sqlrel.connect(tables, tmp_path / "starts.toml"), "start", cutoff="day")
    model = estimator_of(task, [Field("x")])
    for query in draw_sample(model.scorer(), engine.place, model._scored(None, None)).queries:
        assert len(engine.rows(query.text)) == SAMPLE_SIZE
    model.create_views(**engine.target, verify=True)


def test_an_earlier_models_further_features_go(new_database, tmp_path, monkeypatch):
    engine = new_database("duckdb")
    model = club_on(engine, tmp_path, few_features)
    with monkeypatch.context() as patch:
        patch.setattr("sqlrel.export.queries.max_features", lambda *_: 1)
        assert "sqlrel_features_3" in model.create_views(**engine.target)
    engine.query("CREATE VIEW sqlrel_features_4 AS SELECT 7")
    model.create_views(**engine.target)
    assert [exists(engine, f"sqlrel_features_{n}") for n in (2, 3, 4)] == [False, False, True]


def test_printing_sql_imports_no_library_that_it_does_not_need(tmp_path):
    program = """
import sys
from sqlrel.cli.main import main
for options in (["--store"], ["--entity"], ["--dbt", "project"]):
    try:
        main(["export", sys.argv[1], "--dialect", "postgres", *options])
    except SystemExit as stop:
        assert not stop.code
sys.exit(" ".join({"duckdb", "matplotlib", "numba", "pandas", "pyarrow", "scipy", "sklearn"} & set(sys.modules)) or 0)
"""
    model = Path(__file__).parents[1] / "samples" / "model-v2-question.json"
    ran = subprocess.run([sys.executable, "-c", program, model], cwd=tmp_path, capture_output=True, check=False)
    assert not ran.returncode, ran.stderr.decode()


@with_a_current_schema
def test_a_failure_leaves_no_view(engine, tmp_path):
    model = club_on(engine, tmp_path, few_features)
    views = model.views(DIALECTS[engine.dialect], "new_", None, None, None)
    broken = model.views(views[0].query.dialect, "new_", None, "no_such_table", None)
    with pytest.raises(SqlrelError, match="new_predictions"), open_target(engine.opened) as target:
        install(target, [views[0], broken[1]])
    assert not exists(engine, "new_features")


@pytest.mark.xdist_group("spark")
def test_temporary_views_on_spark(new_database, tmp_path):
    engine, tables = new_database("spark"), club_tables()
    engine.load({**tables, "not plain": tables["member"]})
    task = club_task(tmp_path, tables)
    model = estimator_of(task, few_features(task))
    for _ in range(2):
        model.create_views(**engine.target)
    assert_views_agree(engine, model)
    engine.query("CREATE TEMPORARY VIEW mine_features AS SELECT 7 AS n")
    with pytest.raises(SqlrelError, match="did not make"):
        model.create_views(**engine.target, prefix="mine_")


@pytest.mark.parametrize("name", DATABASES)
def test_apply_and_verify_from_the_command_line(name, new_database, tmp_path):
    engine = new_database(name)
    model = club_on(engine, tmp_path, few_features)
    result = json.loads(export(model, "--apply", engine.place, "--verify", "--json"))
    assert result == {"dialect": engine.dialect, "created": ["sqlrel_features", "sqlrel_predictions"], "verified": True}
    assert_views_agree(engine, model)
    assert "agrees" in export(model, "--apply", engine.place, "--verify", "--cutoff", "now", "--prefix", "today_")
    assert len(engine.rows("SELECT * FROM today_predictions")) == 8
    query = export(model, "--dialect", engine.dialect, "--entity")
    assert engine.rows(query, 3) == engine.rows("SELECT * FROM sqlrel_predictions WHERE id = 3")
    with pytest.raises(SqlrelError, match="Leave out --dialect spark"):
        export(model, "--apply", engine.place, "--dialect", "spark")


def test_verify_catches_a_database_that_stores_times_otherwise(new_database, tmp_path):
    engine = new_database("sqlite")
    model = club_on(engine, tmp_path, few_features)
    engine.query("UPDATE visit SET came = max(unixepoch(came), 1700000000)")
    with pytest.raises(SqlrelError, match=r"differ from Python's.*for id = \d, \w+ is 0.0 in SQL and"):
        model.create_views(**engine.target, verify=True)
    assert not exists(engine, "sqlrel_features")


def test_views_go_by_default_where_the_model_reads(new_database, tmp_path):
    engine = new_database("duckdb")
    copied = club_on(engine, tmp_path, few_features)
    with pytest.raises(SqlrelError, match="not connected to a database that can hold views"):
        copied.create_views()
    task = club_task(tmp_path, engine.place)
    estimator_of(task, copied.features_).create_views(verify=True)
    assert_views_agree(engine, copied)
    assert club_task(tmp_path, engine.place).problem == task.problem, "the views must not become features"

    with closing(duckdb.connect()) as connection:
        for name, rows in club_tables().items():
            connection.from_arrow(rows).create(name)
        estimator_of(club_task(tmp_path, connection), copied.features_).create_views(prefix="a_", verify=True)
        copied.create_views(connection, prefix="b_")
        found = [connection.sql(f"FROM {prefix}predictions ORDER BY id").fetchall() for prefix in ("a_", "b_")]
    assert found == [engine.rows("FROM sqlrel_predictions ORDER BY id")] * 2


def test_postgres_keeps_what_depends_on_a_retrained_view(new_database, tmp_path):
    engine = new_database("postgres")
    model = club_on(engine, tmp_path, few_features)
    estimator_of(model.task, model.features_[1:]).create_views(**engine.target)
    engine.query("CREATE VIEW report AS SELECT * FROM sqlrel_predictions")
    model.create_views(**engine.target)
    assert_views_agree(engine, model)
    assert len(engine.rows("SELECT * FROM report")) == 8


def test_postgres_replaces_a_view_whose_columns_change_type(new_database, tmp_path):
    engine = new_database("postgres")
    model = club_on(engine, tmp_path, few_features)
    for classes in [(), (0, 1), ("0", "1"), ()]:
        (other := with_classes(model, *classes)).create_views(**engine.target)
        assert_views_agree(engine, other)


def test_postgres_needs_no_right_to_create_a_schema_that_exists(new_database, tmp_path):
    engine = new_database("postgres")
    model = club_on(engine, tmp_path, few_features)
    engine.query("CREATE ROLE tenant LOGIN PASSWORD 'x'; CREATE SCHEMA own AUTHORIZATION tenant")
    engine.query("GRANT SELECT ON member, visit TO tenant")
    engine.run_script("SET ROLE tenant;" + export(model, "--dialect", "postgres", "--target-schema", "own", "--store"))
    model.create_views(engine.server.url_as("tenant:x"), schema="own", verify=True)
    assert_views_agree(engine, model, prefix="own.sqlrel_")


def test_postgres_reads_only_one_entitys_rows_for_a_filter_on_the_view(new_database, tmp_path):
    engine, members = new_database("postgres"), range(2000)
    tables = club_tables()
    tables["member"] = tables["member"].take([i % 8 for i in members]).set_column(0, "id", [members])
    visits = tables["visit"].take([i % 90 for i in range(20_000)]).set_column(0, "code", [range(20_000)])
    tables["visit"] = visits.set_column(1, "member", [[i // 10 for i in range(20_000)]])
    engine.load(tables)
    task = club_task(tmp_path, tables)
    model = estimator_of(task, every_function(task), n_trees=10)
    model.create_views(**engine.target)
    engine.index(view.query for view in model.views(DIALECTS["postgres"], "", None, None, None))

    def rows_read(plan):
        own = (plan["Actual Rows"] + plan.get("Rows Removed by Filter", 0)) * plan["Actual Loops"]
        return own * ("Relation Name" in plan) + sum(map(rows_read, plan.get("Plans", ())))

    for view in ("sqlrel_features", "sqlrel_predictions"):
        [([explained],)] = engine.rows(f"EXPLAIN (ANALYZE, FORMAT JSON) SELECT * FROM {view} WHERE id = 1234")
        assert 10 <= rows_read(explained["Plan"]) < 50


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--verify", "Add --apply"),
        ("--apply missing.duckdb", "There is no file missing.duckdb"),
        ("--apply .", "cannot hold views"),
        ("--apply x.duckdb --dbt project", "Give one of them"),
        ("--dialect oracle", "choose from .*'duckdb'"),
        (f"--prefix {'long' * 15}", "over 63 bytes"),
        ("--dbt project --prefix a-b", "dbt cannot name"),
        ("--store --entity", "Leave out --store"),
        (f"--store --prefix {'long' * 12}", "over 63 bytes"),
        ("--cutoff yesterday", 'must be "now"'),
    ],
)
def test_mistakes_are_named(tmp_path, monkeypatch, options, message):
    monkeypatch.chdir(tmp_path)
    task = club_task(tmp_path, club_tables())
    with pytest.raises(SqlrelError, match=message):
        export(estimator_of(task, few_features(task)), *options.split())
    assert sorted(path.name for path in tmp_path.iterdir()) == ["club.toml"]


def test_a_password_is_never_shown(new_database, tmp_path):
    engine = new_database("postgres")
    model = club_on(engine, tmp_path, few_features)
    engine.query("CREATE ROLE deployer LOGIN PASSWORD 'open-sesame'")
    with pytest.raises(SqlrelError, match="permission denied") as refusal:
        export(model, "--apply", engine.server.url_as("deployer:open-sesame"))
    assert "sesame" not in str(refusal.value)
