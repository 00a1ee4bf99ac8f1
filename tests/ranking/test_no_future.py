"""Rows from the cutoff on change neither a ranker nor its lists."""

import random

import pandas as pd
import pytest

import sqlrel
from tests.questions.market import moment
from tests.ranking.store import TARGET, connect, fitted, make_store, small_ranker, task_of, until

pytestmark = pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")


def rewritten_after(store, cutoff):
    """Every later line and look names one product, and all rows are stored in another order."""
    past, rng = until(store, cutoff), random.Random(0)
    changed = {
        name: [row if row in past[name] else {**row, "code": "a02"} for row in store[name]] for name in ("line", "look")
    }
    return {name: rng.sample(rows, len(rows)) for name, rows in (store | changed).items()}


def lists_of(model, cutoff):
    return model.list_predictions(cutoff=cutoff, reasons=2)


@pytest.mark.parametrize(("clock", "new_only"), [("date", False), ("timestamp", True), ("number", False)])
@pytest.mark.sampled
def test_deleting_or_changing_later_rows_changes_neither_model_nor_lists(clock, new_only):
    store, cutoffs = make_store(1, clock), [moment(clock, day) for day in (50, 70)]
    task = task_of(store, new_only=new_only, cutoffs=cutoffs)
    X, y = task.examples()
    model = small_ranker(task).fit(X, y)
    expected = lists_of(model, cutoffs[-1])
    assert len(model.features_) > 5 and expected.score.nunique() > 5
    for changed in (until(store, cutoffs[-1]), rewritten_after(store, cutoffs[-1])):
        again = small_ranker(task_of(changed, new_only=new_only)).fit(X, y)
        assert (again.to_text(), again.sources_) == (model.to_text(), model.sources_)
        pd.testing.assert_frame_equal(lists_of(again, cutoffs[-1]), expected)
    assert not lists_of(model, moment(clock, 90)).equals(expected)


def test_the_number_of_threads_changes_nothing():
    store, model = fitted()
    task = sqlrel.Task(connect(store, threads=3), "customer", TARGET, horizon="20 days")
    assert small_ranker(task).fit(*task.examples()).to_clauses() == model.to_clauses()
