"""A model's linear start gives in SQL what it gives in Python."""

import numpy as np
import pyarrow as pa
import pytest

import sqlrel
from sqlrel.export.dialects import DIALECTS
from sqlrel.language.terms import Attribute, Field, Formula, over
from tests.deployment.agreement import assert_predictions, assert_views_agree, by_key
from tests.deployment.club import club_on, every_function
from tests.deployment.exporting import on_every_engine
from tests.deployment.starts import KINDS, with_start

pytestmark = pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")


def of_visits(task):
    """The averages are missing for some members."""
    path, paid = every_function(task)[0].path, Attribute(0, Field("paid"))
    floor = over(path, "avg", Attribute(0, Field("size")))
    return [over(path, "avg", paid), floor, over(path), over(path, "max", paid), every_function(task)[-1]]


def assert_predicts_alike(engine, model):
    values = model.feature_values(model.task.all_rows())
    assert_predictions(*by_key(engine.query(model.to_sql(engine.dialect))), model.fitted_model(), values)


@pytest.fixture
def club(engine, tmp_path):
    model = club_on(engine, tmp_path, of_visits)
    assert np.isnan(model.feature_values(model.task.all_rows())[:2]).any(axis=1).all()
    return model.task, model.features_


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.sampled
def test_every_kind_of_start(engine, club, kind):
    assert_predicts_alike(engine, with_start(*club, kind))


@pytest.mark.parametrize("kind", ["softmax", "factor"])
def test_a_start_with_no_trees(engine, club, kind):
    assert_predicts_alike(engine, with_start(*club, kind, n_trees=0))


def test_more_trees_than_are_written_out_for_spark(engine, club):
    assert_predicts_alike(engine, with_start(*club, "factor", n_trees=40))


@on_every_engine
def test_views_are_verified_and_hold_the_features_that_only_the_start_reads(engine, club):
    model = with_start(*club, "log factor")
    model.create_views(**engine.target, verify=True)
    assert_views_agree(engine, model)


@pytest.mark.parametrize("engine_name", ["duckdb", "postgres"])
@pytest.mark.parametrize("kind", ["sum", "factor"])
def test_the_sum_is_the_same_double(engine, kind, tmp_path):
    engine.load(tables := {"item": pa.table({"id": range(200), "x": np.random.default_rng(0).normal(size=200)})})
    features = [Field("x"), *(Formula(Field("x"), operator, Field("x")) for operator in "*+")]
    model = with_start(sqlrel.Task(sqlrel.connect(tables), "item"), features, kind, n_trees=60)
    _, rows = by_key(engine.query(model.to_sql(engine.dialect)))
    assert [row[1] for row in rows] == model.predict(model.task.all_rows()).tolist()


@pytest.mark.parametrize("engine_name", ["duckdb"])
def test_the_start_is_computed_once_and_says_what_it_is(club):
    model = with_start(*club, "factor", n_trees=20)
    sql, slope = model.to_sql(), model.fitted_model().ensemble.start.terms[0].slopes[0]
    assert sql.count(DIALECTS["duckdb"].real(slope).name) == 1 and sql.count("GREATEST(") == 1
    assert sql.startswith("-- Predicts stayed with 3 linear terms and 20 trees over 5 features.")
    assert sql.index("-- The start:") < sql.index("as multiples of the start") < sql.index("-- Tree 1")


@pytest.mark.parametrize("engine_name", ["sqlite"])
@pytest.mark.parametrize("kind", ["softmax", "factor"])
def test_the_start_is_carried_through_batches_of_features(engine, kind, monkeypatch):
    columns = {f"x{i}": np.random.default_rng(i).normal(size=20) for i in range(30)}
    engine.load(tables := {"item": pa.table({"id": range(20), **columns})})
    model = with_start(sqlrel.Task(sqlrel.connect(tables), "item"), list(map(Field, columns)), kind, n_trees=12)
    monkeypatch.setattr(DIALECTS["sqlite"], "max_stored_columns", 150)
    sql = model.to_sql("sqlite")
    assert sql.count("-- The sum of the trees") > 2 and sql.count("-- The start:") == 1
    assert_predicts_alike(engine, model)
