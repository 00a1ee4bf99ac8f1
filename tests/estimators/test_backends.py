"""Grouped queries and kernels give the same model, and the options that steer a search are obeyed."""

import numpy as np
import pytest

import sqlrel
from sqlrel import budget
from sqlrel.compute import grouped
from sqlrel.engines.duckdb import Session
from sqlrel.search.context import FitContext
from sqlrel.search.left_out import Omission
from sqlrel.sql.search import histograms
from tests.estimators.support import fitted, outputs, small, warnings_given
from tests.extent import IS_FULL
from tests.learners.planted import children, make_task
from tests.searches import SHARE_ALL, configure

pytestmark = pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")

LEARNERS = ["BoostedTreesClassifier", "ForestClassifier", "RuleBoostClassifier", *["FeatureLearner"] * IS_FULL]


def assert_same(one, other, task):
    X, _ = task.examples()
    assert one.features_ and one.features_ == other.features_
    np.testing.assert_allclose(outputs(one, X), outputs(other, X), rtol=1e-9, atol=1e-9)


@pytest.mark.parametrize("histories", [{}, SHARE_ALL], ids=["joined", "shared"])
@pytest.mark.parametrize("name", LEARNERS)
@pytest.mark.sampled
def test_both_back_ends_give_the_same_model(shop_task, monkeypatch, name, histories):
    configure(monkeypatch, **histories)
    assert_same(fitted(shop_task, name, backend="sql"), fitted(shop_task, name, backend="arrays"), shop_task)


def test_both_back_ends_mine_the_same_rules(shop_task):
    sql, arrays = (sqlrel.mine_rules(shop_task, 1, 2, max_rules=300, backend=each) for each in ("sql", "arrays"))
    assert len(sql) == 300 and sql == arrays


@pytest.mark.parametrize(("name", "max_values"), [("BoostedTreesClassifier", 10**8), ("ForestClassifier", 100_000)])
@pytest.mark.sampled
def test_the_batched_queries_of_a_cluster_give_the_same_model(shop_task, monkeypatch, name, max_values):
    usual = fitted(shop_task, name)
    monkeypatch.setattr(Session, "is_local", False)
    monkeypatch.setattr(grouped, "_MAX_VALUES", max_values)
    assert_same(fitted(shop_task, name), usual, shop_task)


@pytest.mark.parametrize(
    ("name", "options", "runs_sql"),
    [
        ("ForestClassifier", {}, True),
        ("RuleBoostClassifier", {}, True),
        ("BoostedTreesClassifier", {}, False),
        ("BoostedTreesClassifier", {"backend": "sql"}, True),
        ("ForestClassifier", {"backend": "arrays"}, False),
    ],
)
@pytest.mark.sampled
def test_which_fits_refine_in_grouped_queries(shop_task, monkeypatch, name, options, runs_sql):
    queries, cells = [], histograms.cells
    monkeypatch.setattr(histograms, "cells", lambda *given: queries.append(query := cells(*given)) or query)
    fitted(shop_task, name, **{"backend": getattr(sqlrel, name)(shop_task).backend, **options})
    assert any("GROUP BY" in query.sql("duckdb") for query in queries) == runs_sql


@pytest.mark.parametrize(("asked", "searched"), [(None, 50), (70, 70), (10**6, 120), ("all", 120)])
def test_search_examples(shop_task, monkeypatch, asked, searched):
    fits, start = [], FitContext.__init__
    monkeypatch.setattr(FitContext, "__init__", lambda fit, *given: (start(fit, *given), fits.append(fit))[0])
    configure(monkeypatch, searched_examples=(50, 50))
    model = fitted(shop_task, "BoostedTreesClassifier", search_examples=asked)
    assert len(fits[0].searched) == searched
    assert model.fitted_model().ensemble.trees[0].weight[0] == pytest.approx(120)


@pytest.mark.parametrize(
    ("option", "value", "message"),
    [
        ("backend", "duckdb", "backend cannot be 'duckdb'"),
        *(("search_examples", each, "at least 1, or None, or 'all'") for each in (0, 0.5, "most", True)),
    ],
)
def test_bad_options(shop_task, option, value, message):
    with pytest.raises(sqlrel.SqlrelError, match=message):
        small("ForestClassifier", shop_task, **{option: value}).fit(*shop_task.examples())


def test_what_is_left_out_is_named_with_its_reason(monkeypatch):
    rng, n = np.random.default_rng(0), 600
    buyer = children(rng, n, 3)
    roles = {"opened_by": "clerk", "closed_by": "clerk", "audited_by": "clerk"}
    clerks = dict(zip(roles, rng.integers(0, 30, (3, n)), strict=True))
    tables = {
        "clerk": {"age": rng.integers(18, 80, 30)},
        "customer": clerks | {"audited_by": clerks["opened_by"]},
        "basket": {"customer_id": buyer},
        "shift": {"clerk_id": children(rng, 30, 5)},
    }
    task = make_task(tables, np.bincount(buyer, minlength=n) > 2, None, "customer", roles)
    with warnings_given() as said:
        left_out = fitted(task, "BoostedTreesClassifier").left_out_
    twins = [left_out.get(f"clerk ({role}) > shift") for role in ("opened_by", "audited_by")]
    assert set(twins) == {None, Omission.SAME_ROWS}
    assert not {"basket", "clerk (closed_by) > shift"} & set(left_out) and not any("Left out" in text for text in said)
    configure(monkeypatch, parent_paths=2)
    with warnings_given() as said:
        left_out = fitted(task, "BoostedTreesClassifier").left_out_
    assert left_out["clerk (closed_by) > shift"] == Omission.TOO_MANY and "basket" not in left_out
    assert sum(Omission.TOO_MANY in text for text in said) == 1


def test_a_parents_rows_are_used_where_they_add_to_the_entitys_own():
    rng, n, n_stores = np.random.default_rng(0), 3000, 300
    store, busy = rng.integers(0, n_stores, n), rng.integers(1, 9, n_stores)
    n_baskets, n_complaints = rng.poisson(busy[store]), rng.poisson(4 * busy)
    tables = {
        "store": {"floors": rng.integers(1, 4, n_stores)},
        "customer": {"store_id": store},
        "basket": {"customer_id": np.repeat(np.arange(n), n_baskets)},
        "complaint": {"store_id": np.repeat(np.arange(n_stores), n_complaints)},
    }
    # Either way the complaints alone tell much, as busy stores have more of them and of baskets.
    for adds in (False, True):
        y = (n_baskets + adds * n_complaints[store] / 2 > 4 + adds * 9) ^ (rng.random(n) < 0.05)
        assert np.corrcoef(n_complaints[store], y)[0, 1] > 0.4
        model = fitted(make_task(tables, y, None, "customer"), "BoostedTreesClassifier")
        assert any("complaints" in str(feature) for feature in model.features_) == adds


@pytest.mark.parametrize(("memory", "reason"), [(2**32, None), (10**6, Omission.TOO_LARGE)])
def test_a_shared_path_that_outgrows_the_memory_is_named_and_not_joined(monkeypatch, memory, reason):
    rng, n = np.random.default_rng(0), 300
    tables = {
        "store": {"floors": rng.integers(1, 4, 10)},
        "customer": {"store_id": rng.integers(0, 10, n)},
        "basket": {"customer_id": children(rng, n, 30)},
        "shift": {"store_id": children(rng, 10, 900)},
    }
    configure(monkeypatch, searched_rows=1000)
    monkeypatch.setattr(budget, "memory", lambda: memory)
    left_out = fitted(make_task(tables, rng.random(n) < 0.5, None, "customer"), "BoostedTreesClassifier").left_out_
    assert left_out.get("store > shift") == reason
    assert "basket" not in left_out
