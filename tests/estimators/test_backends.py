"""The batched queries that a cluster gets, run on DuckDB."""

import numpy as np
import pytest

from sqlrel.engines.duckdb import Session
from sqlrel.features import engine_families
from tests.estimators.support import fitted

pytestmark = pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")


@pytest.mark.parametrize(("name", "max_values"), [("BoostedTreesClassifier", 10**8), ("ForestClassifier", 100_000)])
def test_they_give_the_same_model(shop_task, monkeypatch, name, max_values):
    X, _ = shop_task.examples()
    usual = fitted(shop_task, name)
    monkeypatch.setattr(Session, "is_local", False)
    monkeypatch.setattr(engine_families, "_MAX_VALUES", max_values)
    batched = fitted(shop_task, name)
    assert batched.features_ == usual.features_
    np.testing.assert_allclose(batched.predict_proba(X), usual.predict_proba(X))
