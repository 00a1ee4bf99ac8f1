"""Broken loads are alarms that name their cause, and healthy growth and seasons are not."""

from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import sqlrel
from sqlrel.monitoring import checkup, live
from tests.estimators.support import small
from tests.extent import IS_FULL
from tests.monitoring.shops import finding, kinds, quietly

pytestmark = quietly

START = pd.Timestamp("2023-01-01")
QUICK = {"n_estimators": 2, "max_tree_depth": 3, "aggregates": "simple", "backend": "arrays", "max_depth": 1}
DAYS = np.arange(330)


def trade(shape=1.0, n_customers=600, seed=0):
    random = np.random.default_rng(seed)
    appetite = random.choice([0.15, 0.05, 0.015], n_customers)
    day, customer = np.nonzero(random.random((330, n_customers)) < np.outer(shape * np.ones(330), appetite))
    sale = {"sale_id": range(len(day)), "customer_id": customer, "sold_on": START + pd.to_timedelta(day, "D")}
    return {
        "customer": pd.DataFrame({"customer_id": range(n_customers), "joined_on": START}),
        "sale": pd.DataFrame(sale).assign(amount=random.uniform(5, 99, len(day)).round(2)),
    }


def on(day):
    return START + pd.Timedelta(days=day)


def learn(tables, file):
    db = sqlrel.connect({**tables, "sale": tables["sale"][tables["sale"].sold_on < on(240)]}, threads=1)
    asked = {"horizon": "30 days", "where": "count(sale.*) > 0", "lookback": "60 days"}
    task = sqlrel.Task(db, "customer", "sum(sale.amount) < 50", **asked)
    small("ForestClassifier", task, **QUICK).fit(*task.examples()).save(file)
    return file


def opened(file, tables):
    return sqlrel.load(file, sqlrel.connect(tables, threads=1))


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return learn(trade(), tmp_path_factory.mktemp("loads") / "model.json")


def new(sale, share=1.0):
    return (sale.sold_on >= on(300)) & (np.random.default_rng(1).random(len(sale)) < share)


BROKEN = {
    "dangling": (lambda s: s.assign(customer_id=s.customer_id + 9000 * new(s, 0.25)), "dangling_link"),
    "no link": (lambda s: s.assign(customer_id=s.customer_id.astype("Int64").mask(new(s, 0.5))), "missing_values"),
    "undated": (lambda s: s.assign(sold_on=s.sold_on.mask(new(s, 0.5))), "missing_values"),
    "lost": (lambda s: s[~new(s, 0.4)], "lost_rows"),
    "twice": (lambda s: pd.concat([s, s[new(s)].assign(sale_id=lambda t: t.sale_id + 10**6)]), "repeated_rows"),
    "same key twice": (lambda s: pd.concat([s, s[new(s)]]), "repeated_rows"),
    "negative": (lambda s: s.assign(amount=s.amount.mask(new(s), -s.amount)), "changed_sign"),
    "zero": (lambda s: s.assign(amount=s.amount.mask(new(s), 0)), "changed_sign"),
    "stray": (lambda s: pd.concat([s, s[:1].assign(sale_id=-1, sold_on=on(379))]), "stopped_table"),
    "gap": (lambda s: s[~s.sold_on.between(on(295), on(310))], "data_gap"),
}


@pytest.mark.parametrize("name", BROKEN)
def test_a_broken_load_is_an_alarm_with_its_cause(file, name):
    (change, kind), tables = BROKEN[name], trade()
    found = sqlrel.monitor(opened(file, {**tables, "sale": change(tables["sale"])}))
    assert found.alarm and finding(found, kind).severity == "alarm"
    assert ("outcome_shift" in kinds(found)) >= (name in ("zero", "negative"))


@pytest.mark.parametrize(
    ("rows", "kind"), [(np.arange(300), "dangling_link"), (np.r_[np.arange(600), 0], "repeated_rows")]
)
def test_so_are_lost_or_repeated_parents(file, rows, kind):
    tables = trade()
    found = sqlrel.monitor(opened(file, {**tables, "customer": tables["customer"].iloc[rows]}))
    assert finding(found, kind).severity == "alarm"


HEALTHY = {
    "steady": 1.0,
    "growing": np.exp((DAYS - 330) / 300),
    "declining": np.exp(-DAYS / 500),
    "weekdays": 1.0 * (DAYS % 7 < 5),
    "summer": 1 - 0.3 * np.cos(DAYS / 58),
    "spring": 1 + 0.3 * np.sin(DAYS / 58),
    "last day in part": np.where(DAYS < 329, 1, 0.1),
}


@pytest.mark.parametrize("seed", range(len(HEALTHY) * (9 if IS_FULL else 1)))
@pytest.mark.sampled
def test_healthy_loads_raise_no_alarm(tmp_path, seed):
    tables = trade(list(HEALTHY.values())[seed % len(HEALTHY)], [100, 500, 2000][seed % 3], seed)
    found = sqlrel.monitor(opened(learn(tables, tmp_path / "model.json"), tables))
    assert not found.alarm, [str(each) for each in found.findings]


@pytest.mark.parametrize(
    ("dialect", "trained", "today", "is_outage"),
    [
        ("postgres", 260, 345, True),
        ("postgres", 260, 331, False),
        ("postgres", 900, 901, False),
        ("duckdb", 240, 345, True),
        ("duckdb", 344, 345, False),
    ],
)
def test_a_live_source_is_held_to_the_clock(file, monkeypatch, dialect, trained, today, is_outage):
    for module in (checkup, live):
        monkeypatch.setattr(module, "present", lambda: on(today))
    model = opened(file, trade())
    model.task.db.dialect = dialect
    model._model = replace(model._model, training=replace(model._model.training, day=str(on(trained).date())))
    assert ("stopped_table" in kinds(sqlrel.monitor(model))) == is_outage


def test_retraining_leaves_out_a_column_that_has_come_to_leak(tmp_path):
    tables = trade()
    customer, totals = tables["customer"], tables["sale"].groupby("customer_id").amount.sum()
    honest = customer.assign(worth=np.random.default_rng(2).uniform(0, 999, len(customer)))
    file = learn({**tables, "customer": honest}, tmp_path / "model.json")
    leaking = customer.assign(worth=totals).assign(gained=lambda rows: rows.worth)
    old = opened(file, {**tables, "customer": leaking})
    model = sqlrel.retrain(old).model
    assert old._model.problem.entities.column("worth").kind == "number"
    assert model._model.problem.entities.column("worth").kind == "none"
    assert "worth" not in model.to_text() and "gained" not in model.to_text()
    assert ("customer.worth",) in [each.columns for each in model._model.findings]
