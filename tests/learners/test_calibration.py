"""Probabilities mean what they say, on synthetic rows whose true probabilities are known."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit, logit, softmax

import sqlrel
from sqlrel.estimators import rules
from sqlrel.learners.calibration import calibrated
from sqlrel.models.model import Ensemble, Output, to_probabilities
from sqlrel.models.rule_trees import Branch, rule_tree
from sqlrel.trees.labels import Labels

pytestmark = pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")

N_NEW = 3000


def world(n, n_classes=2):
    """A task, n rows to learn from with their labels, and new rows with their true probabilities."""
    random = np.random.default_rng(0)
    rows = pd.DataFrame(random.normal(size=(n + N_NEW, 12)).round(2)).add_prefix("x")
    scores = 2 * rows.to_numpy()[:, :n_classes] if n_classes > 2 else np.outer(rows.x0 + rows.x1 - 1, [0, 1])
    truth = softmax(scores, axis=1)
    rows["y"] = (random.random((len(rows), 1)) > truth.cumsum(axis=1)).sum(axis=1)
    task = sqlrel.Task(sqlrel.connect({"thing": rows}), "thing", "y")
    X = rows.drop(columns="y")
    return task, X[:n], rows.y[:n], X[n:], truth[n:]


def excess_confidence(shares, truth):
    """How much likelier the predicted class is said to be than it is."""
    return np.mean(shares.max(axis=1) - truth[np.arange(len(truth)), shares.argmax(axis=1)])


def calibration_error(shares, truth):
    tenths = np.array_split(np.argsort(shares[:, 1]), 10)
    return np.mean([abs((shares - truth)[each, 1].mean()) for each in tenths])


def test_boosted_trees_and_a_forest_of_two_classes_need_no_correction():
    task, X, y, new, truth = world(2500)
    for model in (sqlrel.BoostedTreesClassifier(task), sqlrel.ForestClassifier(task, n_estimators=40)):
        shares = model.set_params(random_state=0).fit(X, y).predict_proba(new)
        assert calibration_error(shares, truth) < 0.04 and abs(excess_confidence(shares, truth)) < 0.04


@pytest.mark.parametrize("language", ["rich", "papers"])
def test_rules_are_not_overconfident_and_rank_as_their_votes_do(language, monkeypatch):
    task, X, y, new, truth = world(400)
    options = {"n_rounds": 120, "learning_rate": 1, "max_conditions": 1, "language": language, "random_state": 0}
    shares = sqlrel.RuleBoostClassifier(task, **options).fit(X, y).predict_proba(new)
    monkeypatch.setattr(rules, "held_out_scores", lambda *_: None)
    raw = sqlrel.RuleBoostClassifier(task, **options).fit(X, y).predict_proba(new)
    assert excess_confidence(shares, truth) < 0.03 and excess_confidence(raw, truth) > 0.06
    assert calibration_error(shares, truth) < (0.06 if language == "rich" else calibration_error(raw, truth))
    slope, shift = np.polyfit(logit(raw[:, 1]), logit(shares[:, 1]), 1)
    assert 0 < slope < 1 and shares[:, 1] == pytest.approx(expit(slope * logit(raw[:, 1]) + shift))
    assert (abs(shift) < 1e-6) == (language == "papers")


def test_a_single_rule_gives_the_rate_on_each_of_its_sides_and_weights_still_count():
    task, X, y, _, _ = world(2000)
    model = sqlrel.RuleBoostClassifier(task, n_rounds=1, max_conditions=1, random_state=0)
    chances = model.fit(X, y).predict_proba(X)[:, 1]
    rates = y.groupby(chances).mean()
    assert len(rates) == 2 and rates.to_numpy() == pytest.approx(rates.index, abs=0.08)
    assert model.to_text().endswith("for 1 always")
    weighted = model.set_params(class_weight="balanced").fit(X, y).predict_proba(X)[:, 1]
    assert y.mean() < 0.35 and pd.Series(weighted).groupby(y).mean().mean() == pytest.approx(0.5, abs=0.04)


@pytest.mark.parametrize("n_outputs", [1, 4])
def test_a_known_distortion_is_undone(n_outputs):
    random = np.random.default_rng(0)
    scores, shifts = random.normal(0, 6, (20_000, n_outputs)), np.linspace(-1, 0.5, n_outputs)
    truth = to_probabilities(0.3 * scores + shifts, Output.LOGISTIC)
    labels = (random.random((len(truth), 1)) > truth.cumsum(axis=1)).sum(axis=1)
    known = Labels(np.eye(truth.shape[1])[labels][:, -n_outputs:], np.ones(len(truth)))
    tree = rule_tree([Branch(0, 0.0, False, True)], np.ones(n_outputs), np.ones((1, 2)))
    found = calibrated(Ensemble((), (), (tree,), (0.0,) * n_outputs, Output.LOGISTIC), scores, known, may_shift=True)
    assert found.trees[0].value[-1] == pytest.approx(0.3, abs=0.02) and found.base == pytest.approx(shifts, abs=0.2)


def test_a_timid_forest_of_many_classes_is_sharpened_but_the_papers_is_not():
    task, X, y, new, truth = world(1500, n_classes=5)
    options = {"n_estimators": 40, "min_samples_leaf": 25, "random_state": 0}
    rich, papers = (
        sqlrel.ForestClassifier(task, language=language, **options).fit(X, y).predict_proba(new)
        for language in ("rich", "papers")
    )
    assert excess_confidence(papers, truth) < -0.1 and abs(excess_confidence(rich, truth)) < 0.06
    assert rich.min() >= 0 and rich.sum(axis=1) == pytest.approx(1)
