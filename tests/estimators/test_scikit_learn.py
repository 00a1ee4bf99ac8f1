"""The estimators inside scikit-learn's tools."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils import get_tags

import sqlrel
from tests.estimators.support import LEARNERS, outputs, saved, small

every_estimator = pytest.mark.parametrize("name", sorted(dict(LEARNERS)))
pytestmark = pytest.mark.filterwarnings("ignore:.*nearly determines")


@pytest.fixture(scope="module")
def task():
    """Frames, so that pickling must take a snapshot. A parent is positive if it has more than two children."""
    ids = np.arange(60)
    parent = pd.DataFrame({"parent_id": ids, "y": (ids % 6 > 2).astype(int)})
    child = pd.DataFrame({"parent_id": np.repeat(ids, ids % 6)})
    return sqlrel.Task(sqlrel.connect({"parent": parent, "child": child}), "parent", "y")


def test_the_columns_of_x_are_recorded_but_not_enforced(task, tmp_path):
    X, y = task.examples()
    model, wider = small("ForestClassifier", task), X.assign(note="a")
    assert not hasattr(model, "n_features_in_") and not hasattr(model, "feature_names_in_")
    with pytest.warns(sqlrel.SqlrelWarning, match="'note'"):
        model.fit(wider, y)
    for each in (model, model.summarize(wider, y, held_out=False), pickle.loads(pickle.dumps(model))):
        assert (list(each.feature_names_in_), each.n_features_in_) == (["parent_id", "note"], 2)
        assert each.feature_names_in_.dtype == object
    np.testing.assert_array_equal(model.predict(X), model.predict(wider.assign(more=1)))
    model.save(tmp_path / "model.json")
    for each in (sqlrel.load(tmp_path / "model.json"), model.fit(pl.from_pandas(X), y)):
        assert (list(each.feature_names_in_), each.n_features_in_) == (list(X), 1)


@every_estimator
def test_labels_are_required(task, name):
    X, model = task.examples()[0], small(name, task)
    assert get_tags(model).target_tags.required
    with pytest.raises(ValueError, match="requires y to be passed, but the target y is None"):
        model.fit(X, None)


@every_estimator
def test_clone_pickle_and_cross_validation(task, name):
    X, y = task.examples()
    model = small(name, task)
    assert (is_classifier(model), is_regressor(model)) == ("Classifier" in name, "Regressor" in name)
    assert model.fit(X, y) is model
    np.testing.assert_array_equal(outputs(pickle.loads(pickle.dumps(model)), X), outputs(model, X))
    fresh = clone(model)
    assert fresh.get_params() == model.get_params() and name in repr(fresh)
    for call in (lambda: fresh.transform(X), fresh.to_sql, fresh.to_text):
        with pytest.raises(NotFittedError):
            call()
    pipeline = make_pipeline(fresh, *([DecisionTreeClassifier()] if name == "FeatureLearner" else []))
    assert cross_val_score(pipeline, X, y, cv=2, error_score="raise").min() > (0 if is_regressor(model) else 0.8)


def test_grid_search_in_two_processes(task):
    search = GridSearchCV(
        small("RuleBoostClassifier", task), {"conversion": ["truth", "count"]}, cv=2, n_jobs=2, error_score="raise"
    )
    assert search.fit(*task.examples()).best_params_ == {"conversion": "count"}


@every_estimator
def test_a_weight_of_zero_leaves_a_row_out(task, tmp_path, name):
    X, y = task.examples()
    kept = X.parent_id < 40
    weighted = small(name, task).fit(X, y.where(kept, 1 - y), sample_weight=kept * 3.0)
    assert saved(weighted, tmp_path) == saved(small(name, task).fit(X[kept], y[kept]), tmp_path)


@pytest.mark.parametrize("name", sorted(set(dict(LEARNERS)) - {"FeatureLearner"}))
def test_heavier_rows_win(task, name):
    X, y = task.examples()
    both_ways = pd.concat([X, X]), pd.concat([y, 1 - y])
    for weights, expected in (([9, 1], y), ([1, 9], 1 - y)):
        model = small(name, task).fit(*both_ways, sample_weight=np.repeat(weights, len(X)))
        assert ((model.predict(X) > 0.5) == expected).mean() > 0.9


def test_set_output(task):
    X, y = task.examples()
    X = X.set_axis(X.index + 100)
    model = small("FeatureLearner", task)
    features = model.set_output(transform="pandas").fit_transform(X, y)
    assert features.index.equals(X.index) and list(features) == list(model.get_feature_names_out())
    in_polars = model.set_output(transform="polars").transform(X)
    assert isinstance(in_polars, pl.DataFrame) and in_polars.columns == list(features)
    np.testing.assert_array_equal(in_polars.to_numpy(), features)


def test_a_refit_forgets_what_the_first_fit_found(task):
    X, y = task.examples()
    forest = small("ForestClassifier", task).fit(X, y)
    assert forest.oob_score_ > 0.5
    assert not hasattr(forest.set_params(bootstrap=False).fit(X, y), "oob_score_")
    assert not hasattr(small("FeatureLearner", task).fit(X, y).fit(X, X.parent_id % 6 / 7), "classes_")
