"""A model has no more features than the data bears out."""

import numpy as np
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

import sqlrel
from tests.datasets import require
from tests.estimators.support import warnings_given
from tests.extent import IS_FULL
from tests.learners import planted


def random_labels(seed):
    task = planted.windowed_sum(n=800).task
    X, y = task.examples()
    return task, X, np.random.default_rng(seed).permutation(y)


def late_shipments():
    db = sqlrel.connect(require("northwind") / "raw" / "northwind.sqlite")
    task = sqlrel.Task(db, "Orders", "ShippedDate > RequiredDate", "OrderDate")
    return task, *task.examples()


@pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")
@pytest.mark.parametrize(
    "make", [lambda: random_labels(0), lambda: random_labels(1), late_shipments], ids=["random", "again", "northwind"]
)
@pytest.mark.sampled
@pytest.mark.external
def test_with_nothing_to_learn_it_says_so_and_keeps_no_feature(make):
    task, X, y = make()
    with warnings_given() as texts:
        model = sqlrel.BoostedTreesClassifier(task, max_depth=3 if IS_FULL else 1, random_state=0).fit(X, y)
    assert model.features_ == []
    assert any(text.startswith("No signal found") for text in texts)
    assert model.predict_proba(X)[:, 1] == pytest.approx(np.mean(y))


def test_with_nothing_to_learn_a_pipeline_still_runs():
    task, X, y = random_labels(0)
    steps = make_pipeline(sqlrel.FeatureLearner(task, random_state=0), DecisionTreeClassifier(max_depth=1))
    with pytest.warns(sqlrel.SqlrelWarning, match="No signal found"):
        assert len(steps.fit(X, y)[0].features_) == 1


@pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")
def test_n_features_is_an_upper_bound():
    rng, n = np.random.default_rng(0), 2000
    columns = {f"part{i}": rng.normal(size=n) for i in range(8)}
    task = planted.make_task({"box": columns}, sum(columns.values()))
    sizes = [len(sqlrel.BoostedTreesRegressor(task, n_features=n).fit(*task.examples()).features_) for n in (3, 50)]
    assert sizes[0] == 3 < sizes[1] <= 14


@pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")
def test_five_causes_among_sixty_columns_give_few_features():
    rng, n = np.random.default_rng(0), 2000
    columns = {f"part{i}": rng.normal(size=n) for i in range(60)}
    task = planted.make_task({"box": columns}, sum(columns[f"part{i}"] for i in range(5)) + rng.normal(size=n))
    assert 5 <= len(sqlrel.BoostedTreesRegressor(task, random_state=0).fit(*task.examples()).features_) <= 14


@pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")
@pytest.mark.parametrize("flipped", [0, 0.05])
@pytest.mark.parametrize("make", [planted.daughters, planted.two_condition_count, planted.windowed_sum])
@pytest.mark.sampled
def test_a_planted_rule_gives_at_most_five_features(make, flipped):
    concept = make()
    X, y = concept.task.examples()
    y = y ^ (np.random.default_rng(0).random(len(y)) < flipped)
    features = sqlrel.BoostedTreesClassifier(concept.task, random_state=0).fit(X, y).features_
    assert len(features) <= 5 and all(word in str(features[0]) for word in concept.words), features


def test_a_column_that_only_x_has_is_named_with_the_way_to_add_it():
    task = planted.daughters(n=100).task
    X, y = task.examples()
    with pytest.warns(sqlrel.SqlrelWarning, match="Refusing to learn from.*mine"):
        sqlrel.ForestClassifier(task, n_estimators=1).fit(X.assign(mine=y), y)
