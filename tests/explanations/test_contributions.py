"""Contributions add up to the score, and the score is what the model predicts."""

import numpy as np
import polars as pl
import pytest
from scipy.special import expit, softmax

import sqlrel
from sqlrel.language.terms import Field
from sqlrel.models.contributions import contributions
from sqlrel.models.model import Ensemble
from sqlrel.models.trees import LEAF, Tree
from tests.estimators.support import CLASSES, LEARNERS, NUMBER

PREDICTORS = [each for each in LEARNERS if each[0] != "FeatureLearner"]


def totals(explanations):
    added = np.array([each.base + sum(reason.contribution for reason in each.reasons) for each in explanations])
    np.testing.assert_allclose(added, [each.score for each in explanations], rtol=1e-12, atol=1e-12)
    return added


@pytest.mark.parametrize(("name", "target"), PREDICTORS)
@pytest.mark.sampled
def test_contributions_add_up_to_what_the_model_predicts(learned, name, target):
    model, X, _ = learned(name, target)
    explained = model.explain(X)
    assert explained.contributions.abs().to_numpy().max() > 0.01
    if target == NUMBER:
        np.testing.assert_allclose(totals(explained), model.predict(X), rtol=1e-12)
        return
    shares = model.predict_proba(X)
    scores = np.column_stack([totals(model.explain(X, label)) for label in model.classes_])
    weights = {"probability": scores, "log-odds": expit(scores), "softmax score": softmax(scores, 1)}[explained.scale]
    np.testing.assert_allclose(weights / weights.sum(axis=1, keepdims=True), shares, atol=1e-12)
    assert [each.prediction for each in explained] == model.classes_[shares.argmax(axis=1)].tolist()
    chosen = np.ones(len(X), dtype=int) if target == CLASSES else shares.argmax(axis=1)
    assert [each.label for each in explained] == model.classes_[chosen].tolist()
    np.testing.assert_allclose(totals(explained), scores[np.arange(len(X)), chosen], atol=1e-12)
    np.testing.assert_allclose([each.probability for each in explained], shares[np.arange(len(X)), chosen])


def test_each_step_goes_to_the_feature_that_it_tests():
    tree = Tree(
        feature=np.array([0, LEAF, 1, LEAF, LEAF]),
        threshold=np.zeros(5),
        missing_right=np.array([False, False, True, False, False]),
        left=np.array([1, 0, 3, 0, 0]),
        value=np.array([[3.0], [0], [6], [4], [8]]),
        weight=np.array([4.0, 2, 2, 1, 1]),
    )
    ensemble = Ensemble((Field("a"), Field("b")), (0.5, 0.5), (tree,), base=(10.0,))
    values = np.array([[0, 1, 1, np.nan], [1, 0, np.nan, 1]])
    base, added = contributions(ensemble, values, np.zeros(4, dtype=int))
    assert base.tolist() == [13] * 4
    assert added.tolist() == [[-3, 3, 3, -3], [0, -2, 2, 0]]


def test_frames_follow_x_and_evidence_follows_the_rows_that_were_scored(learned):
    model, X, _ = learned("ForestClassifier", CLASSES)
    some = X.iloc[[9, 2, 9]].copy()
    explained = model.explain(some)
    assert explained.values.equals(model.transform(some)) and explained.contributions.index.tolist() == [9, 2, 9]
    some["customer_id"] = -1
    from_polars = model.explain(pl.from_pandas(X.iloc[[2]]))[0]
    reason = max(explained[1].reasons, key=lambda each: len(explained[1].evidence(each).rows))
    rows = explained[1].evidence(reason).rows
    assert len(rows) and rows.equals(from_polars.evidence(reason.feature).rows)
    assert str(explained[1]) == str(from_polars) and str(explained[1].reasons[0]) in str(from_polars)
    assert len(model.explain(X.iloc[:0])) == 0


def test_what_cannot_be_explained_is_refused(learned, tmp_path):
    model, X, y = learned("ForestClassifier", CLASSES)
    model.save(tmp_path / "model.json")
    transformer, regressor = learned("FeatureLearner", CLASSES)[0], learned("ForestRegressor", NUMBER)[0]
    first = model.explain(X.head(1))
    for message, call in {
        "no class 'maybe'": lambda: model.explain(X, "maybe"),
        "regressor has no class": lambda: regressor.explain(X, 1),
        "no predictions to explain": lambda: transformer.explain(X),
        "no predictions to summarize": lambda: transformer.summarize(X, y),
        "without a database": lambda: sqlrel.load(tmp_path / "model.json").explain(X),
        "not fitted": lambda: sqlrel.ForestClassifier(model.task).explain(X),
        "by position": lambda: first["a"],
        "one of the reasons": lambda: first[0].evidence("amount"),
        "not a feature of this model's task": lambda: model.describe(Field("height")),
        "features_ or rules_": lambda: model.describe("amount"),
        "form cannot be": lambda: model.describe(model.features_[0], "latin"),
    }.items():
        with pytest.raises(sqlrel.SqlrelError, match=message):
            call()
