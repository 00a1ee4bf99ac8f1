"""The search finds the cause however long the histories are, however many the tables, and whatever their names.

All data but the flights is synthetic, with labels free of noise.
"""

from datetime import datetime

import numpy as np
import pyarrow.parquet as pq
import pytest
from sklearn.metrics import roc_auc_score

import sqlrel
from benchmarks import purchases
from benchmarks.tasks import ROOT
from tests.datasets import require
from tests.learners.planted import CUTOFF, children, make_task

pytestmark = pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")


def learn(task, held_out=None):
    """The default model's held-out AUC, and its most important feature in English."""
    X, y = task.examples()
    held_out = np.arange(len(y)) % 4 == 0 if held_out is None else held_out
    model = sqlrel.BoostedTreesClassifier(task, random_state=0).fit(X[~held_out], y[~held_out])
    return roc_auc_score(y[held_out], model.predict_proba(X[held_out])[:, 1]), str(model.features_[0])


@pytest.mark.external
def test_flights_that_share_airports_and_carriers_give_a_model():
    folder, fortnight = require("nycflights13"), [("sched_dep", "<", datetime(2013, 1, 15))]
    frames = {
        file.stem: pq.read_table(file, filters=fortnight if file.stem in ("flights", "late_arrival") else None)
        for file in [*folder.glob("tables/*.parquet"), *folder.glob("tasks/*.parquet")]
    }
    task = sqlrel.Task(sqlrel.connect(frames, ROOT / "schemas" / "nycflights13.toml"))
    X, _ = task.examples()
    auc, _ = learn(task, (X.sched_dep >= "2013-01-12").to_numpy())
    assert 0.6 < auc < 0.85  # Any higher, and the flight's own delay has leaked.


def test_the_latest_of_700_purchases_at_50_cutoffs():
    public = purchases.customers(purchases=700, cutoffs=50, noise=0)
    [(_, held_out)] = public.splits
    auc, feature = learn(public.task, held_out)
    assert auc >= 0.99
    assert "latest amount" in feature or feature.endswith(("among the last 1", "latest purchase is one over 50"))


@pytest.mark.parametrize("n_tables", [pytest.param(15, marks=pytest.mark.full), 150])
def test_a_cause_two_links_down_when_every_table_points_at_users(n_tables):
    rng, n, n_users = np.random.default_rng(0), 600, 30
    buyer = children(rng, n, 3)
    basket = children(rng, len(buyer), 2)
    returned = rng.random(len(basket)) < 0.15
    tables = {
        "customer": {"age": rng.integers(18, 80, n)},
        "basket": {"customer_id": buyer},
        "item": {"basket_id": basket, "returned": returned},
        **{f"activity{i}": {"customer_id": children(rng, n, 0.5)} for i in range(12)},
        **{f"setting{i}": {"size": rng.normal(size=60)} for i in range(n_tables - 15)},
    }
    roles = {"created_by": "users", "updated_by": "users"}
    for columns in tables.values():
        n_rows = len(next(iter(columns.values())))
        columns |= {role: rng.integers(0, n_users, n_rows) for role in roles}
    tables = {"users": {"team": rng.choice(["sales", "support"], n_users)}, **tables}
    auc, feature = learn(make_task(tables, np.bincount(buyer[basket], returned, n) > 0, None, "customer", roles))
    assert auc >= 0.95
    assert "returned" in feature


def test_a_cause_in_the_last_of_66_child_tables():
    rng, n = np.random.default_rng(0), 400
    tables = {"customer": {"age": rng.integers(18, 80, n)}}
    for i in range(1, 67):
        owner = children(rng, n, 2)
        tables[f"log{i:02}"] = {"customer_id": owner, "size": rng.normal(size=len(owner))}
    auc, feature = learn(make_task(tables, np.bincount(tables["log66"]["customer_id"], minlength=n) > 2))
    assert auc >= 0.95
    assert "log66" in feature


def test_a_columns_name_does_not_change_the_score():
    rng, n = np.random.default_rng(0), 800
    owner = children(rng, n, 8)
    limit, *decoys = rng.integers(1000, 9000, (7, n))
    amount = limit[owner] + rng.integers(-300, 300, len(owner))  # so close that no constant can stand in for the limit
    label = np.bincount(owner, amount > limit[owner], n) > 3

    def score(name):
        account = {name: limit} | {f"{letter}_limit": decoy for letter, decoy in zip("bcdefg", decoys, strict=True)}
        return learn(make_task({"account": account, "payment": {"account_id": owner, "amount": amount}}, label))[0]

    assert score("a_limit") == score("z_limit") >= 0.99


def test_a_path_through_50_stores_goes_on_to_their_customers_complaints():
    rng, n, n_complaints = np.random.default_rng(0), 1100, 2500
    store, cutoff = np.arange(n) % 50, CUTOFF + rng.integers(0, 300, n)
    author, day = rng.integers(0, n, n_complaints), CUTOFF + rng.integers(-30, 300, n_complaints)
    # The cause changes with time, so that telling the stores apart cannot stand in for it.
    age = (cutoff[:, None] - day).astype(int)
    by_a_neighbour = (store[:, None] == store[author]) & (np.arange(n)[:, None] != author)
    label = (by_a_neighbour & (age > 0) & (age <= 30)).sum(axis=1) > 4
    tables = {
        "store": {"area": rng.normal(size=50)},
        "customer": {
            "store_id": store,
            "created_at": (CUTOFF - rng.integers(100, 200, n)).astype("datetime64[us]"),
            "as_of": cutoff.astype("datetime64[us]"),
        },
        "complaint": {"customer_id": author, "created_at": day.astype("datetime64[us]")},
    }
    auc, feature = learn(make_task(tables, label, "as_of", "customer"))
    assert auc >= 0.95
    assert "complaints" in feature and "store" in feature
