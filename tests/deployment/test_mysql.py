"""Where Oracle's MySQL and MariaDB have traps of their own, and a sample of what the full run asks of MySQL."""

from collections import Counter

import pyarrow as pa
import pytest
from sqlglot import exp

import sqlrel
from sqlrel.export.dialects import DIALECTS
from sqlrel.export.model_query import Scored
from sqlrel.export.queries import all_queries
from sqlrel.export.script import script
from sqlrel.export.trees import features_tested
from sqlrel.language.terms import Attribute, Condition, Field, Holds, Step, Test, over
from tests.deployment.agreement import (
    assert_close,
    assert_features_agree,
    assert_predictions,
    assert_views_agree,
    by_key,
)
from tests.deployment.awkward import make_case
from tests.deployment.club import club_on, estimator_of
from tests.deployment.engines import split
from tests.servers import on_mysql

pytestmark = [on_mysql, pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")]


def star_task(source, folder):
    (folder / "star.toml").write_text(
        'tables.item = { key = "id", links = [] }\ntables.part.links = [{ columns = "ref", to = "item" }]'
    )
    task = sqlrel.Task(sqlrel.connect(source, folder / "star.toml"), "item")
    return task, (Step(task.db.schema.links[0], up=False),)


def test_every_function_in_views_and_for_one_entity(new_database, tmp_path):
    engine = new_database("mysql")
    model = club_on(engine, tmp_path)
    model.create_views(engine.place)
    assert_views_agree(engine, model)
    values = model.feature_values(model.task.all_rows())[:, [4]]
    assert_predictions(*engine.query(model.to_entity_sql("mysql"), 4), model.fitted_model(), values)


@pytest.mark.parametrize("name", ["mysql", "mariadb"])
def test_text_means_the_same_over_a_latin1_connection(name, new_database, tmp_path):
    engine, words = new_database(name), ["é", "ж", "x"]
    listed = ", ".join(f"'{word}'" for word in words)
    engine.server.run(
        f"CREATE TABLE item (id enum({listed}))",
        f"CREATE TABLE part (ref varchar(1), one enum({listed}), some set({listed}), plain varchar(1))",
        f"INSERT INTO item VALUES ({listed.replace(', ', '), (')})",
        "INSERT INTO part VALUES " + ", ".join(f"('{word}', '{word}', '{word}', '{word}')" for word in words),
    )
    task, path = star_task(engine.place, tmp_path)
    tests = [Test(Field(column), "=", word) for column in ("one", "some", "plain") for word in words]
    model = estimator_of(task, [over(path).where(Condition(0, test)) for test in tests])
    engine.server.run("SET NAMES latin1", *split(script(model.views(DIALECTS["mysql"], "sqlrel_", None, None, None))))
    found = {key: list(counts) for key, *counts in engine.rows("SELECT * FROM sqlrel_features")}
    assert found == {word: [float(word == each) for each in words] * 3 for word in words}


@pytest.fixture
def spilling(new_database):
    """A database on Oracle's MySQL where no temporary table fits in memory."""
    engine = new_database("mysql")
    engine.query("SET GLOBAL tmp_table_size = 1024")
    yield engine
    engine.query("SET GLOBAL tmp_table_size = DEFAULT")


def test_steps_that_several_others_read_may_spill(spilling):
    case = make_case(0, 10, spilling.holds_nan)
    spilling.load(case.tables)
    features, _ = all_queries(case.model, DIALECTS["mysql"], Scored(case.model.problem.examples))
    reads = Counter(table.name for table in features.tree.find_all(exp.Table))
    assert {reads[step.alias] for step in features.tree.ctes} == {1}
    assert_close(*by_key(spilling.query(features.text), len(features.keys)), case.values)


def test_more_features_than_innodb_has_columns(spilling):
    """A single group of trees tests them all, as in a forest."""
    tables = {"item": pa.table({"id": range(6), "x": [0, 300, 700, 1100, 1199, None]})}
    spilling.load(tables)
    task = sqlrel.Task(sqlrel.connect(tables), "item")
    model = estimator_of(task, [Holds(Test(Field("x"), ">", i)) for i in range(1200)], n_trees=25, depth=7)
    assert len(features_tested(model.fitted_model().ensemble, [range(25)])) > 1017
    assert model.create_views(spilling.place) == ["sqlrel_features", "sqlrel_features_2", "sqlrel_predictions"]
    assert_views_agree(spilling, model)
    assert_features_agree(spilling, model)


def test_more_variances_than_a_row_of_innodb_holds(spilling, tmp_path):
    parts = {"ref": [i % 4 for i in range(40)], "x": [float(i * i % 23) for i in range(40)]}
    tables = {"item": pa.table({"id": range(5)}), "part": pa.table(parts)}
    spilling.load(tables)
    task, path = star_task(tables, tmp_path)
    spread = over(path, "stddev", Attribute(0, Field("x")))
    model = estimator_of(task, [spread.where(Condition(0, Test(Field("x"), ">", i / 20))) for i in range(400)])
    model.create_views(spilling.place)
    assert_views_agree(spilling, model)
