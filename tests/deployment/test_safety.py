"""A deployment destroys only what sqlrel made for that purpose, and leaves access and settings as it found them."""

import time
from concurrent.futures import ThreadPoolExecutor

import jinja2
import pytest

from sqlrel import SqlrelError
from sqlrel.sql.dialects.spark_blocks import swap_table
from tests.deployment.club import club_on, club_tables, club_task, estimator_of, few_features
from tests.deployment.exporting import DATABASES, exists, export, on_every_engine, run_in_client, with_classes
from tests.servers import MYSQL_IN_FULL, running_pgbouncer

pytestmark = pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")

both_ways = pytest.mark.parametrize("way", ["apply", "script"])
on_mysqls = pytest.mark.parametrize("engine_name", ["mariadb", MYSQL_IN_FULL])
on_postgres = pytest.mark.parametrize("engine_name", ["postgres"])


@pytest.fixture
def model(engine, tmp_path):
    return club_on(engine, tmp_path, few_features)


def deploy(way, engine, model, *options):
    if way == "apply" and not isinstance(engine.place, str):  # the command line cannot reach a connection
        model.create_views(**engine.target, store="--store" in options)
    elif way == "apply":
        export(model, "--apply", engine.place, *options)
    elif said := run_in_client(engine, export(model, "--dialect", engine.dialect, *options)):
        raise SqlrelError(said)


def config_of(dbt_model):
    found = {}
    jinja2.Template(dbt_model.read_text().splitlines()[1]).render(config=found.update)
    return found


def count(engine, name):
    return engine.rows(f"SELECT count(*) FROM {name}")[0][0]


def count_as(engine, role, name):
    return engine.server.run(f"SET ROLE {role}", f"SELECT count(*) FROM {name}")[0][0]


def new_role(engine):
    """Roles belong to the whole server, which the tests share."""
    engine.query(f"CREATE ROLE {(role := f'reader_{engine.server.database}')}")
    return role


@on_every_engine
@pytest.mark.parametrize("day", [", 1 AS sqlrel_scored_on", ""], ids=["daily", "by key"])
def test_a_history_of_scores_is_never_replaced(engine, model, day):
    engine.query(f"CREATE TABLE sqlrel_scores AS SELECT member, came AS sqlrel_scored_at{day} FROM visit")
    for way, options in (("apply", []), ("apply", ["--store"]), ("script", ["--store"])):
        with pytest.raises(SqlrelError, match=r"did not make|was not made by sqlrel"):
            deploy(way, engine, model, *options)
    assert count(engine, "sqlrel_scores") == 90 and not exists(engine, "sqlrel_features")


@pytest.mark.parametrize("engine_name", DATABASES)
def test_a_stored_table_that_dbt_has_taken_over_is_kept(engine, model):
    deploy("apply", engine, model, "--store")
    engine.query("ALTER TABLE sqlrel_scores ADD COLUMN sqlrel_scored_on DATE")
    with pytest.raises(SqlrelError, match="did not make"):
        deploy("apply", engine, model)


@on_every_engine
def test_the_script_keeps_a_view_of_the_users_and_its_own_after_a_failure(engine, model):
    engine.query("CREATE VIEW predictions AS SELECT 42 AS mine")
    with pytest.raises(SqlrelError, match="was not made by sqlrel"):
        deploy("script", engine, model, "--prefix", "")
    assert engine.rows("SELECT * FROM predictions") == [(42,)] and not exists(engine, "features")

    deploy("script", engine, model)
    views = [f"SELECT * FROM sqlrel_{name} ORDER BY id" for name in ("features", "predictions")]
    before = list(map(engine.query, views))
    with pytest.raises(SqlrelError, match="gone"):
        deploy("script", engine, with_classes(model), "--table", "gone")
    assert list(map(engine.query, views)) == before


@both_ways
@on_postgres
def test_row_level_security_holds_in_the_views_and_the_table(engine, model, way):
    role = new_role(engine)
    engine.query(
        f"GRANT SELECT ON member, visit TO {role}; ALTER DEFAULT PRIVILEGES GRANT SELECT ON TABLES TO {role};"
        "ALTER TABLE member ENABLE ROW LEVEL SECURITY; CREATE POLICY few ON member USING (id < 3)"
    )
    deploy(way, engine, model, "--store")
    names = ["sqlrel_features", "sqlrel_predictions", "sqlrel_scores"]
    assert [count_as(engine, role, name) for name in names] == [3, 3, 0]

    engine.query(f"CREATE POLICY few ON sqlrel_scores FOR SELECT TO {role} USING (id < 3)")
    engine.query("CREATE POLICY fewer ON sqlrel_scores AS RESTRICTIVE USING (id > 0)")
    engine.query("ALTER VIEW sqlrel_features RESET (security_invoker)")
    for retrained in (model, with_classes(estimator_of(model.task, model.features_[1:]))):
        deploy(way, engine, retrained, "--store")
        assert [count_as(engine, role, name) for name in names] == [3, 3, 2]
        assert count(engine, "sqlrel_scores") == 8


@both_ways
@on_postgres
def test_postgres_keeps_grants_indexes_and_settings_when_the_columns_change(engine, model, way):
    role = new_role(engine)
    deploy(way, engine, model, "--store")
    engine.query(f"""
        GRANT SELECT ON sqlrel_predictions TO {role} WITH GRANT OPTION; GRANT SELECT (id) ON sqlrel_scores TO PUBLIC;
        ALTER VIEW sqlrel_features OWNER TO {role}; GRANT SELECT ON member, visit TO {role};
        ALTER DEFAULT PRIVILEGES GRANT ALL ON TABLES TO PUBLIC;
        ALTER VIEW sqlrel_predictions SET (security_invoker = false, security_barrier = true);
        ALTER TABLE sqlrel_scores SET (fillfactor = 70), ADD PRIMARY KEY (id);
        CREATE INDEX mine ON sqlrel_scores (prediction); COMMENT ON VIEW sqlrel_predictions IS 'it''s mine';
        COMMENT ON COLUMN sqlrel_scores.id IS 'who'; COMMENT ON COLUMN sqlrel_scores."p_True" IS 'goes';
        ALTER PROCEDURE sqlrel_refresh() SECURITY DEFINER SET work_mem = '9MB'""")
    state = """
        SELECT relname, relowner, reloptions, obj_description(oid), col_description(oid, 1),
          ARRAY(SELECT unnest(coalesce(relacl, acldefault('r', relowner)))::text ORDER BY 1),
          (SELECT attacl::text FROM pg_attribute WHERE attrelid = oid AND attname = 'id'),
          (SELECT (prosecdef, proconfig)::text FROM pg_proc WHERE proname = 'sqlrel_refresh')
        FROM pg_class WHERE relnamespace = 'public'::regnamespace ORDER BY 1"""
    before = engine.rows(state)
    for retrained in (model, with_classes(estimator_of(model.task, model.features_[1:]))):
        deploy(way, engine, retrained, "--store")
        assert engine.rows(state) == before
    assert engine.query("SELECT * FROM sqlrel_scores")[0] == ["id", "prediction", "sqlrel_scored_at"]


@on_postgres
@pytest.mark.parametrize(
    ("addition", "message"),
    [
        ("ALTER TABLE sqlrel_scores ADD note text", "a column or a publication of yours"),
        ("CREATE PUBLICATION mine FOR TABLE sqlrel_scores", "a column or a publication of yours"),
        ('CREATE POLICY high ON sqlrel_scores USING ("p_True" > 0.5)', "lacks a column.*CREATE POLICY high"),
    ],
)
def test_postgres_refuses_other_columns_rather_than_lose_an_addition(engine, model, addition, message):
    deploy("apply", engine, model, "--store")
    engine.query(addition)
    deploy("apply", engine, model)
    before = engine.query("SELECT * FROM sqlrel_scores")
    with pytest.raises(SqlrelError, match=message):
        deploy("apply", engine, with_classes(model))
    assert engine.query("SELECT * FROM sqlrel_scores") == before and len(before[1]) == 8


@both_ways
@on_postgres
def test_scores_are_stored_under_a_publication_of_all_tables(engine, model, way):
    engine.query("CREATE PUBLICATION everything FOR ALL TABLES")
    deploy(way, engine, model, "--store")
    engine.query("CALL sqlrel_refresh()")
    assert count(engine, "sqlrel_scores") == 8


@on_postgres
def test_no_setting_passes_to_a_poolers_next_client(engine, model):
    settings = "SELECT pg_backend_pid(), current_setting('jit'), current_setting('lock_timeout')"
    with running_pgbouncer(engine.server) as pool:
        before = pool.run(settings)
        model.create_views(pool.url, store=True)
        assert pool.run(settings) == before
    assert count(engine, "sqlrel_scores") == 8


@on_postgres
def test_the_views_can_be_read_while_apply_scores(engine, model):
    deploy("apply", engine, model, "--store")
    engine.query("CREATE VIEW slow AS SELECT * FROM member WHERE (SELECT pg_advisory_xact_lock_shared(1)::text) = ''")
    with ThreadPoolExecutor() as pool, engine.server.connect() as holder:
        holder.execute("SELECT pg_advisory_lock(1)")
        applying = pool.submit(with_classes(model).create_views, engine.place, table="slow")
        while not engine.rows("SELECT 1 FROM pg_locks WHERE NOT granted") and not applying.done():
            time.sleep(0.02)
        for name in ("features", "predictions", "scores"):
            assert len(engine.server.run("SET lock_timeout = '2s'", f"SELECT * FROM sqlrel_{name}")) == 8
    assert applying.result()[-1] == "sqlrel_scores"


@on_postgres
def test_a_dbt_view_on_postgres_runs_with_its_readers_rights(engine, model, tmp_path):
    export(model, "--dialect", "postgres", "--dbt", tmp_path)
    hook = config_of(tmp_path / "models" / "sqlrel" / "sqlrel_predictions.sql")["post_hook"]
    engine.query("CREATE VIEW built AS SELECT 1")
    engine.query(jinja2.Template(hook).render(this="built"))
    assert engine.rows("SELECT reloptions FROM pg_class WHERE relname = 'built'") == [(["security_invoker=true"],)]


@pytest.mark.parametrize("engine_name", ["duckdb", "sqlite"])
def test_a_file_keeps_the_users_additions(engine, model):
    deploy("apply", engine, model, "--store")
    engine.query("CREATE INDEX mine ON sqlrel_scores (prediction)")
    other, state = {
        "duckdb": (
            "COMMENT ON VIEW sqlrel_features IS 'it''s mine'",
            "SELECT index_name FROM duckdb_indexes() UNION SELECT comment FROM duckdb_views() WHERE comment <> ''",
        ),
        "sqlite": (
            "CREATE TRIGGER noted AFTER DELETE ON sqlrel_scores BEGIN SELECT 1; END",
            "SELECT name FROM sqlite_master",
        ),
    }[engine.dialect]
    engine.query(other)
    before = sorted(engine.rows(state))
    deploy("apply", engine, with_classes(model))
    with pytest.raises(SqlrelError, match=r"(?i)use --apply"):
        deploy("script", engine, model, "--store")
    assert sorted(engine.rows(state)) == before

    engine.query("ALTER TABLE sqlrel_scores ADD COLUMN note TEXT")
    with pytest.raises(SqlrelError, match="would drop your column 'note'"):
        deploy("apply", engine, model)


@pytest.mark.parametrize("engine_name", ["duckdb"])
def test_a_duckdb_script_never_reads_the_namesakes_in_main(engine, model):
    script = export(model, "--target-schema", "scoring")
    assert "not the current one" in run_in_client(engine, f"CREATE SCHEMA club; USE club;\n\n{script}")
    assert not exists(engine, "scoring.sqlrel_features")


@both_ways
@on_mysqls
def test_mysql_keeps_an_index_and_a_views_security(engine, model, way):
    deploy(way, engine, model, "--store")
    engine.query("CREATE INDEX mine ON sqlrel_scores (p_True)")
    engine.query("ALTER SQL SECURITY DEFINER VIEW sqlrel_features AS SELECT 1 AS made_by_sqlrel")
    engine.query("CALL sqlrel_refresh()")
    deploy(way, engine, estimator_of(model.task, model.features_[1:]), "--store")
    security = "SELECT security_type FROM information_schema.views WHERE table_schema = database() ORDER BY table_name"
    assert engine.rows(security) == [("DEFINER",), ("INVOKER",)]
    with pytest.raises(SqlrelError, match="Drop your own indexes"):
        deploy(way, engine, with_classes(model), "--store")
    assert len(engine.rows("SELECT p_True FROM sqlrel_scores FORCE INDEX (mine)")) == 8


@on_mysqls
def test_mysqls_objects_outlive_the_account_that_made_them_and_keep_their_grants(engine, model):
    database = engine.server.database
    maker, caller = f"maker_{database}", f"caller_{database}"
    engine.server.run(f"CREATE USER {maker} IDENTIFIED BY 'x', {caller}", f"GRANT ALL ON {database}.* TO {maker}")
    model.create_views(engine.server.url_as(f"{maker}:x"), store=True)
    engine.server.run(f"DROP USER {maker}", f"GRANT EXECUTE ON PROCEDURE sqlrel_refresh TO {caller}")
    engine.query("CALL sqlrel_refresh()")
    assert count(engine, "sqlrel_predictions") == count(engine, "sqlrel_scores") == 8
    deploy("apply", engine, estimator_of(model.task, model.features_[1:]))
    assert "sqlrel_refresh" in str(engine.rows(f"SHOW GRANTS FOR {caller}"))


@on_mysqls
def test_scores_are_stored_where_every_table_needs_a_primary_key(engine, engine_name, model):
    setting = "innodb_force_primary_key" if engine_name == "mariadb" else "sql_require_primary_key"
    engine.query(f"SET GLOBAL {setting} = ON")
    try:
        for each in (with_classes(model), model):
            deploy("apply", engine, each, "--store")
            engine.query("CALL sqlrel_refresh()")
    finally:
        engine.query(f"SET GLOBAL {setting} = OFF")
    names, rows = engine.query("SELECT * FROM sqlrel_scores")
    assert names == ["id", "prediction", "p_False", "p_True", "sqlrel_scored_at"] and len(rows) == 8


@pytest.mark.xdist_group("spark")
def test_spark_keeps_the_older_table_if_the_new_one_cannot_take_its_name(new_database):
    engine = new_database("spark")
    engine.query("CREATE TABLE scores AS SELECT 7 AS n")
    with pytest.raises(Exception, match="the older one stays"):
        engine.query(f"BEGIN {swap_table('scores', 'missing', 'aside')} END")
    assert engine.rows("SELECT * FROM scores") == [(7,)] and not exists(engine, "aside")


def test_a_daily_history_on_spark_is_merged_and_never_overwritten(tmp_path):
    task = club_task(tmp_path, club_tables())
    model = estimator_of(task, few_features(task))
    export(model, "--dialect", "spark", "--dbt", tmp_path, "--store", "--cutoff", "now")
    config = config_of(tmp_path / "models" / "sqlrel" / "sqlrel_scores.sql")
    assert (config["incremental_strategy"], config["unique_key"]) == ("merge", ["sqlrel_scored_on", "`id`"])
