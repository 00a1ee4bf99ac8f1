"""Planted concepts are recovered, and printed so that one can recognise them."""

import re

import numpy as np
import pytest
from sklearn.metrics import roc_auc_score

import sqlrel
from tests.learners import planted

pytestmark = pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")


def states(features, words):
    return any(all(word in str(feature) for word in words) for feature in features)


@pytest.mark.parametrize("kind", [sqlrel.RuleBoostClassifier, sqlrel.ForestClassifier, sqlrel.BoostedTreesClassifier])
def test_more_than_two_daughters(kind):
    concept = planted.daughters()
    X, y, X_test, y_test = concept.split()
    model = kind(concept.task, random_state=0).fit(X, y)
    assert model.score(X_test, y_test) >= 0.98
    assert str(model.features_[0]) == "number of children with female sex"


@pytest.mark.parametrize("make", planted.CONCEPTS)
def test_boosting_recovers(make):
    concept = make()
    X, y, X_test, y_test = concept.split()
    model = sqlrel.BoostedTreesClassifier(concept.task, random_state=0).fit(X, y)
    assert model.score(X_test, y_test) >= 0.98
    assert states(model.features_[:1], concept.words), [str(feature) for feature in model.features_[:3]]


@pytest.mark.parametrize("kind", [sqlrel.RuleBoostClassifier, sqlrel.ForestClassifier, sqlrel.BoostedTreesClassifier])
def test_shuffled_labels_score_at_chance(kind):
    concept = planted.daughters(n=1600)
    X, y = concept.task.examples()
    y = np.random.default_rng(0).permutation(y)
    model = kind(concept.task, random_state=0).fit(X[:400], y[:400])
    assert roc_auc_score(y[400:], model.predict_proba(X[400:])[:, 1]) == pytest.approx(0.5, abs=0.05)


def test_a_long_shared_history_is_learned():
    """Every flight sees thousands of earlier ones from its airport; the label is a busy last day."""
    rng = np.random.default_rng(0)
    n = 5000
    airport, day = rng.integers(0, 2, n), rng.choice(300, n, p=rng.dirichlet(np.full(300, 2.0)))
    per_day = np.zeros((2, 301))
    np.add.at(per_day, (airport, day + 1), 1)
    tables = {
        "airport": {"size": [1.0, 2.0]},
        "flight": {"airport_id": airport, "created_at": (planted.CUTOFF + day).astype("datetime64[us]")},
    }
    task = planted.make_task(tables, per_day[airport, day] > 8, "created_at", examples="flight")
    X, y, X_test, y_test = planted.Planted(task, ()).split()
    model = sqlrel.BoostedTreesClassifier(task, random_state=0).fit(X, y)
    assert model.fitted_model().long_histories
    assert model.score(X_test, y_test) >= 0.98
    assert str(model.features_[0]).startswith("number of the airport's other flights in the last day")


def test_the_feature_learner_leads_with_the_concept_and_repeats_nothing():
    concept = planted.two_condition_count(n=800)
    X, y = concept.task.examples()
    learner = sqlrel.FeatureLearner(concept.task, n_features=12, random_state=0).fit(X, y)
    assert states(learner.features_[:1], concept.words)
    assert len(learner.features_) <= 2


def test_identifiers_are_left_out_by_name():
    rng = np.random.default_rng(0)
    owner = planted.children(rng, 200, 4)
    tables = {
        "person": {"age": rng.integers(18, 80, 200)},
        "note": {
            "person_id": owner,
            "ref": [f"r{i}" for i in range(len(owner))],
        },
    }
    task = planted.make_task(tables, rng.random(200) < 0.5)
    with pytest.warns(sqlrel.SqlrelWarning, match=r"identifiers or free text: note\.ref\."):
        model = sqlrel.ForestClassifier(task, n_estimators=5, random_state=0).fit(*task.examples())
    assert model.features_
    assert not any("ref" in str(feature) for feature in model.features_)


@pytest.mark.parametrize("seed", range(4))
def test_one_tree_finds_the_cut_in_the_only_column(seed):
    size = np.arange(120) % 8
    task = planted.make_task({"box": {"size": size}}, size > 4)
    model = sqlrel.BoostedTreesClassifier(task, n_estimators=1, random_state=seed).fit(*task.examples())
    assert re.search(r"size is over 4( or missing)?\?", model.to_text())
