"""Threads, memory and time change how a fit runs, and its result only where they say so."""

import itertools
import tracemalloc

import numpy as np
import pandas as pd
import pytest

import sqlrel
from examples.shop import generate_shop, write_shop
from sqlrel import SqlrelError, SqlrelWarning, budget
from sqlrel.compute import values as features
from sqlrel.engines.duckdb import Session
from sqlrel.search import plan
from sqlrel.search.left_out import Omission
from tests.estimators.support import small
from tests.searches import configure

pytestmark = pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")

KINDS = ["BoostedTreesClassifier", "ForestClassifier", "RuleBoostClassifier"]


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    return write_shop(tmp_path_factory.mktemp("shop"), generate_shop(700, 20, n_cutoffs=3))


@pytest.fixture(scope="module")
def task(files):
    return sqlrel.Task(sqlrel.connect(*files, threads=1))


@pytest.fixture(autouse=True)
def small_samples(monkeypatch):
    configure(monkeypatch, searched_examples=(400, 400))


def described(model):
    return model.to_text(), [tree.value.tolist() for tree in model.fitted_model().ensemble.trees]


def allow_arrays(monkeypatch, n_bytes):
    monkeypatch.setattr(budget, "memory", lambda: n_bytes)


def tick_at_every_look(monkeypatch):
    """A second passes whenever the budget reads the clock."""
    clock = itertools.count()
    monkeypatch.setattr(budget, "monotonic", lambda: next(clock))
    return clock


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.sampled
def test_threads_and_batches_leave_the_model_the_same(kind, files, task, monkeypatch):
    X, y = task.examples()
    expected = small(kind, task).fit(X, y)
    scores = expected.predict_proba(X)
    monkeypatch.setattr(budget, "_MIN_STEPS_PER_THREAD", 1)
    monkeypatch.setattr(features, "_MAX_VALUES_BYTES", 1)
    monkeypatch.setattr(features, "_MAX_ROWS_BYTES", 400_000)
    found = small(kind, sqlrel.Task(sqlrel.connect(*files, threads=3))).fit(X, y)
    assert described(found) == described(expected)
    assert np.array_equal(found.predict_proba(X), scores)


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.sampled
def test_a_time_limit_that_is_not_reached_changes_nothing(kind, task, recwarn):
    X, y = task.examples()
    assert described(small(kind, task, time_limit=3600).fit(X, y)) == described(small(kind, task).fit(X, y))
    assert not [each for each in recwarn if "time_limit" in str(each.message)]


@pytest.mark.parametrize("kind", [*KINDS, "FeatureLearner"])
@pytest.mark.parametrize("limit", [1e-9, 25])
@pytest.mark.sampled
def test_a_time_limit_returns_the_best_model_so_far(kind, limit, task, monkeypatch, tmp_path):
    X, y = task.examples()
    clock = tick_at_every_look(monkeypatch)
    with pytest.warns(SqlrelWarning, match="time_limit"):
        model = getattr(sqlrel, kind)(task, time_limit=limit, random_state=0).fit(X, y)
    assert next(clock) < limit + 25
    model.save(tmp_path / "model.json")
    assert len(sqlrel.load(tmp_path / "model.json", task.db).transform(X)) == len(X)
    if kind != "FeatureLearner":
        risk = model.predict_proba(X)[:, 1]
        assert risk[y].mean() > risk[~y].mean()


def test_a_slow_start_still_leaves_time_for_the_entitys_own_rows(task, monkeypatch):
    monkeypatch.setattr(budget, "time_used", lambda: 0.3)
    X, y = task.examples()
    model = sqlrel.BoostedTreesClassifier(task, time_limit=60, random_state=0).fit(X, y)
    assert "late" in str(model.features_[0])


def test_no_path_is_sized_once_the_time_for_planning_is_up(task, monkeypatch):
    sized, count_rows = [], plan.count_rows
    monkeypatch.setattr(
        plan, "count_rows", lambda some, path, *more: sized.append(path) or count_rows(some, path, *more)
    )
    monkeypatch.setattr(budget, "time_used", lambda: 0.2 if sized else 0)
    with pytest.warns(SqlrelWarning, match="time_limit"):
        model = sqlrel.BoostedTreesClassifier(task, time_limit=60, random_state=0).fit(*task.examples())
    assert len(set(map(len, sized))) == 1 and Omission.NO_TIME in model.left_out_.values()


@pytest.mark.parametrize("limit", [0, -1, "60", True, float("nan")])
def test_a_bad_time_limit(limit, task):
    with pytest.raises(SqlrelError, match="time_limit must be a number of seconds"):
        sqlrel.ForestClassifier(task, time_limit=limit).fit(*task.examples())


def test_memory_bounds_the_arrays_of_a_fit(tmp_path, monkeypatch):
    monkeypatch.undo()
    task = sqlrel.Task(sqlrel.connect(*write_shop(tmp_path, generate_shop(3000, 150)), threads=1))
    X, y = task.examples()
    small("BoostedTreesClassifier", task).fit(X[:50], y[:50]).predict(X[:50])  # loads the kernels

    def peak_of_fit():
        tracemalloc.start()
        model = sqlrel.BoostedTreesClassifier(task, max_depth=1, n_estimators=10, random_state=0).fit(X, y)
        assert model.score(X, y) > 0.9
        _, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return peak

    free = peak_of_fit()
    allow_arrays(monkeypatch, 30_000_000)
    assert peak_of_fit() < 30_000_000 < free


def test_examples_past_the_memory_are_sampled_with_a_warning(task, monkeypatch):
    allow_arrays(monkeypatch, 864_000)
    with pytest.warns(SqlrelWarning, match="random 1,000 of the 2,100 examples. Raise memory_limit"):
        model = small("BoostedTreesClassifier", task).fit(*task.examples())
    assert model.fitted_model().ensemble.trees[0].weight[0] == pytest.approx(1000)


@pytest.mark.parametrize(("suffix", "read"), [("csv", pd.read_csv), ("parquet", pd.read_parquet)])
@pytest.mark.sampled
def test_predictions_stream_to_a_file_in_batches(suffix, read, task, monkeypatch, tmp_path):
    X, y = task.examples()
    model = small("ForestClassifier", task).fit(X, y)
    expected = model.predict_proba(X)[:, 1]
    fetched, fetch = [], Session.fetch
    monkeypatch.setattr(features, "_MAX_VALUES_BYTES", 1)
    monkeypatch.setattr(Session, "fetch", lambda *given: fetched.append(rows := fetch(*given)) or rows)
    assert model.write_predictions(tmp_path / f"scores.{suffix}") == len(X)
    scores = read(tmp_path / f"scores.{suffix}")
    assert scores["customer_id"].tolist() == X["customer_id"].tolist()
    assert scores["p_True"].to_numpy() == pytest.approx(expected, abs=1e-12)
    assert max(len(rows) for rows in fetched if "c0" in rows.column_names) == 256
