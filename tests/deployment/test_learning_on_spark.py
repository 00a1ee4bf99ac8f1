"""Spark as a source, in a session whose time zone is not UTC: its catalog, checks, errors, and what is left behind."""

import pickle
import random
import signal
import threading
import time
from datetime import UTC, datetime

import pyarrow as pa
import pytest
from sqlglot import exp

import sqlrel
from examples.shop import generate_shop
from sqlrel.compute.examples import load_examples
from sqlrel.engines import spark
from sqlrel.language.bias import Bias
from sqlrel.language.terms import Step, over
from sqlrel.search.plan import plan_paths
from sqlrel.search.space import Space
from sqlrel.search.steering import Steering, Wishes
from sqlrel.sql import nodes
from sqlrel.task import read_examples
from tests.deployment.engines import ZONE
from tests.estimators.support import given, stump
from tests.extent import IS_FULL
from tests.language.test_twin import assert_as_twin, at_many_cutoffs, with_nulls
from tests.searches import SHARE_ALL, configure
from tests.worlds import make_world

pytestmark = [pytest.mark.xdist_group("spark"), pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")]

# In New York these moments fall on the day before, and the unzoned ones in an hour that the clocks skip.
PEOPLE = pa.table(
    {
        "person_id": range(40),
        "seen": [datetime(2024, 3, 10, 2, i, tzinfo=UTC) for i in range(40)],
        "noted": [datetime(2024, 3, 10, 2, i) for i in range(40)],
        "size": [float("nan"), None, *map(float, range(38))],
        "word": ["${x}", "b"] * 20,
    }
)


@pytest.fixture
def engine(new_database):
    engine = new_database("spark")
    engine.load({"person": PEOPLE})
    return engine


def is_nothing_cached(session):
    return session._jsparkSession.sharedState().cacheManager().isEmpty()


def test_examples_are_duckdbs_and_the_session_is_left_alone(engine):
    session = engine.place
    session.conf.set("spark.sql.ansi.enabled", "false")
    settings, active = session.conf.getAll, type(session).getActiveSession()
    target = "size + (word = '${x}')::INT + day(seen)"
    ours, theirs = (sqlrel.Task(sqlrel.connect(source), "person", target) for source in (session, {"person": PEOPLE}))
    X, y = ours.examples()
    assert y.equals(theirs.examples()[1])
    assert X.equals(theirs.examples()[0])
    with ours.db.engine.session() as own:
        sent = load_examples(own, ours.problem, PEOPLE).relation
        assert own.fetch(nodes.everything(nodes.relation(sent))).select(["seen", "noted"]) == PEOPLE.select([1, 2])
    assert session.conf.getAll == settings
    assert session.conf.get("spark.sql.session.timeZone") == ZONE
    assert type(session).getActiveSession() is active
    assert [name for _, name, _ in engine.rows("SHOW TABLES")] == ["person"]
    assert is_nothing_cached(session)


def test_refusals_are_short_and_name_the_way_out(engine, monkeypatch):
    db = sqlrel.connect(engine.place)
    task = sqlrel.Task(db, "person", "word")
    monkeypatch.setattr(read_examples, "MAX_COLLECTED", 30)
    with pytest.raises(sqlrel.SqlrelError, match=r"over 30 examples.*examples\(sample="):
        task.examples()
    with pytest.raises(sqlrel.SqlrelError, match=r"cannot be pickled.*n_jobs"):
        pickle.dumps(task)
    with pytest.raises(sqlrel.SqlrelError, match=r"^Cannot read the examples.*\[CAST_INVALID_INPUT\].{,300}$"):
        sqlrel.Task(db, "person", "word::INT").examples(sample=5)
    with pytest.raises(sqlrel.SqlrelError, match="did you mean 'person'"):
        sqlrel.Task(db, "persons")
    engine.query("DROP TABLE person")
    with pytest.raises(sqlrel.SqlrelError, match=r"^Cannot check table 'person': \[TABLE_OR_VIEW_NOT_FOUND\]"):
        sqlrel.Task(db, "person")


def test_discovery_needs_no_schema_file(new_database):
    engine, tables = new_database("spark"), generate_shop(n_customers=50, purchases_per_customer=3, n_stores=3)
    tables = {name: tables[name] for name in ("customer", "purchase")}
    engine.load(tables)
    found = sqlrel.connect(engine.place).schema
    assert found == sqlrel.connect(tables).schema
    assert list(map(str, found.links)) == ["purchase(customer_id) -> customer(customer_id)"]


def test_views_other_databases_and_key_checks(engine, new_database, tmp_path):
    other = new_database("spark")
    other.load({"visit": pa.table({"visit_id": [1, 1, 2], "person_id": [0, 1, 99]})})
    visit = f"{other.place.catalog.currentDatabase()}.visit"
    engine.query("CREATE TEMPORARY VIEW large AS SELECT person_id, size > 5 AS is_large FROM person")
    engine.place.table("person").select("word").createTempView("words")
    (schema := tmp_path / "schema.toml").write_text(
        f'[tables."{visit}"]\nkey = "visit_id"\nlinks = [{{ columns = "person_id", to = "person" }}]'
    )
    db = sqlrel.connect(engine.place, schema)
    assert db.schema.table("large").column("is_large").origins == (("person", "size"),)
    assert db.schema.table("words").column("word").origins == (("person", "word"),)
    with pytest.warns(sqlrel.SqlrelWarning) as caught:
        sqlrel.Task(db, "person", "word")
    said = "\n".join(str(each.message) for each in caught)
    assert "visit_id = 1 occurs more than once" in said
    assert "points at no row in 1 of its rows" in said


def test_a_table_of_scores_replaces_only_its_own(engine, tmp_path):
    local = stump(sqlrel.Task(sqlrel.connect({"person": PEOPLE}), "person", "word"))
    with pytest.raises(sqlrel.SqlrelError, match="connected to Spark"):
        local.write_table("scores")
    local.save(tmp_path / "model.json")
    model = sqlrel.load(tmp_path / "model.json", sqlrel.connect(engine.place))
    model.write_table("scores")
    assert len(engine.rows("SELECT prediction FROM scores")) == 40
    engine.query("CREATE TEMPORARY VIEW few AS SELECT * FROM person WHERE person_id < 3")
    model.write_table("scores", table="few")
    for name in ("person", "few"):
        with pytest.raises(sqlrel.SqlrelError, match=f"already has .*{name!r}"):
            model.write_table(name)
    engine.query("CREATE TEMPORARY VIEW broken AS SELECT * FROM person WHERE raise_error(word) IS NULL")
    with pytest.raises(sqlrel.SqlrelError, match="Cannot write the table 'scores'"):
        model.write_table("scores", table="broken")
    assert engine.rows("SELECT person_id FROM scores ORDER BY 1") == [(0,), (1,), (2,)]
    assert [row[1] for row in engine.rows("SHOW TABLES") if not row[2]] == ["person", "scores"]
    assert "scores" not in sqlrel.connect(engine.place).schema.table_names


def test_ctrl_c_cancels_the_job_and_drops_what_was_cached(engine):
    session, main = engine.place, threading.get_ident()
    tracker = session.sparkContext.statusTracker()

    def wait_until(holds):
        deadline = time.monotonic() + 120
        while not holds():
            assert time.monotonic() < deadline
            time.sleep(0.05)

    def press_ctrl_c():
        wait_until(tracker.getActiveJobsIds)
        signal.pthread_kill(main, signal.SIGINT)

    endless = nodes.select({"n": exp.Max(this=exp.column("id"))}, nodes.call("range", nodes.literal(10**15)))
    sparks_handler = signal.signal(signal.SIGINT, signal.default_int_handler)  # that one would cancel every job itself
    try:
        with pytest.raises(KeyboardInterrupt), spark.Engine(session, {}).session() as own:
            own.register(PEOPLE)
            assert not is_nothing_cached(session)
            wait_until(lambda: not tracker.getActiveJobsIds())
            threading.Thread(target=press_ctrl_c).start()
            own.fetch(endless)
    finally:
        signal.signal(signal.SIGINT, sparks_handler)
    wait_until(lambda: not tracker.getActiveJobsIds() and is_nothing_cached(session))


@pytest.mark.parametrize("seed", range(300, 312) if IS_FULL else [300])
@pytest.mark.parametrize("shared", [False, True] if IS_FULL else [True])
def test_what_a_search_is_offered_equals_the_twin(new_database, monkeypatch, seed, shared):
    world, rng, engine = make_world(seed), random.Random(seed), new_database("spark")
    engine.load({name: world.arrow(name) for name in world.problem.schema.table_names})
    configure(monkeypatch, **(SHARE_ALL if shared else {}))
    local, rows = at_many_cutoffs(world)
    bias = Bias(max_depth=2 if IS_FULL else 1)
    plan = plan_paths(local, bias)  # on DuckDB, as each of its many queries would take Spark a second
    plan.paths = dict(rng.sample(list(plan.paths.items()), min(1, len(plan.paths))))
    with spark.Engine(engine.place, {}).session() as session:
        space = Space(
            load_examples(session, world.problem, local.rows), bias, plan, "sql", Steering(world.problem, Wishes())
        )
        summaries = [each for path in space.paths for each in space.summaries_of(path)]
        parents = rng.sample(summaries, min(6, len(summaries))) + [over(path, "instances") for path in space.paths]
        refined = [*space.refine(parents), *space.refine(parents, only_time=True)]
        for block in (space.direct, space.evaluate(summaries), *refined):
            for i in rng.sample(range(len(block)), min(20, len(block))):
                assert_as_twin(world, block.feature(i), with_nulls(block.values[i]), rows)
    assert refined or seed > 300  # the first world has something to refine, and the others may not


def test_char_columns_of_two_lengths_are_linked_as_spark_joins_them(new_database):
    engine = new_database("spark")
    for statement in (
        "CREATE TABLE shop (shop_id CHAR(4)) USING parquet",
        "CREATE TABLE sale (shop_id CHAR(6)) USING parquet",
        "INSERT INTO shop VALUES ('a'), ('bb'), ('cccc')",
        "INSERT INTO sale VALUES ('a'), ('a'), ('cccc')",
    ):
        engine.query(statement)
    task = sqlrel.Task(sqlrel.connect(engine.place), "shop")
    [link] = task.db.schema.links
    model = given(task, over((Step(link, up=False),)))
    joined = engine.rows("SELECT shop.shop_id, count(sale.shop_id) FROM shop LEFT JOIN sale USING (shop_id) GROUP BY 1")
    assert [n for _, n in sorted(joined)] == model.transform(task.all_rows()).iloc[:, 0].tolist() == [2, 0, 1]
    assert sorted(engine.rows(model.to_sql("spark", "features"))) == sorted(joined)
