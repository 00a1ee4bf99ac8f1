"""The stored table of scores, and the one statement that refreshes it."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import pyarrow as pa
import pytest

import sqlrel
from sqlrel import SqlrelError
from sqlrel.language.terms import Field
from tests.deployment.club import club_on, club_tables, club_task, estimator_of, few_features
from tests.deployment.exporting import (
    SQLITE_AND_MORE_IN_FULL,
    exists,
    export,
    on_every_engine,
    run_in_client,
    with_classes,
)

pytestmark = pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")

OVERFLOWS = "-9223372036854775807 - 1"  # every engine refuses what the view `chosen` does with it
INDEXED = {
    "duckdb": "SELECT expressions::text FROM duckdb_indexes() WHERE table_name = 'sqlrel_scores'",
    "sqlite": "SELECT sql FROM sqlite_master WHERE type = 'index' AND tbl_name = 'sqlrel_scores'",
    "postgres": "SELECT indexdef FROM pg_indexes WHERE tablename = 'sqlrel_scores'",
    "mysql": "SELECT concat('(', group_concat(column_name), ')') FROM information_schema.statistics "
    "WHERE table_schema = database() AND table_name = 'sqlrel_scores'",
}


def club_with_a_quota(engine, folder):
    """Its view `chosen` has as many members as the lowest quota allows."""
    model = club_on(engine, folder, few_features)
    engine.query("CREATE TABLE quota (n BIGINT)")
    engine.query("INSERT INTO quota VALUES (6)")
    lowest = "min(toDecimal32(n, 0))" if engine.dialect == "clickhouse" else "min(abs(n))"
    engine.query(f"CREATE VIEW chosen AS SELECT * FROM member WHERE id < (SELECT {lowest} FROM quota)")
    return model


def printed(engine, model, *options):
    return json.loads(export(model, "--dialect", engine.dialect, "--store", "--json", *options))


def assert_holds_the_view(engine, n_rows, prefix="sqlrel_"):
    names, rows = engine.query(f"SELECT * FROM {prefix}scores ORDER BY 1")
    assert (names[:-1], [row[:-1] for row in rows]) == engine.query(f"SELECT * FROM {prefix}predictions ORDER BY 1")
    assert len(rows) == n_rows and names[-1] == "sqlrel_scored_at" and all(row[-1] for row in rows)


@on_every_engine
def test_a_table_is_made_refreshed_and_retrained(engine, tmp_path):
    model = club_with_a_quota(engine, tmp_path)
    exported = printed(engine, model, "--table", "chosen")
    assert f"--   {exported['refresh']};" in exported["script"]
    assert run_in_client(engine, exported["script"]) == ""
    assert_holds_the_view(engine, 6)

    engine.query("INSERT INTO quota VALUES (4)")
    assert len(engine.rows("SELECT * FROM sqlrel_scores")) == 6
    engine.query(exported["refresh"])
    assert_holds_the_view(engine, 4)

    retrained = with_classes(model, "it's $$ 100%", "{x}")
    assert retrained.create_views(**engine.target, table="chosen")[-1] == "sqlrel_scores", "it follows its view unasked"
    engine.query("INSERT INTO quota VALUES (3)")
    engine.query(exported["refresh"])
    assert_holds_the_view(engine, 3)
    if engine.dialect in INDEXED:
        [(index,)] = engine.rows(INDEXED[engine.dialect])
        assert index.replace('"', "").replace("'", "").endswith(("(id)", "[id]"))

    before = engine.rows("SELECT * FROM sqlrel_scores ORDER BY id")
    engine.query(f"INSERT INTO quota VALUES ({OVERFLOWS})")
    with pytest.raises(Exception, match=r"(?i)overflow|out of range"):
        engine.query(exported["refresh"])
    assert run_in_client(engine, exported["script"])
    assert engine.rows("SELECT * FROM sqlrel_scores ORDER BY id") == before

    emptying = {"spark": "INSERT OVERWRITE quota VALUES (0)", "clickhouse": "TRUNCATE TABLE quota"}
    engine.query(emptying.get(engine.dialect, "UPDATE quota SET n = 0"))
    engine.query(exported["refresh"])
    assert engine.rows("SELECT * FROM sqlrel_scores") == []


@on_every_engine
def test_what_sqlrel_did_not_make_is_never_replaced(engine, tmp_path):
    model = club_on(engine, tmp_path, few_features)
    engine.load({"kept_scores": pa.table({"n": [7]})})
    mine = {
        "sqlite": "CREATE VIEW mine_refresh AS SELECT 7",
        "postgres": "CREATE PROCEDURE mine_refresh() LANGUAGE sql AS 'SELECT 7'",
        "mysql": "CREATE PROCEDURE mine_refresh() SELECT 7",
    }
    if engine.dialect in mine:
        engine.query(mine[engine.dialect])
    for prefix in ("kept_", "mine_")[: 1 + (engine.dialect in mine)]:
        with pytest.raises(SqlrelError, match=f"'{prefix}(scores|refresh)' that sqlrel did not make"):
            model.create_views(**engine.target, prefix=prefix, store=True)
        said = run_in_client(engine, printed(engine, model, "--prefix", prefix)["script"])
        assert ("sqlrel_scored_at" if engine.dialect == "spark" else "was not made by sqlrel") in said
        assert not exists(engine, f"{prefix}features")
    assert engine.rows("SELECT * FROM kept_scores") == [(7,)]


@pytest.mark.parametrize("name", SQLITE_AND_MORE_IN_FULL)
def test_stored_scores_never_become_features(name, new_database, tmp_path):
    engine = new_database(name)
    engine.load({"shop": pa.table({"shop_id": range(30), "size": [i % 7 for i in range(30)], "shut": [0, 1] * 15})})
    task = sqlrel.Task(sqlrel.connect(engine.place), "shop", "shut")
    said = export(estimator_of(task, [Field("size")]), "--apply", engine.place, "--store")
    assert "and sqlrel_scores.\nTo refresh the scores, run:\n" in said
    engine.query(said.splitlines()[-1])
    assert sqlrel.Task(sqlrel.connect(engine.place), "shop", "shut").problem == task.problem


@pytest.mark.full
@pytest.mark.parametrize("name", ["duckdb", "postgres", "mariadb"])
def test_features_with_a_long_text_key_in_a_schema_with_an_awkward_name(name, new_database, tmp_path):
    engine, key, schema = new_database(name), "its `key' $$", "it's $$ {a}"
    engine.load(tables := {"item": pa.table({key: ["a" * 300, "b"], "x": [1, 2]})})
    (tmp_path / "items.toml").write_text(f'[tables.item]\nkey = "{key}"')
    model = estimator_of(sqlrel.Task(sqlrel.connect(tables, tmp_path / "items.toml"), "item"), [Field("x")])
    model.adopt(replace(model.fitted_model(), estimator="FeatureLearner"))
    exported = printed(engine, model, "--target-schema", schema, "--prefix", "$$'")
    assert run_in_client(engine, exported["script"]) == ""
    engine.query(exported["refresh"])
    table = ".".join(map(engine.quoted, (schema, "$$'feature_table")))
    assert [row[:2] for row in engine.rows(f"SELECT * FROM {table} ORDER BY 1")] == [("a" * 300, 1), ("b", 2)]


@pytest.mark.parametrize("name", ["postgres", "mariadb"])
def test_readers_see_the_old_rows_while_two_refreshes_wait(name, new_database, tmp_path):
    engine = new_database(name)
    model = club_with_a_quota(engine, tmp_path)
    model.create_views(**engine.target, table="chosen", store=True)
    engine.query("INSERT INTO quota VALUES (4)")
    lock, waiting = {
        "postgres": ("BEGIN; LOCK TABLE quota", "SELECT 1 FROM pg_locks WHERE NOT granted"),
        "mysql": ("LOCK TABLES quota WRITE", "SELECT 1 FROM information_schema.processlist WHERE state LIKE '% lock'"),
    }[engine.dialect]
    with ThreadPoolExecutor() as pool, engine.server.connect() as holder:
        holder.cursor().execute(lock)
        refreshes = [pool.submit(engine.query, "CALL sqlrel_refresh()") for _ in range(2)]
        while len(engine.rows(waiting)) < 2 and not any(each.done() for each in refreshes):
            time.sleep(0.05)
        assert len(engine.rows("SELECT * FROM sqlrel_scores")) == 6
    assert [each.exception() for each in refreshes] == [None, None]
    assert_holds_the_view(engine, 4)


def test_a_refresh_on_mysql_locks_no_row_of_the_source_and_reads_dirty_text(new_database, tmp_path):
    engine = new_database("mariadb")
    model = club_on(engine, tmp_path)
    model.create_views(**engine.target, store=True)
    with engine.server.connect() as writer:
        for statement in ("BEGIN", "UPDATE visit SET floor = floor + 1"):
            writer.cursor().execute(statement)
        engine.server.run("SET innodb_lock_wait_timeout = 1, autocommit = 0", "CALL sqlrel_refresh()")
    assert_holds_the_view(engine, 8)


def test_postgres_keeps_what_depends_on_the_table_of_a_retrained_model(new_database, tmp_path):
    engine = new_database("postgres")
    model = club_on(engine, tmp_path, few_features)
    estimator_of(model.task, model.features_[1:]).create_views(**engine.target, store=True)
    engine.query("CREATE VIEW report AS SELECT * FROM sqlrel_scores")
    model.create_views(**engine.target, store=True)
    assert_holds_the_view(engine, 8)
    with pytest.raises(SqlrelError, match="other objects depend on it"):
        with_classes(model).create_views(**engine.target, store=True)
    assert_holds_the_view(engine, 8)
    assert len(engine.rows("SELECT * FROM report")) == 8


def test_store_takes_no_name(tmp_path):
    task = club_task(tmp_path, club_tables())
    with pytest.raises(SqlrelError, match="named by the prefix"):
        estimator_of(task, few_features(task)).create_views("x.duckdb", store="scores")
