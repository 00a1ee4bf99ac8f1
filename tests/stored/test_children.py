"""A child that is held as versions counts once."""

import json
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pytest

import sqlrel
from sqlrel.language.terms import Aggregate, Earlier, Field, Literal, Step, Test
from sqlrel.models.codec import decode, encode
from sqlrel.schema.problem import Problem
from tests.estimators.support import given
from tests.searches import SHARE_ALL, configure

pytestmark = pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")

START, MONTH = pd.Timestamp("2023-01-01"), pd.Timedelta(days=30)
QUESTION = {"table": "customers", "horizon": "30 days", "cutoffs": ["2023-04-01", "2023-06-01"]}


def shop(changes=True):
    """Half of the orders are appended again, up to three times."""
    random, n = np.random.default_rng(0), 600
    made = START + pd.to_timedelta(random.integers(0, 300 * 24, n), unit="h")
    orders = pd.DataFrame({"order_id": np.arange(n) + 1000, "customer_id": random.integers(1, 41, n)})
    copies = [orders.assign(created_at=made, updated_at=made, total=random.integers(1, 99, n), state="new")]
    for state in ("paid", "sent", "refunded"):
        again = copies[-1].sample(frac=0.5, random_state=0)
        later = again.updated_at + pd.to_timedelta(random.integers(1, 900, len(again)), unit="h")
        copies.append(again.assign(updated_at=later, total=again.total + 1, state=state) if changes else again)
    orders = pd.concat(copies, ignore_index=True)
    customers = pd.DataFrame({"customer_id": np.arange(1, 41), "joined": START - MONTH})
    return {"customers": customers, "orders": orders if changes else orders.drop(columns="updated_at")}


def as_of(orders, customer, moment):
    time = "updated_at" if "updated_at" in orders else "created_at"
    known = orders[(orders.customer_id == customer) & (orders[time] < moment)]
    return known.sort_values(time).drop_duplicates("order_id", keep="last")


@pytest.mark.parametrize("changes", [True, False])
@pytest.mark.parametrize(
    ("target", "right"),
    [
        ("count(orders.*)", len),
        ("sum(orders.total)", lambda rows: rows.total.sum()),
        ("count(orders.*) FILTER (WHERE orders.state = 'new')", lambda rows: (rows.state == "new").sum()),
    ],
)
def test_an_order_counts_once_in_a_label_at_its_first_time(changes, target, right):
    tables = shop(changes)
    X, y = sqlrel.Task(sqlrel.connect(tables), target=target, **QUESTION).examples()
    pairs = list(zip(X.customer_id, pd.to_datetime(X.cutoff), strict=True))
    known = [as_of(tables["orders"], who, cutoff + MONTH).query("created_at >= @cutoff") for who, cutoff in pairs]
    assert len(y) == 80 and y.tolist() == list(map(right, known))


@pytest.mark.parametrize("sharing", [{}, SHARE_ALL])
def test_features_see_each_order_once_as_it_was_at_the_cutoff(monkeypatch, sharing):
    configure(monkeypatch, **sharing)
    tables = shop()
    task = sqlrel.Task(sqlrel.connect(tables), target="count(orders.*)", **QUESTION)
    X, problem = task.examples()[0], task.problem
    [link] = problem.schema.links_from("orders")
    up, down = Literal(Step(problem.entity_link, True)), Step(link, False)
    features = [
        Aggregate("count", (up, Literal(down))),
        Aggregate("sum", (up, Literal(down)), Field("total")),
        Aggregate("count", (up, Literal(down, (Test(Field("state"), "=", "new"),)))),
        Earlier(2, "30 days"),
    ]
    found = given(task, *features).transform(X).to_numpy()
    for row, who, cutoff in zip(found, X.customer_id, pd.to_datetime(X.cutoff), strict=True):
        known = as_of(tables["orders"], who, cutoff)
        earlier = known.created_at.ge(cutoff - 2 * MONTH).sum() / 2
        assert row.tolist() == [len(known), known.total.sum(), (known.state == "new").sum(), earlier]


def test_a_model_that_was_stored_with_a_row_for_each_version_keeps_it():
    tables = shop()
    task = sqlrel.Task(sqlrel.connect(tables), target="count(orders.*)", **QUESTION)
    X, problem = task.examples()[0], task.problem
    stored = json.dumps(encode(problem, {})).replace(', "counts_once": true', "")
    old = sqlrel.Task.of_problem(task.db, decode(Problem, json.loads(stored), {}))
    [link] = problem.schema.links_from("orders")
    count = Aggregate("count", (Literal(Step(problem.entity_link, True)), Literal(Step(link, False))))
    orders, pairs = tables["orders"], zip(X.customer_id, pd.to_datetime(X.cutoff), strict=True)
    rows = [((orders.customer_id == who) & (orders.updated_at < cutoff)).sum() for who, cutoff in pairs]
    assert given(old, count).transform(X).iloc[:, 0].tolist() == rows


def test_a_stored_model_of_versions_and_a_generated_column_keeps_its_values_in_python_and_in_sql():
    samples = Path(__file__).parents[1] / "samples"
    with duckdb.connect() as connection:
        connection.execute((samples / "database-v4-versions.sql").read_text())
        model = sqlrel.load(samples / "model-v4-versions.json", sqlrel.connect(connection))
        assert model.transform(model.task.examples()[0]).to_numpy().tolist() == [[2, 42, 3], [1, 7, 2]]
        assert [row[-3:] for row in sorted(connection.sql(model.to_sql()).fetchall())] == [(2, 42, 3), (1, 7, 2)]
