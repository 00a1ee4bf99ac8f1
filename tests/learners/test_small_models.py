"""A model has no more features than the data bears out."""

from dataclasses import replace

import numpy as np
import pytest
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier

import sqlrel
from sqlrel.language.terms import Age, Aggregate, Decay, Field
from sqlrel.learners import pruning
from sqlrel.learners.selection import distinct, most_worth
from sqlrel.trees.block import Block
from sqlrel.trees.pool import Pool
from tests.datasets import require
from tests.estimators.support import count_of, warnings_given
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
def test_small_models_are_tried_after_unlucky_middling_ones(monkeypatch):
    rng, n, try_pools = np.random.default_rng(0), 2000, pruning._Pruner._try

    def unlucky(self, pools):
        trial = try_pools(self, pools)
        return replace(trial, losses=2 * trial.losses) if 20 <= len(pools[0]) <= 40 else trial

    monkeypatch.setattr(pruning._Pruner, "_try", unlucky)
    columns = {f"part{i}": rng.normal(size=n) for i in range(60)}
    task = planted.make_task({"box": columns}, sum(columns[f"part{i}"] for i in range(5)) + rng.normal(size=n))
    assert 3 <= len(sqlrel.BoostedTreesRegressor(task, random_state=0).fit(*task.examples()).features_) <= 14


def test_a_column_of_the_example_does_not_oust_a_far_better_aggregate():
    task = planted.daughters(n=20).task
    features = [Field("income"), count_of(task, ("child", "person_id", False))]
    pool = Pool(20)
    pool.add(Block(np.random.default_rng(0).random((2, 20)), features.__getitem__, np.zeros(2, bool), np.zeros(2)))
    assert [most_worth(pool, np.array(gains), 1).tolist() for gains in ([1.0, 10.0], [9.0, 10.0])] == [[1], [0]]


@pytest.mark.parametrize(("other", "n_kept"), [("days since", 1), ("slower decay", 1), ("count", 2)])
def test_a_count_that_has_mostly_decayed_is_a_near_copy_of_what_follows_recency(other, n_kept):
    random = np.random.default_rng(0)
    days, sizes = random.uniform(0, 1000, 3000), random.lognormal(0, 0.3, 3000)
    clause = count_of(planted.daughters(n=20).task, ("child", "person_id", False)).clause
    pairs = {
        Aggregate("sum", clause, Decay(Age("day"), 7)): sizes * 0.5 ** (days / 7),
        **{
            "days since": {Aggregate("min", clause, Age("day")): days},
            "slower decay": {Aggregate("sum", clause, Decay(Age("day"), 180)): sizes * 0.5 ** (days / 180)},
            "count": {Aggregate("count", clause): sizes * 0.5 ** (days / 1000)},
        }[other],
    }
    pool = Pool(len(days))
    pool.add(Block(np.array([*pairs.values()]), list(pairs).__getitem__, np.zeros(2, bool), np.full(2, 1e-9)))
    assert (pool.bins[0] == 0).mean() > 0.7
    assert len(distinct(pool, np.ones(2), np.ones(2), most=2)[0]) == n_kept


def test_a_column_that_only_x_has_is_named_with_the_way_to_add_it():
    task = planted.daughters(n=100).task
    X, y = task.examples()
    with pytest.warns(sqlrel.SqlrelWarning, match="Refusing to learn from.*mine"):
        sqlrel.ForestClassifier(task, n_estimators=1).fit(X.assign(mine=y), y)
