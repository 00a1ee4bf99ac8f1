"""Random features and trees over awkward data give on every engine what they give in Python."""

import pytest

from sqlrel.export.dialects import DIALECTS
from sqlrel.export.model_query import Scored
from sqlrel.export.queries import all_queries
from tests.deployment.agreement import assert_close, assert_predictions, by_key
from tests.deployment.awkward import make_case
from tests.extent import IS_FULL

pytestmark = pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")

# What the SQL has where it meets a symmetric table, a keyless one, a long history, and a row reached twice.
STEPS = {"_both_ways", "_numbered", "_history", "_rows_once"}


@pytest.mark.sampled
def test_random_features_and_trees(engine_name, new_database):
    """The first few seeds, and then those that add a kind of step. Spark needs seconds to plan each query."""
    n_seeds, n_features = (1, 4) if engine_name == "spark" else (3, 10)
    n_seeds *= 16 if IS_FULL else 1
    engine, met, is_brief = new_database(engine_name), set(), engine_name == "spark" and not IS_FULL
    for seed in range(100):
        if seed >= n_seeds and (met == STEPS or is_brief):
            break
        case = make_case(seed, n_features, engine.holds_nan)
        model = case.model
        queries = all_queries(model, DIALECTS[engine.dialect], Scored(model.problem.examples))
        features, predictions = (query.text for query in queries)
        steps = {step for step in STEPS if step in features}
        if seed >= n_seeds and steps <= met:
            continue
        engine.load(case.tables)
        n_keys = len(model.problem.examples.key) or 1
        assert_close(*by_key(engine.query(features), n_keys), case.values, f"with seed {seed}")
        if seed < n_seeds:
            assert_predictions(*by_key(engine.query(predictions), n_keys), model, case.values)
        engine, met = new_database(engine_name), met | steps
    assert met == STEPS or is_brief
