"""Random features and trees over awkward data give on every engine what they give in Python."""

import pytest

from sqlrel.deployment.queries import DIALECTS, all_queries
from sqlrel.sql.export import Scored
from tests.deployment.agreement import assert_close, assert_predictions, by_key
from tests.deployment.awkward import make_case
from tests.deployment.engines import IS_FULL

pytestmark = pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")

SEEDS = range(60) if IS_FULL else (0, 1, 2, 3, 5, 9, 10, 13, 17, 19)
SPARK_SEEDS = range(20) if IS_FULL else (0, 2, 13)  # it needs seconds to plan each query
# What the SQL has where it meets a symmetric table, a keyless one, a hub, and a row that several routes reach.
STEPS = ("_both_ways", "_numbered", "_changes", "_rows_once")


def test_random_features_and_trees(engine_name, new_database):
    met = set()
    for seed in SPARK_SEEDS if engine_name == "spark" else SEEDS:
        engine = new_database(engine_name)
        case = make_case(seed, 5 if engine_name == "spark" else 12, engine.holds_nan)
        model = case.model
        engine.load(case.tables)
        queries = all_queries(model, DIALECTS[engine.dialect], Scored(model.problem.examples))
        features, predictions = (query.text for query in queries)
        n_keys = len(model.problem.examples.key) or 1
        assert_close(*by_key(engine.query(features), n_keys), case.values, f"with seed {seed}")
        assert_predictions(*by_key(engine.query(predictions), n_keys), model, case.values)
        met.update(step for step in STEPS if step in features)
    assert met == set(STEPS)
