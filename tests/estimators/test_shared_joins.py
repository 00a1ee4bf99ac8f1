"""Fits within `shared_joins` ask the database less, and learn what each would alone."""

import random
from dataclasses import replace

import duckdb
import numpy as np
import pytest
from sklearn.model_selection import cross_val_score

import sqlrel
from sqlrel.compute.joined import Joined, KeptJoins
from sqlrel.compute.values import compute_numbers
from sqlrel.engines.duckdb import Session
from tests.estimators.support import open_task, run_sql, saved, small, write_small_shop
from tests.extent import seeds
from tests.language.test_twin import assert_as_twin, at_many_cutoffs, with_nulls
from tests.searches import SHARE_ALL, configure
from tests.worlds import Features, make_world, numeric

pytestmark = pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")


@pytest.fixture
def reused(monkeypatch):
    """A list that grows whenever a fit takes its rows from a shared join."""
    found, for_part = [], Joined.for_part

    def noting(joined, positions):
        part = for_part(joined, positions)
        found.extend([part] if part else [])
        return part

    monkeypatch.setattr(Joined, "for_part", noting)
    return found


def fit(task, X, y, rows, folder):
    return saved(small("BoostedTreesClassifier", task, max_depth=2).fit(X[rows], y[rows]), folder)


@pytest.mark.parametrize("is_long", [False, True])
@pytest.mark.sampled
def test_a_part_of_a_shared_join_equals_the_twin(is_long, reused, monkeypatch):
    configure(monkeypatch, shared_part=0, **SHARE_ALL if is_long else {})
    for seed in seeds(700 + 100 * is_long, 60):
        world, rng = make_world(seed), random.Random(seed)
        examples, rows = at_many_cutoffs(world)
        examples = replace(examples, kept=KeptJoins(1e9))
        features = [numeric(world.problem, each) for each in Features(world.problem, seed).draw(8)]
        compute_numbers(examples.take(np.arange(1, len(rows))), (), features)  # a join is shared once it recurs
        part = sorted(rng.sample(range(len(rows)), len(rows) // 2))
        for feature, values in zip(features, compute_numbers(examples.take(np.array(part)), (), features), strict=True):
            assert_as_twin(world, feature, with_nulls(values), [rows[i] for i in part])
    assert len(reused) > 20


@pytest.mark.parametrize("is_long", [False, True])
@pytest.mark.sampled
def test_each_fit_learns_what_it_would_alone(is_long, shop_task, reused, monkeypatch, tmp_path):
    """In the last part most customers lack their later cutoff, so the shared rows include their future."""
    configure(monkeypatch, **SHARE_ALL if is_long else {})
    X, y = shop_task.examples()
    parts = [X.customer_id % 3 != 0, X.customer_id % 3 != 1, (X.as_of == X.as_of.min()) | (X.customer_id % 3 == 0)]
    alone = [fit(shop_task, X, y, part, tmp_path) for part in parts]
    assert not reused and len(set(alone)) == 3
    with sqlrel.shared_joins(X):
        assert [fit(shop_task, X, y, part, tmp_path) for part in parts] == alone
    assert reused


def test_scikit_learns_cross_validation_asks_less(shop_task, monkeypatch):
    queries, fetch = [], Session.fetch
    monkeypatch.setattr(Session, "fetch", lambda *given, **named: queries.append(1) or fetch(*given, **named))
    model, (X, y) = small("BoostedTreesClassifier", shop_task), shop_task.examples()
    alone, n_alone = cross_val_score(model, X, y, cv=4, scoring="neg_log_loss"), len(queries)
    with sqlrel.shared_joins(X):
        assert cross_val_score(model, X, y, cv=4, scoring="neg_log_loss").tolist() == alone.tolist()
    assert len(queries) - n_alone < n_alone


@pytest.mark.parametrize("is_borrowed", [False, True])
@pytest.mark.sampled
def test_a_change_to_the_data_is_seen(is_borrowed, tmp_path):
    database, schema = write_small_shop(tmp_path)
    connection = duckdb.connect(database) if is_borrowed else None
    task, change = open_task(connection or database, schema), "DELETE FROM purchase WHERE delivery = 'late'"
    X, y = task.examples()
    part = X.customer_id % 4 != 0
    with sqlrel.shared_joins(X):
        fit(task, X, y, X.customer_id >= 0, tmp_path)
        before = fit(task, X, y, part, tmp_path)
        connection.execute(change) if connection else run_sql(database, change)
        after = fit(task, X, y, part, tmp_path)
    assert before != after == fit(task, X, y, part, tmp_path)


def test_other_rows_and_later_fits_get_joins_of_their_own(shop_task, reused, tmp_path):
    X, y = shop_task.examples()
    earlier, part = X.assign(as_of=X.as_of - np.timedelta64(9, "D")), X.customer_id % 4 != 0
    with sqlrel.shared_joins(X):
        fit(shop_task, X, y, X.customer_id >= 0, tmp_path)
        reused.clear()
        within = fit(shop_task, earlier, y, part, tmp_path)
    fit(shop_task, X, y, part, tmp_path)
    assert within == fit(shop_task, earlier, y, part, tmp_path) and not reused
