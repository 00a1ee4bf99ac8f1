"""Plain signal that the default fit must not miss, and plain noise that it must not take for signal."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import roc_auc_score

import sqlrel
from sqlrel.engines.duckdb import Session
from sqlrel.language.terms import Calendar
from sqlrel.trees import boosting
from sqlrel.validation.assessment import assess
from sqlrel.validation.baselines import AVERAGE
from sqlrel.validation.splits import make_splits
from tests.datasets import require
from tests.learners import planted
from tests.learners.planted import CUTOFF, Planted, children, make_task

pytestmark = pytest.mark.filterwarnings("ignore::sqlrel.SqlrelWarning")


def moments(days):
    return (CUTOFF.astype("datetime64[s]") + (np.asarray(days) * 86_400).astype(int)).astype("datetime64[us]")


def shop(rates, sizes, n_days, rng):
    """Each customer orders at a steady rate, and for amounts of their own size."""
    customer, day = np.nonzero(rng.random((len(rates), n_days)) < rates[:, None])
    orders = {"customer_id": customer, "created_at": moments(day + rng.random(len(day)))}
    orders |= {"total": sizes[customer] * rng.integers(20, 80, len(day)), "order_id": np.arange(len(day))}
    customers = {"customer_id": np.arange(len(rates)), "created_at": moments(-rng.integers(1, 99, len(rates)))}
    return sqlrel.connect({"customers": pd.DataFrame(customers), "orders": pd.DataFrame(orders)})


def beside_the_own_average(task):
    X, y = task.examples()
    found = assess(sqlrel.BoostedTreesRegressor(task, random_state=0), X, y, make_splits(task, X, y, None, None, 0))
    return found.scores, found.baselines[AVERAGE]


@pytest.mark.parametrize("largest", [10, 100, "log-normal"])
def test_spend_beside_one_large_customer_is_about_as_good_as_the_own_average(largest):
    rng = np.random.default_rng(0)
    rates = np.append(rng.choice([0.01, 0.05, 0.15], 300), 0.15)
    sizes = rng.lognormal(0, 1.2, 301) if largest == "log-normal" else np.append(np.ones(300), largest)
    task = sqlrel.Task(shop(rates, sizes, 240, rng), "customers", "sum(orders.total)", horizon="30 days")
    ours, theirs = beside_the_own_average(task)
    assert ours["r2"] >= theirs["r2"] - 0.05
    # At 100 times the size of any other, that one customer's luck is most of the mean error.
    assert ours["mae"] <= (1.25 if largest == 100 else 1.05) * theirs["mae"]


@pytest.mark.external
def test_retail_spend_as_a_question_has_less_squared_error_than_the_own_average():
    db = sqlrel.connect(require("retail") / "tables")
    ours, theirs = beside_the_own_average(
        sqlrel.Task(db, "customer", "sum(line.quantity * line.unit_price)", horizon="30 days")
    )
    assert ours["r2"] > theirs["r2"] and ours["mae"] < 1.05 * theirs["mae"]


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.sampled
def test_a_rule_that_holds_half_of_thirty_positives_is_found(seed):
    rng, n = np.random.default_rng(seed), 10_000
    buyer = np.repeat(np.arange(n), rng.integers(0, 5, n))
    is_late = rng.random(len(buyer)) < 0.15
    is_risky = np.bincount(buyer, is_late, n) >= 2
    tables = {
        "customer": {"age": rng.integers(18, 80, n), "region": rng.choice(list("NSEW"), n)},
        "purchase": {
            "customer_id": buyer,
            "amount": rng.uniform(5, 99, len(buyer)),
            "delivery": np.where(is_late, "late", "ok"),
        },
    }
    task = make_task(tables, rng.random(n) < np.where(is_risky, 0.04, 0.0012))
    X, y = task.examples()
    model = sqlrel.BoostedTreesClassifier(task, random_state=0).fit(X, y)
    assert "late" in str(model.features_[0])
    assert roc_auc_score(is_risky, model.predict_proba(X)[:, 1]) > 0.97


def test_the_latest_values_of_4_of_60_kinds_of_reading_on_different_scales():
    rng, n = np.random.default_rng(0), 3000
    patient, kind, day = (each.ravel() for each in np.indices((n, 60, 2)))
    value, scale = rng.normal(size=(n, 60, 2)), 10 ** rng.uniform(-1, 3, 60)
    readings = {"patient_id": patient, "created_at": moments(day), "test": np.char.add("t", kind.astype(str))}
    tables = {
        "patient": {"as_of": moments(np.full(n, 10))},
        "result": readings | {"value": (value.ravel() + 5) * scale[kind]},
    }
    task = make_task(tables, value[:, [3, 17, 52, 59], -1].sum(axis=1) > 0, "as_of")
    X, y, X_test, y_test = Planted(task, ()).split()
    model = sqlrel.BoostedTreesClassifier(task, random_state=0).fit(X, y)
    assert roc_auc_score(y_test, model.predict_proba(X_test)[:, 1]) >= 0.97


@pytest.mark.parametrize(("n_cutoffs", "is_learned"), [(4, False), (60, True)])
def test_a_part_of_the_cutoff_counts_only_if_many_cutoffs_show_it(n_cutoffs, is_learned):
    rng, n = np.random.default_rng(0), 2400
    as_of = moments(30 * rng.integers(0, n_cutoffs, n))
    size, is_early_in_the_week = rng.normal(size=n), pd.DatetimeIndex(as_of).day_of_week < 3
    task = make_task({"box": {"size": size, "as_of": as_of}}, size + 2 * is_early_in_the_week > 1, "as_of")
    features = sqlrel.BoostedTreesClassifier(task, random_state=0).fit(*task.examples()).features_
    assert [each for each in features if isinstance(each, Calendar)][:1] == [Calendar("weekday")] * is_learned


class Work:
    """Counts a fit's queries, its trees, and the sums that those trees take for each column that they try."""

    def __init__(self, monkeypatch):
        self.queries = self.trees = self.sums = 0
        grow = boosting.grow

        def growing(pool, samples, stats, candidates, limits, *more):
            self.trees += 1
            self.sums += stats.size * limits.max_depth * limits.share * len(pool)
            return grow(pool, samples, stats, candidates, limits, *more)

        monkeypatch.setattr(boosting, "grow", growing)
        for name in ("fetch", "rows", "materialise"):
            monkeypatch.setattr(Session, name, self._counted(getattr(Session, name)))

    def _counted(self, ask):
        def counted(*given, **named):
            self.queries += 1
            return ask(*given, **named)

        return counted


@pytest.mark.external
def test_a_default_fit_sends_few_queries_and_grows_few_trees(monkeypatch):
    task = sqlrel.Task(
        sqlrel.connect(require("retail") / "tables"), "customer", "count(invoice.*) = 0", horizon="30 days"
    )
    X, y = task.examples()
    work = Work(monkeypatch)
    model = sqlrel.BoostedTreesClassifier(task, random_state=0).fit(X, y)
    assert model.features_ and work.queries <= 100
    assert work.trees <= model.n_estimators_ + 250


def test_ten_times_the_classes_take_at_most_ten_times_the_work(monkeypatch):
    def work_for(n_classes):
        rng, n = np.random.default_rng(0), 2000
        usual, owner = rng.integers(0, n_classes, n), np.repeat(np.arange(n), 6)
        dept = np.where(rng.random(len(owner)) < 0.7, usual[owner], rng.integers(0, n_classes, len(owner)))
        tables = {
            "person": {"age": rng.normal(size=n)},
            "visit": {"person_id": owner, "dept": np.char.add("d", dept.astype(str))},
        }
        task = make_task(tables, np.char.add("c", usual.astype(str)))
        X, y, X_test, y_test = Planted(task, ()).split()
        with monkeypatch.context() as patch:
            work, model = Work(patch), sqlrel.BoostedTreesClassifier(task, random_state=0).fit(X, y)
        assert model.score(X_test, y_test) > 0.9
        return work.sums

    assert work_for(100) <= 10 * work_for(10)


def test_five_seeds_give_about_the_same_features():
    concept, rng = planted.windowed_sum(n=800), np.random.default_rng(0)
    X, y = concept.task.examples()
    y = y + rng.normal(size=len(y))
    found = [
        set(sqlrel.BoostedTreesRegressor(concept.task, random_state=seed).fit(X, y).features_) for seed in range(5)
    ]
    assert len(set.intersection(*found)) >= 0.9 * len(set.union(*found)) > 0


@pytest.mark.parametrize("seed", range(4))
def test_noise_gives_no_feature(seed):
    rng, n = np.random.default_rng(seed), 3000
    owner = children(rng, n, 5)
    payments = {
        "account_id": owner,
        "amount": rng.lognormal(size=len(owner)),
        "created_at": moments(-rng.uniform(1, 400, len(owner))),
    }
    tables = {
        "account": {"age": rng.integers(18, 80, n), "as_of": moments(rng.integers(0, 99, n))},
        "payment": payments,
    }
    task = make_task(tables, rng.lognormal(0, 1.5, n) if seed % 2 else rng.random(n) < 0.1, "as_of")
    kind = sqlrel.BoostedTreesRegressor if seed % 2 else sqlrel.BoostedTreesClassifier
    assert kind(task, random_state=0).fit(*task.examples()).features_ == []
