"""Matches on every engine, against the nested-loop twin."""

from datetime import timedelta

import numpy as np
import pyarrow as pa
import pytest

from sqlrel.export.dialects import DIALECTS
from sqlrel.export.model_query import Scored
from sqlrel.export.queries import one_query
from sqlrel.language.terms import Attribute, Condition, Field, Ratio, Recency, Step, Test, aggregates_in, matching, over
from sqlrel.models.model import Ensemble, Model
from tests.deployment.agreement import assert_close, by_key
from tests.deployment.test_long_histories import START, by_the_twin, sales, task_and_path, window, with_another_future

pytestmark = pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")


def matches(problem):
    """Sales of the review's kind and store; all sales; and other reviews whose sales are of its kind."""
    [to_sale] = (Step(link, True) for link in problem.schema.links_from("review"))
    kind, store = (Field(name, (to_sale,)) for name in ("kind", "store"))
    sharing = [("sale", [(Field("kind"), kind), (Field("store"), store)]), ("sale", []), ("review", [(kind, kind)])]
    return to_sale, [(matching("review", table, shared, problem.naming),) for table, shared in sharing]


def features_of(problem):
    to_sale, (alike, everything, reviews) = matches(problem)
    refund, last_three = Attribute(0, Field("refund")), Condition(0, Test(Recency(), "<=", 3))
    return (
        over(alike, "avg", Attribute(0, Field("amount"))).where(last_three),
        Ratio(over(alike, "sum", refund), over(alike, "count", refund), 0.25, 4),
        over(everything, "max", refund).where(Condition(0, window(7))),
        over(reviews, "sum", Attribute(0, Field("refund", (to_sale,)))),
    )


def query_of(problem, features, dialect, is_long, **scored):
    paths = tuple({each.path for feature in features for each in aggregates_in(feature)}) * is_long
    model = Model("FeatureLearner", problem, Ensemble(features, (0.0,) * len(features)), long_histories=paths)
    return one_query(model, DIALECTS[dialect], "features", Scored(problem.examples, **scored))


@pytest.mark.parametrize("is_long", [True, False])
@pytest.mark.sampled
def test_matches_equal_the_twin_and_read_no_future(engine, tmp_path, is_long):
    tables, now = sales(60), START + timedelta(days=25)
    engine.load(changed := with_another_future(tables, now))
    task, _ = task_and_path(tmp_path, changed)
    features = features_of(task.problem)
    before, after = (by_the_twin(task, each, features) for each in (tables, changed))
    is_early = np.array([each < now for each in tables["review"]["asked"].to_pylist()])
    assert is_early.sum() > 20 and (abs(before - after) > 0.1).any(axis=1).all()
    query = query_of(task.problem, features, engine.dialect, is_long)
    engine.index([query])
    assert_close(*by_key(engine.query(query.text)), np.where(is_early, before, after))


def test_a_match_on_a_flag(engine, tmp_path):
    tables = sales(30)
    tables["sale"] = tables["sale"].append_column("online", [[True, False, None] * 10])
    engine.load(tables)
    task, (to_sale, *_) = task_and_path(tmp_path, tables)
    shared = [(Field("online"), Field("online", (to_sale,)))]
    features = (over((matching("review", "sale", shared, task.problem.naming),)),)
    query = query_of(task.problem, features, engine.dialect, True)
    assert_close(*by_key(engine.query(query.text)), by_the_twin(task, tables, features))


def test_the_shared_columns_and_the_links_that_lead_to_them_are_asked_to_have_indexes(tmp_path):
    problem = task_and_path(tmp_path, sales(8))[0].problem
    indexed = {each.split(" ON ")[1] for each in query_of(problem, features_of(problem), "postgres", True).indexes}
    expected = ['"sale"("kind", "store")', '"sale"("kind")', '"review"("sale")', '"sale"("id")', '"review"("id")']
    assert {each.replace(" (", "(") for each in indexed} == set(expected)


def test_at_one_moment_a_group_is_joined_once_unless_each_example_leaves_itself_out(engine, tmp_path):
    tables, now = sales(60), START + timedelta(days=25)
    engine.load(tables)
    task, _ = task_and_path(tmp_path, tables)
    features = features_of(task.problem)
    query = query_of(task.problem, features, engine.dialect, True, cutoff=now)
    assert "review_history" in query.text and "sale_history" not in query.text
    moved = tables | {"review": pa.table(tables["review"].to_pydict() | {"asked": [now] * 60})}
    assert_close(*by_key(engine.query(query.text)), by_the_twin(task, moved, features))
