"""With many examples the search sees a sample of them, and the model all."""

import numpy as np
import pytest

import sqlrel
from tests.learners import planted
from tests.searches import configure

pytestmark = pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")


@pytest.fixture(autouse=True)
def small_samples(monkeypatch):
    configure(monkeypatch, searched_examples=(150, 150))


@pytest.mark.parametrize("kind", [sqlrel.RuleBoostClassifier, sqlrel.ForestClassifier, sqlrel.BoostedTreesClassifier])
def test_the_model_is_fitted_on_all_examples(kind):
    concept = planted.daughters()
    X, y, X_test, y_test = concept.split()
    model = kind(concept.task, random_state=0).fit(X, y)
    assert model.score(X_test, y_test) >= 0.98
    assert model.fitted_model().ensemble.trees[0].weight[0] == pytest.approx(len(X))


def test_support_is_counted_on_all_examples():
    task = planted.daughters().task
    rules = {str(rule): rule.support for rule in sqlrel.mine_rules(task, max_conditions=1, min_support=100)}
    assert rules["the person has children"] > 580
    assert min(rules.values()) >= 100


@pytest.mark.parametrize("kind", [sqlrel.ForestRegressor, sqlrel.BoostedTreesRegressor, sqlrel.RuleBoostClassifier])
def test_a_sample_with_nothing_to_learn_from_gives_a_constant(kind):
    task = planted.make_task({"box": {"size": np.ones(400)}}, np.arange(400) % 4 // 3)
    with pytest.warns(sqlrel.SqlrelWarning, match="learned nothing"):
        model = kind(task, random_state=0).fit(*task.examples())
    X, _ = task.examples()
    predicted = model.predict_proba(X)[:, 1] if hasattr(model, "classes_") else model.predict(X)
    assert predicted == pytest.approx(np.full(400, 0.25), abs=0.01)
    assert not model.features_


@pytest.mark.parametrize("n_searched", [150, 10_000])
def test_features_chosen_on_a_sample_are_computed_for_all_examples(n_searched, monkeypatch):
    configure(monkeypatch, choosing_examples=200, searched_examples=(n_searched, n_searched))
    concept = planted.daughters()
    X, y, X_test, y_test = concept.split()
    model = sqlrel.BoostedTreesClassifier(concept.task, random_state=0).fit(X, y)
    assert len(X) > 250 and model.score(X_test, y_test) >= 0.98
    assert model.fitted_model().ensemble.trees[0].weight[0] == pytest.approx(len(X))
