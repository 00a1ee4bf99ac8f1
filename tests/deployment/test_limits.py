"""Models that are wider, deeper or join more than an engine allows in one step."""

import random
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pytest

import sqlrel
from sqlrel.export.dialects import DIALECTS
from sqlrel.language.terms import Field, Holds, Step, Test, Weight, WeightTable, over
from sqlrel.models.model import Model, Output
from sqlrel.task.inputs import MAX_CLASSES
from tests.deployment.agreement import assert_predictions, assert_views_agree, by_key
from tests.deployment.awkward import random_ensemble
from tests.deployment.club import club_on, club_tables, club_task, estimator_of, few_features
from tests.extent import IS_FULL
from tests.servers import MYSQL_IN_FULL

pytestmark = pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")


def assert_predicts_alike(engine, model):
    values = model.feature_values(model.task.all_rows())
    assert_predictions(*by_key(engine.query(model.to_sql(engine.dialect))), model.fitted_model(), values)


def test_deep_trees(engine, tmp_path):
    model = club_on(engine, tmp_path, few_features)
    assert_predicts_alike(engine, estimator_of(model.task, model.features_, n_trees=30, depth=60, chain=True))


@pytest.mark.parametrize("name", ["postgres", *["sqlite"] * IS_FULL])
def test_more_features_than_a_select_has_columns(name, new_database, tmp_path):
    engine, tables = new_database(name), {"item": pa.table({"id": range(6), "x": [0, 500, 900, 1400, 2099, None]})}
    engine.load(tables)
    task, n = sqlrel.Task(sqlrel.connect(tables), "item"), DIALECTS[name].max_columns + 300
    model = estimator_of(task, [Holds(Test(Field("x"), ">", i)) for i in range(n)], n_trees=n // 13, depth=5)
    with pytest.raises(sqlrel.SqlrelError, match=f"{n:,} features are more than"):
        model.to_sql(engine.dialect, "features")

    assert len(np.unique([tree.feature for tree in model.fitted_model().ensemble.trees])) > DIALECTS[name].max_columns
    assert model.create_views(**engine.target) == ["sqlrel_features", "sqlrel_features_2", "sqlrel_predictions"]
    assert_views_agree(engine, model)


@pytest.mark.parametrize("name", ["sqlite", "postgres", "mariadb", MYSQL_IN_FULL])
def test_more_paths_than_a_select_has_joins(name, new_database, tmp_path):
    children = {f"child{i}": pa.table({"ref": [j * i % 5 for j in range(9)]}) for i in range(70)}
    engine, tables = new_database(name), {"item": pa.table({"id": range(5)}), **children}
    engine.load(tables)
    links = "".join(f'[tables.{child}]\nlinks = [{{ columns = "ref", to = "item" }}]\n' for child in children)
    (tmp_path / "star.toml").write_text(f'[tables.item]\nkey = "id"\n{links}')
    task = sqlrel.Task(sqlrel.connect(tables, tmp_path / "star.toml"), "item")
    model = estimator_of(task, [over((Step(link, up=False),)) for link in task.db.schema.links], n_trees=30, depth=4)
    model.create_views(**engine.target)
    assert_views_agree(engine, model)


@pytest.mark.parametrize("code", [str, int])
def test_sqlite_looks_weights_up_and_does_not_scan_them_for_each_row(code, new_database, tmp_path):
    codes = [code(i) for i in range(300)]
    engine, tables = new_database("sqlite"), {"item": pa.table({"id": range(600), "code": codes * 2})}
    engine.load(tables)
    (tmp_path / "item.toml").write_text('[tables.item]\nkey = "id"\ncategorical = ["code"]\n')
    task = sqlrel.Task(sqlrel.connect(tables, tmp_path / "item.toml"), "item")
    model = estimator_of(task, [Weight(Field("code"), WeightTable(tuple(codes), tuple(range(300))))])
    _, plan = engine.query(f"EXPLAIN QUERY PLAN {model.to_sql('sqlite', 'features')}")
    assert [step[-1].split()[0] for step in plan if " weight_" in step[-1]] == ["SEARCH"]
    assert_predicts_alike(engine, model)


def with_classes(task, n, output):
    features = [Holds(Test(Field("x"), ">", i)) for i in range(3)]
    ensemble = random_ensemble(random.Random(0), features, np.zeros((3, 1)), n, output, n_trees=2, depth=1)
    model = sqlrel.ForestClassifier(task)
    model.adopt(Model("ForestClassifier", task.problem, ensemble, tuple(range(n))))
    return model


ITEMS = {"item": pa.table({"id": range(5), "x": [0, 1, 2, 3, None]})}


def assert_most_classes_run(engine, *outputs):
    engine.load(ITEMS)
    task = sqlrel.Task(sqlrel.connect(ITEMS), "item")
    for output in outputs:
        assert_predicts_alike(engine, with_classes(task, MAX_CLASSES, output))


def test_more_classes_than_a_function_of_sqlite_has_arguments(new_database):
    assert_most_classes_run(new_database("sqlite"), Output.SOFTMAX, Output.MEAN)


@pytest.mark.full
def test_the_most_classes_that_can_be_learned(engine):
    assert_most_classes_run(engine, Output.SOFTMAX, Output.MEAN, Output.LOGISTIC)


@pytest.mark.parametrize("output", [Output.SOFTMAX, Output.MEAN])
def test_a_tree_is_written_once_for_all_classes_where_there_are_arrays(engine, output):
    tables = {"item": pa.table({"id": range(50), "x": [*range(49), None]})}
    engine.load(tables)
    task = sqlrel.Task(sqlrel.connect(tables), "item")
    ensemble = random_ensemble(random.Random(0), [Field("x")], np.arange(49.0)[None], 5, output, n_trees=30, depth=4)
    model = sqlrel.ForestClassifier(task)
    model.adopt(Model("ForestClassifier", task.problem, ensemble, tuple(range(5))))
    assert_predicts_alike(engine, model)
    assert model.to_sql().count("-- Tree 30\n") == 1


def test_the_sql_grows_only_in_step_with_the_classes():
    task = sqlrel.Task(sqlrel.connect(ITEMS), "item")
    few, many = (len(with_classes(task, n, Output.SOFTMAX).to_sql("sqlite")) for n in (30, 120))
    assert many < 4.2 * few


def test_what_an_engine_cannot_hold_is_refused_by_name(tmp_path):
    task = club_task(tmp_path, club_tables())
    model = estimator_of(task, few_features(task))
    values = model.feature_values(task.all_rows())
    full = random_ensemble(random.Random(0), model.features_, np.nan_to_num(values), 1, Output.MEAN, 1, 11)
    model.adopt(replace(model.fitted_model(), ensemble=full))
    with pytest.raises(sqlrel.SqlrelError, match="2,048 leaves nests deeper than SQLite"):
        model.to_sql("sqlite")
    path = model.features_[0].path
    model = estimator_of(task, [Holds(Test(replace(over(path), function="mode", of=Field("kind")), "=", "a\0b"))])
    with pytest.raises(sqlrel.SqlrelError, match="PostgreSQL's text cannot hold"):
        model.to_sql("postgres")


def test_the_deepest_nesting_that_sqlite_is_given_runs(new_database, tmp_path):
    engine = new_database("sqlite")
    model = club_on(engine, tmp_path, few_features)
    model = estimator_of(model.task, model.features_, n_trees=2, depth=10)
    model.create_views(**engine.target, verify=True)
    assert_views_agree(engine, model)
