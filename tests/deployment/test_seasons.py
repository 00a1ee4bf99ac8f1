"""Seasons and rates give on every engine what they give in Python."""

from dataclasses import replace

import numpy as np
import pytest

from sqlrel.export.dialects import DIALECTS
from sqlrel.export.model_query import Scored
from sqlrel.export.queries import all_queries
from sqlrel.language.terms import (
    Age,
    Aggregate,
    Attribute,
    Condition,
    Field,
    Formula,
    Ratio,
    Season,
    Test,
    matching,
    over,
)
from tests.deployment.agreement import assert_close, assert_predictions, by_key
from tests.deployment.awkward import make_case
from tests.worlds import make_world

pytestmark = pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")

SEED, TABLE, AGE, USUAL = 5, "t1", Age("at"), 0.3


def between(aggregate, near, far):
    return aggregate.where(Condition(0, Test(AGE, ">", near))).where(Condition(0, Test(AGE, "within", far)))


def season_of(aggregate):
    years = [(between(aggregate, end - 1, end), between(aggregate, end, end + 2)) for end in range(1, 6)]
    return Season(*zip(*years, strict=True), USUAL)


def test_seasons_of_five_years_and_rates(engine):
    problem = make_world(SEED).problem
    count = over((matching(problem.table, TABLE, (), problem.naming),))
    total = over(count.path, "sum", Attribute(0, Field("x")))
    seasons = [season_of(each) for each in (count, total, replace(total, function="avg"))]
    rates = [Ratio(each, Aggregate("max", count.clause, AGE), 0, 3) for each in (count, total)]
    case = make_case(SEED, 0, engine.holds_nan, [*seasons, *rates, Formula(total, "*", seasons[0])])
    assert all(USUAL in each and len(set(each)) > 2 for each in case.values[:3].tolist())
    assert np.isnan(case.values[3:5]).any(axis=1).all()
    model = case.model
    features, predictions = all_queries(model, DIALECTS[engine.dialect], Scored(model.problem.examples))
    engine.load(case.tables)
    n_keys = len(model.problem.examples.key) or 1
    assert_close(*by_key(engine.query(features.text), n_keys), case.values, "in the features")
    assert_predictions(*by_key(engine.query(predictions.text), n_keys), model, case.values)
