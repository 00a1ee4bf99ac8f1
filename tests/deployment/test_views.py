"""Creating views: from Python, from the command line, and by running the printed script."""

import json
from contextlib import closing

import duckdb
import pyarrow as pa
import pytest

from sqlrel import SqlrelError
from sqlrel.cli.main import main
from sqlrel.export.queries import DIALECTS
from sqlrel.export.targets import open_target
from sqlrel.export.views import create_views
from tests.deployment.agreement import assert_views_agree
from tests.deployment.club import club_on, club_tables, club_task, estimator_of, every_function, few_features
from tests.servers import MYSQL_IN_FULL

pytestmark = pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")


@pytest.fixture
def export(tmp_path, capsys):
    """Runs `sqlrel export` on a model, and gives what it printed."""

    def run(model, *options):
        model.save(tmp_path / "model.json")
        with pytest.raises(SystemExit) as stop:
            main(["export", str(tmp_path / "model.json"), *map(str, options)])
        out, err = capsys.readouterr()
        if stop.value.code:
            raise SqlrelError(err)
        return out

    return run


def exists(engine, view):
    try:
        engine.query(f"SELECT * FROM {view} LIMIT 0")
    except Exception:
        return False
    return True


def test_views_are_replaced_but_nothing_else_is(engine, tmp_path, export):
    model = club_on(engine, tmp_path, few_features)
    older = estimator_of(model.task, model.features_[1:])
    for _ in range(2):
        engine.run_script(export(older, "--dialect", engine.dialect))
    assert model.create_views(engine.place, verify=True) == ["sqlrel_features", "sqlrel_predictions"]
    assert_views_agree(engine, model)

    engine.query("CREATE VIEW mine_predictions AS SELECT 7 AS n")
    engine.load({"kept_predictions": pa.table({"n": [7]})})
    for prefix in ("mine_", "kept_"):
        with pytest.raises(SqlrelError, match=f"'{prefix}predictions' that sqlrel did not make"):
            model.create_views(engine.place, prefix=prefix)
        assert engine.rows(f"SELECT * FROM {prefix}predictions") == [(7,)] and not exists(engine, f"{prefix}features")


def test_views_in_another_schema(engine, tmp_path, export):
    model = club_on(engine, tmp_path, few_features)
    if engine.dialect == "sqlite":
        with pytest.raises(SqlrelError, match="SQLite has no schemas"):
            model.create_views(engine.place, schema="scoring")
        return
    for _ in range(2):
        assert model.create_views(engine.place, schema="scoring", prefix="m_")[0] == "scoring.m_features"
    engine.run_script(export(model, "--dialect", engine.dialect, "--target-schema", "scoring", "--prefix", "m_"))
    assert_views_agree(engine, model, prefix="scoring.m_")
    assert not exists(engine, "m_features")


def test_a_failure_leaves_no_view(engine, tmp_path):
    model = club_on(engine, tmp_path, few_features)
    views = model._views(DIALECTS[engine.dialect], "new_", None, None, None)
    broken = model._views(views[0].query.dialect, "new_", None, "no_such_table", None)
    with pytest.raises(SqlrelError, match="new_predictions"), open_target(engine.place) as target:
        create_views(target, [views[0], broken[1]])
    assert not exists(engine, "new_features")


@pytest.mark.xdist_group("spark")
def test_temporary_views_on_spark(new_database, tmp_path):
    engine, tables = new_database("spark"), club_tables()
    engine.load({**tables, "not plain": tables["member"]})
    task = club_task(tmp_path, tables)
    model = estimator_of(task, few_features(task))
    for _ in range(2):
        model.create_views(engine.place)
    assert_views_agree(engine, model)
    engine.query("CREATE TEMPORARY VIEW mine_features AS SELECT 7 AS n")
    with pytest.raises(SqlrelError, match="did not make"):
        model.create_views(engine.place, prefix="mine_")


@pytest.mark.parametrize("name", ["duckdb", "sqlite", "postgres", "mariadb", MYSQL_IN_FULL])
def test_apply_and_verify_from_the_command_line(name, new_database, tmp_path, export):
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
        model.create_views(engine.place, verify=True)
    assert not exists(engine, "sqlrel_features")


def test_views_go_by_default_where_the_model_reads(new_database, tmp_path):
    engine = new_database("duckdb")
    copied = club_on(engine, tmp_path, few_features)
    with pytest.raises(SqlrelError, match="not connected to a database that can hold views"):
        copied.create_views()
    task = club_task(tmp_path, engine.place)
    estimator_of(task, copied.features_).create_views(verify=True)
    assert_views_agree(engine, copied)
    assert club_task(tmp_path, engine.place)._problem == task._problem, "the views must not become features"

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
    estimator_of(model.task, model.features_[1:]).create_views(engine.place)
    engine.query("CREATE VIEW report AS SELECT * FROM sqlrel_predictions")
    model.create_views(engine.place)
    assert_views_agree(engine, model)
    assert len(engine.rows("SELECT * FROM report")) == 8


def test_postgres_reads_only_one_entitys_rows_for_a_filter_on_the_view(new_database, tmp_path):
    engine, members = new_database("postgres"), range(2000)
    tables = club_tables()
    tables["member"] = tables["member"].take([i % 8 for i in members]).set_column(0, "id", [members])
    visits = tables["visit"].take([i % 90 for i in range(20_000)]).set_column(0, "code", [range(20_000)])
    tables["visit"] = visits.set_column(1, "member", [[i // 10 for i in range(20_000)]])
    engine.load(tables)
    task = club_task(tmp_path, tables)
    model = estimator_of(task, every_function(task), n_trees=10)
    model.create_views(engine.place)
    engine.index(view.query for view in model._views(DIALECTS["postgres"], "", None, None, None))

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
        ("--dialect oracle", "choose from 'duckdb'"),
        (f"--prefix {'long' * 15}", "over 63 bytes"),
        ("--dbt project --prefix a-b", "dbt cannot name"),
        ("--cutoff yesterday", 'must be "now"'),
    ],
)
def test_mistakes_are_named(tmp_path, monkeypatch, export, options, message):
    monkeypatch.chdir(tmp_path)
    task = club_task(tmp_path, club_tables())
    with pytest.raises(SqlrelError, match=message):
        export(estimator_of(task, few_features(task)), *options.split())
    assert sorted(path.name for path in tmp_path.iterdir()) == ["club.toml", "model.json"]


def test_a_password_is_never_shown(new_database, tmp_path, export):
    engine = new_database("postgres")
    model = club_on(engine, tmp_path, few_features)
    engine.query("CREATE ROLE deployer LOGIN PASSWORD 'open-sesame'")
    with pytest.raises(SqlrelError, match="permission denied") as refusal:
        export(model, "--apply", engine.server.url_as("deployer:open-sesame"))
    assert "sesame" not in str(refusal.value)
