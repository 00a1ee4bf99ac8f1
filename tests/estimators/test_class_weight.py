import json

import numpy as np
import pandas as pd
import pytest
from sklearn.base import clone
from sklearn.utils.class_weight import compute_sample_weight

import sqlrel
from sqlrel.validation.assessment import run_trials
from sqlrel.validation.splits import Splits

pytestmark = pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")

SMALL = {
    "BoostedTreesClassifier": {"n_estimators": 30},
    "ForestClassifier": {"n_estimators": 10, "min_samples_leaf": 30},
    "RuleBoostClassifier": {"n_rounds": 20},
}


@pytest.fixture(scope="module")
def world():
    random = np.random.default_rng(0)
    rows = pd.DataFrame({"id": range(2000), "a": random.normal(size=2000), "b": random.normal(size=2000)})
    rows["rare"] = rows.a + random.normal(size=2000) > 2
    return sqlrel.Task(sqlrel.connect({"person": rows}, threads=1), "person", "rare"), rows


def make(world, class_weight, name="BoostedTreesClassifier"):
    return getattr(sqlrel, name)(world[0], class_weight=class_weight, random_state=0, **SMALL[name])


@pytest.mark.parametrize("name", SMALL)
def test_a_heavier_class_is_found_more_often(world, name):
    seen, rare = world[1][:1000], world[1][1000:].query("rare")
    plain, balanced, heavy = (
        make(world, weight, name).fit(seen, seen.rare).predict(rare).mean() for weight in (None, "balanced", {True: 12})
    )
    assert min(balanced, heavy) > plain + 0.25


@pytest.mark.parametrize("class_weight", ["balanced", {"low": 4}, {"low": 0, "mid": 2, "high": 1, "absent": 3}])
def test_it_weighs_examples_as_scikit_learn_does(world, class_weight):
    rows = world[1]
    y = np.select([rows.rare, rows.b < -1], ["high", "low"], "mid")
    expected = make(world, None).fit(rows, y, compute_sample_weight(class_weight, y)).predict_proba(rows)
    np.testing.assert_allclose(make(world, class_weight).fit(rows, y).predict_proba(rows), expected, atol=1e-6)


@pytest.mark.parametrize(("class_weight", "share"), [("balanced", 1 / 2), ({True: 2}, 6 / 7)])
def test_it_combines_with_sample_weight(world, class_weight, share):
    rows = world[1].assign(a=0.0, b=0.0)
    y = rows.id % 2 == 0
    assert make(world, class_weight).fit(rows, y, 1 + 2 * y).predict_proba(rows)[0, 1] == pytest.approx(share)


@pytest.mark.parametrize("class_weight", [None, "balanced", {np.True_: np.int64(3)}, {0: 0.5, 1: 2}], ids=str)
def test_it_survives_a_clone_and_a_file(world, class_weight, tmp_path):
    task, rows = world
    model = clone(make(world, class_weight)).fit(rows, rows.rare)
    model.save(path := tmp_path / "model.json")
    assert (json.loads(path.read_text())["options"]["class_weight"] is None) == (class_weight is None)
    again = clone(sqlrel.load(path, task.db))
    assert again.class_weight == class_weight
    np.testing.assert_array_equal(again.fit(rows, rows.rare).predict_proba(rows), model.predict_proba(rows))


def test_a_held_out_split_may_lack_a_weighted_class(world):
    rows = world[1]
    y = rows.rare.astype(int).mask(rows.id == 0, 2)
    is_seen = (rows.id >= 100).to_numpy()
    [trial] = run_trials(make(world, {2: 5, 1: 3}), rows, y, Splits("by hand", [(is_seen, ~is_seen)]))
    assert trial.model.class_weight == {1: 3}


@pytest.mark.parametrize(
    ("class_weight", "message"),
    [
        ("balance", "must be None, 'balanced' or a dict"),
        ({"True": 2}, "names 'True', which is not a class of y. Choose from False, True."),
        ({True: -1}, "for True must be a finite number of at least 0"),
        ({True: float("nan")}, "must be a finite number"),
        ({True: "2"}, "must be a finite number"),
        ({True: 0}, "leaves fewer than two classes"),
    ],
)
def test_bad_weights_are_refused(world, class_weight, message):
    with pytest.raises(sqlrel.SqlrelError, match=message):
        make(world, class_weight).fit(world[1], world[1].rare)
